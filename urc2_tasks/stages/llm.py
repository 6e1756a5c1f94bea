"""What the jobs that ask the LLM share: reaching it, the cache of its answers, and billing."""

from abc import abstractmethod
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from urc2_tasks.artifacts import MANIFEST, Facts, Manifest, Store, fingerprint
from urc2_tasks.config import Device, LlmSettings
from urc2_tasks.core.job import Job, Track
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.results import llm as calls
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.types import AnswerCache, LlmResponse, Service, Usage
from urc2_tasks.teachers.resolve import PinnedLlm


class StoredAnswerCache(AnswerCache):
    def __init__(self, store: Store, prefix: str, payer: str, unbilled: Collection[str], job: str) -> None:
        """`payer` takes over what the runs in `unbilled` paid for and never recorded.

        Of a run's jobs, only the first that uses an answer is billed for it.
        """
        super().__init__()
        self._store, self._prefix, self._payer, self._unbilled = store, prefix, payer, unbilled
        self._job = fingerprint(job)
        self._stored = set(store.finished_under(prefix))

    def find(self, key: str) -> LlmResponse | None:
        if (name := f"{self._prefix}/{key}") in self._stored:
            self._stored.remove(name)
            if manifest := self._store.find(name):
                self._load(key, manifest)
        return super().find(key)

    def add(self, key: str, answer: LlmResponse) -> None:
        # A failure that cost nothing may as well be tried again. A server's words may quote the text.
        if answer.failure is None or answer.usage.total:
            facts = self._facts(answer.model_copy(update={"detail": ""}))
            manifest = self._store.make(f"{self._prefix}/{key}", lambda _folder: facts)
            if manifest.facts != facts:
                self._replace(manifest, facts)
        super().add(key, answer)

    def _load(self, key: str, manifest: Manifest) -> None:
        answer, payer = LlmResponse.model_validate(manifest.facts["answer"]), manifest.facts["payer"]
        is_ours = payer == self._payer and manifest.facts.get("job", self._job) == self._job
        if payer != self._payer:
            self.inherited.add(key)
            # A failure may pass once the server is set up otherwise.
            answer.discarded |= answer.failure is not None
        if payer in self._unbilled:
            self._replace(manifest, self._facts(answer))
        elif not is_ours:
            answer.usage = Usage()
        self.answers[key] = answer

    def _facts(self, answer: LlmResponse) -> Facts:
        return {"answer": answer.model_dump(mode="json"), "payer": self._payer, "job": self._job}

    def _replace(self, manifest: Manifest, facts: Facts) -> None:
        changed = manifest.model_copy(update={"facts": facts})
        self._store.write(f"{manifest.key}/{MANIFEST}", changed.model_dump_json(indent=1))


class LlmJob(Job):
    prefix: str
    llm: Checkpoint
    settings: LlmSettings
    device: Device
    seed: int
    service: Service | None = None
    spent: Usage = Usage()
    """What the chain has used of its spending cap. The job may use the rest."""
    payer: str = ""
    unbilled: tuple[str, ...] = ()

    @property
    def needs_models(self) -> bool:
        return self.service is None

    def fill(self, store: Store, track: Track, folder: Path) -> None:
        with ExitStack() as stack:
            llm = self.llm
            if self.service is None:
                from urc2_tasks.models.device import memory_advice

                llm = stack.enter_context(local_copy(store, llm))
                stack.enter_context(memory_advice(self.llm, "Set llm.load_in_8bit"))
            self._ask(store, track, llm, folder)

    @abstractmethod
    def _ask(self, store: Store, track: Track, llm: Checkpoint, folder: Path) -> None: ...

    def _client(self, store: Store) -> dict[str, Any]:
        cache = StoredAnswerCache(store, f"{self.prefix}/requests", self.payer, self.unbilled, self.output)
        return {"cache": cache} | {key: getattr(self, key) for key in ("device", "seed", "service", "spent")}


def llm_fields(run: Run, pinned: PinnedLlm, spent: Usage) -> dict[str, Any]:
    """The fields that a run gives any `LlmJob`."""
    with run.ledger.read() as connection:
        unbilled = calls.unbilled_runs(connection, run.dataset, run.id)
    return {
        "task": run.dataset.task,
        "prefix": f"{run.dataset.name}/llm",
        "llm": pinned.llm,
        "device": run.settings.device,
        "seed": run.settings.seed,
        "service": pinned.service,
        "spent": spent,
        "payer": run.record.folder,
        "unbilled": tuple(unbilled),
    }
