"""Checks of everything that a run relies on. Each tries the real thing, and none changes a dataset."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Literal

from urc2_tasks import home
from urc2_tasks.artifacts import Store
from urc2_tasks.config import LlmSettings, Settings
from urc2_tasks.core.job import quieten
from urc2_tasks.core.model_store import local_copy
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.errors import DamagedError, Urc2Error, some
from urc2_tasks.ledger import datasets
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import migrate
from urc2_tasks.ledger.results import curations
from urc2_tasks.models.llm.adjudicate import Adjudicator, Verdict
from urc2_tasks.models.teacher.data import TRIAL_TEXTS
from urc2_tasks.presets import NLI
from urc2_tasks.profiles import load_settings
from urc2_tasks.task import Task
from urc2_tasks.teachers.resolve import PinnedLlm, ResolvedModels, pin_sources

LOW_SPACE = 5 * 2**30
LOW_COVERAGE = 0.25
NO_TORCH = "not tried: torch is not installed here, so jobs must run in containers"


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "warning", "failed"]
    detail: str


class _Doubt(Exception):
    """A check that neither passes nor fails."""


def examine(
    name: str | None, config: str | None, overrides: Sequence[str], *, deep: bool
) -> Iterator[Finding]:
    """With no dataset, the models are those that an NLI dataset would get. `deep` reads every artifact."""

    @cache
    def plan() -> tuple[Dataset, Settings]:
        if name is None:
            return Dataset(0, "_doctor", NLI.task, ()), load_settings(config, overrides, preset="nli")
        workspace = Workspace.open()
        return workspace.dataset(name), settings_for(workspace, name, config, overrides)

    @cache
    def sources() -> ResolvedModels:
        return pin_sources(Store(home.artifact_root()), *plan())

    yield _check("database", _database)
    yield _check("storage", _storage)
    if deep:
        yield _check("artifacts", _artifacts)
    yield _check("inbox", _inbox)
    yield _check("GPU", lambda: _gpu(plan()[1]))
    yield _check("models", lambda: _teachers(sources(), *plan()))
    yield _check("LLM", lambda: _llms(sources(), *plan()))


def _check(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except _Doubt as doubt:
        return Finding(subject, "warning", str(doubt))
    except Exception as error:
        return Finding(subject, "failed", str(error) if isinstance(error, Urc2Error) else repr(error))


def _database() -> str:
    ledger = migrate.open_ledger(home.database_url())
    with ledger.write() as connection:
        migrate.require_writable(connection)
        return f"{ledger}, schema {migrate.HEAD}, {len(datasets.names(connection))} datasets"


def _storage() -> str:
    store, folder = Store(home.artifact_root()), f"_doctor/{uuid.uuid4().hex}"
    write = partial(store.write, f"{folder}/probe", replace=False)
    try:
        write("first")
        with suppress(FileExistsError):
            write("second")
        if store.read(f"{folder}/probe") != b"first":
            raise Urc2Error(f"{store.url('')} ignores conditional writes, so two attempts could both win.")
    finally:
        store.remove(folder)
    if not store.is_local:
        return store.url("")
    free = shutil.disk_usage(store.path("")).free
    if free < LOW_SPACE:
        raise _Doubt(f"{store.url('')} has only {free / 2**30:.1f} GiB free; see `urc2 prune`")
    return f"{store.url('')}, {free / 2**30:,.0f} GiB free"


def _artifacts() -> str:
    workspace, damaged = Workspace.open(), []
    with workspace.ledger.read() as connection:
        keys = {*workspace.store.keys(), *curations.release_artifacts(connection)}
    for key in sorted(keys):
        try:
            workspace.store.verify(key)
        except DamagedError as error:
            damaged.append(str(error))
    if damaged:
        raise Urc2Error(some(damaged, len(damaged), " "))
    return f"{len(keys):,} match their checksums"


def _inbox() -> str:
    inbox = Inbox(home.inbox())
    if not inbox.fs.exists(inbox.url()):
        raise _Doubt(f"{inbox.url()} does not exist yet")
    return f"{inbox.url()}, {len(inbox.delivered())} files waiting"


def _need_torch() -> None:
    if find_spec("torch") is None:
        raise _Doubt(NO_TORCH)
    quieten()


def _gpu(settings: Settings) -> str:
    _need_torch()
    from urc2_tasks.models.device import try_device

    return try_device(settings.device)


def _teachers(sources: ResolvedModels, dataset: Dataset, settings: Settings) -> str:
    for member in sources.members:
        if member.base.needs_torch:
            _need_torch()
        member.base.check(Store(home.artifact_root()), dataset.task, settings, trains=member.trainable)
    return f"{', '.join(member.name for member in sources.members)} (profile {settings.profile})"


def _llms(sources: ResolvedModels, dataset: Dataset, settings: Settings) -> str:
    return "; ".join(_llm(name, one, dataset.task, settings) for name, one in sources.llms.items()) or "off"


def _llm(source: str, pinned: PinnedLlm, task: Task, settings: Settings) -> str:
    how = settings.llms[source].under(settings.routing.policy)
    name, verdict = pinned.llm.source, _try_llm(pinned, how, task, settings)
    if verdict.probabilities is None:
        raise _Doubt(f"{name} named no class in a trial: {verdict.failure or verdict.answers}")
    if verdict.coverage is not None and verdict.coverage < LOW_COVERAGE:
        raise _Doubt(f"{name} gave all the answers together only {verdict.coverage:.0%} in a trial")
    answered = f"{name} answered a trial with {verdict.answers[0]!r}"
    if how.reads_probabilities and pinned.service and not pinned.service.has_logprobs:
        raise _Doubt(f"{answered}, but gives no logprobs, so it will be sampled")
    return answered


def _try_llm(pinned: PinnedLlm, how: LlmSettings, task: Task, settings: Settings) -> Verdict:
    llm, service = pinned.llm, pinned.service
    if service is None:
        _need_torch()
    with nullcontext(llm) if service else local_copy(Store(home.artifact_root()), llm) as checkpoint:
        adjudicator = Adjudicator(
            checkpoint, task, how, device=settings.device, seed=settings.seed, service=service
        )
        return adjudicator.judge([(TRIAL_TEXTS * len(task.fields))[: len(task.fields)]], [how.anchors])[0]
