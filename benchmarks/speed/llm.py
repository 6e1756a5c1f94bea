"""The LLM lane, beside three sampled generations of the same model for the same prompts."""

from collections.abc import Sequence
from itertools import repeat

from torch.nn.attention import sdpa_kernel

from benchmarks.speed.measure import Cost, show, show_peer
from benchmarks.speed.subjects import SHAPES, Subjects
from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.device import ATTENTION_KERNELS
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.presets import NLI

PAIRS = {"cpu": 16, "cuda": 32}
AT_ONCE = {"cpu": 2, "cuda": 8}
"""The prompts in a batch of the quicker peer, and in the warm-up."""

Cases = Sequence[tuple[tuple[str, ...], list[Anchor]]]


def llm(subjects: Subjects) -> None:
    for name in subjects.llms:
        default = subjects.settings.llm.under("belief")
        settings = default.model_copy(update={"rotations": min(default.rotations, 1)})
        size = AT_ONCE[subjects.target.type]
        cases = made_cases(subjects, subjects.some(PAIRS[subjects.target.type], size) + size, settings)
        warm_up, cases = cases[:size], cases[size:]
        with subjects.model(name) as checkpoint:
            ours, tokens = _ours(subjects, checkpoint, settings, warm_up, cases)
            print(f"The LLM on {len(cases)} prompts of {tokens / len(cases):.0f} tokens: {name}")
            show("URC²", ours, f"{len(cases) / ours.seconds:.2f} examples/s")
            peer = _Peer(subjects, checkpoint, settings, never_stops=name in SHAPES)
            show_peer("Three generations in turn", peer.cost(warm_up[:1], cases, 1, tries=3), ours)
            batched = peer.cost(warm_up, cases, size, tries=1)
            show_peer(f"Three generations at once, {size} prompts a batch", batched, ours)
            del peer
            if default != settings:
                cost, _ = _ours(subjects, checkpoint, default, warm_up, cases)
                note = f"{len(cases) / cost.seconds:.2f} examples/s"
                show(f"URC², with the options in {default.rotations} orders", cost, note)


def made_cases(subjects: Subjects, count: int, settings: LlmSettings) -> Cases:
    """Each has the anchors, and demonstrations of its own."""
    each = settings.demonstrations + 1
    rows = subjects.anli(count * each)
    pairs = zip(zip(*rows.texts, strict=True), rows.labels, strict=True)
    shots = [Anchor(texts=texts, label=NLI.task.classes[label]) for texts, label in pairs]
    return [
        (shots[n].texts, [*settings.anchors, *shots[n + 1 : n + each]]) for n in range(0, len(shots), each)
    ]


def _ours(
    subjects: Subjects, checkpoint: Checkpoint, settings: LlmSettings, warm_up: Cases, cases: Cases
) -> tuple[Cost, int]:
    lane = Adjudicator(checkpoint, NLI.task, settings, device=subjects.device, seed=0, gives_up=False)
    for some in (warm_up, cases):
        with subjects.measured() as cost:
            verdicts = lane.judge([texts for texts, _ in some], [shots for _, shots in some])
    return cost, sum(verdict.prompt_tokens for verdict in verdicts)


class _Peer:
    def __init__(
        self, subjects: Subjects, model: Checkpoint, settings: LlmSettings, never_stops: bool
    ) -> None:
        """A model with random weights never ends its answer, so it is cut off where a right one would end."""
        self._llm, self._settings = LocalLlm(model, settings, device=subjects.device, seed=0), settings
        self._measured = subjects.measured
        self._template = PromptTemplate(settings, NLI.task)
        right = min(len(self._llm.encode_reply(reply)) for reply in self._template.replies)
        self._most = right if never_stops else settings.max_new_tokens

    @sdpa_kernel(ATTENTION_KERNELS)
    def cost(self, warm_up: Cases, cases: Cases, size: int, tries: int) -> Cost:
        for some in (warm_up, cases):
            with self._measured() as cost:
                prompts = sorted((self._llm.encode(self._template.prompt(*case)) for case in some), key=len)
                for start in range(0, len(prompts), size):
                    for ids, mask in repeat(self._llm.pad(prompts[start : start + size]), tries):
                        self._llm.model.generate(
                            input_ids=ids,
                            attention_mask=mask,
                            do_sample=True,
                            temperature=self._settings.temperature,
                            top_p=self._settings.top_p,
                            max_new_tokens=self._most,
                            num_return_sequences=self._settings.samples // tries,
                        )
        return cost
