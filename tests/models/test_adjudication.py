import tomllib
from importlib.resources import files

import pytest

from tests.tiny_llms import WINDOW, tiny_llm
from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.errors import InputError
from urc2_tasks.models.adjudication import Adjudicator
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.llm import LocalLlm, Samples
from urc2_tasks.models.prompts import Wording, check_settings
from urc2_tasks.task import Task

pytestmark = pytest.mark.models

NLI = Task(fields=("premise", "hypothesis"), classes=("entailment", "neutral", "contradiction"))


def profile(name, **changes):
    preset, chosen = (
        tomllib.loads(files("urc2_tasks.profiles").joinpath(f"{stem}.toml").read_text())
        for stem in ("nli", name)
    )
    return LlmSettings(**preset["llm"] | chosen["llm"] | chosen.get("nli", {}).get("llm", {}) | changes)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return resolve(str(tiny_llm(tmp_path_factory.mktemp("llama"), "llama")))


def test_the_cpu_profile_answers_clear_pairs_rightly():
    settings = profile("cpu")
    adjudicator = Adjudicator(resolve(settings.model), NLI, settings, device="cpu", seed=0)
    premise = "A man is playing a guitar on a stage."
    hypotheses = ["A man is playing an instrument.", "The man is playing for his wife.", "The man is asleep."]
    verdicts = adjudicator.judge([(premise, text) for text in hypotheses], [settings.anchors] * 3)
    assert [verdict.label for verdict in verdicts] == [0, 1, 2]
    assert verdicts[0].answers == ["yes"] * 3

    reader = Adjudicator(resolve(settings.model), NLI, settings.under("belief"), device="cpu", seed=0)
    read = reader.judge([(premise, text) for text in hypotheses], [[]] * 3)
    assert [verdict.label for verdict in read] == [0, 1, 2]
    assert min(verdict.coverage for verdict in read) > 0.9


def test_json_is_refused_where_the_tokenizer_has_no_braces():
    with pytest.raises(InputError, match='answer_format = "plain"'):
        Adjudicator(resolve("google/flan-t5-small"), NLI, LlmSettings(), device="cpu", seed=0).judge(
            [("a", "b")], [[]]
        )


@pytest.mark.parametrize(("name", "architecture"), [("paper", "llama"), ("gpu", "qwen2")])
def test_the_large_profiles_run_nine_shots_on_a_tiny_model(tmp_path, name, architecture):
    settings = profile(name, max_new_tokens=4)
    check_settings(settings, NLI)
    texts = ("p" * 180, "h" * 120)
    shots = [*settings.anchors, *[Anchor(texts=texts, label="neutral")] * 6]
    checkpoint = resolve(str(tiny_llm(tmp_path, architecture)))
    (verdict,) = Adjudicator(checkpoint, NLI, settings, device="cpu", seed=0).judge([texts], [shots])
    assert verdict.prompt_hash == Wording(settings, NLI).prompt(texts, shots).digest
    assert (verdict.label, verdict.counts, verdict.failure) == (-1, [0, 0, 0], None)
    assert len(verdict.answers) == 3


def test_only_a_unanimous_class_is_accepted(llama, monkeypatch):
    neu, con = '{"label":"NEU"}', '{"label":"CON"}'
    script = [[con, con, con], [con, neu, con], [neu, "NEU", neu]]
    monkeypatch.setattr(LocalLlm, "sample", lambda *_: [Samples(answers, 1, 1) for answers in script])
    adjudicator = Adjudicator(llama, NLI, profile("gpu"), device="cpu", seed=0)
    verdicts = adjudicator.judge([("a", "b"), ("c", "d"), ("e", "f")], [[]] * 3)
    assert [verdict.label for verdict in verdicts] == [2, -1, -1]
    assert [verdict.counts for verdict in verdicts] == [[0, 0, 3], [0, 1, 2], [0, 2, 0]]
    assert [verdict.answers for verdict in verdicts] == script


def test_a_long_prompt_sheds_its_last_shots_and_then_fails_alone(llama):
    settings = LlmSettings(max_new_tokens=2, max_prompt_tokens=900)
    shots = [Anchor(texts=(letter * 150, "x"), label="neutral") for letter in "abc"]
    texts = [("q" * length, "x") for length in (1, 700, 2000, 300)]
    verdicts = Adjudicator(llama, NLI, settings, device="cpu", seed=0).judge(texts, [shots] * 4)
    wording = Wording(settings, NLI)
    for verdict, text, kept in zip(verdicts, texts, (3, 0, 0, 1), strict=True):
        assert verdict.prompt_hash == wording.prompt(text, shots[:kept]).digest
    assert [verdict.failure for verdict in verdicts] == [None, None, "prompt_too_long", None]
    assert [len(verdict.answers) for verdict in verdicts] == [3, 3, 0, 3]
    assert (verdicts[2].label, verdicts[2].counts, verdicts[2].prompt_tokens) == (-1, [0, 0, 0], 0)


def test_no_setting_lets_a_prompt_and_its_answer_outgrow_the_positions(llama):
    settings = LlmSettings(max_new_tokens=1000, max_prompt_tokens=2 * WINDOW)
    adjudicator = Adjudicator(llama, NLI, settings, device="cpu", seed=0)
    assert adjudicator.judge([("q" * (WINDOW - 1000), "x")], [[]])[0].failure == "prompt_too_long"
    assert adjudicator.judge([], []) == []
