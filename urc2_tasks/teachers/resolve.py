"""Pinning the models and files that the settings name, before a run starts."""

import logging
from contextlib import ExitStack
from functools import partial

from pydantic import BaseModel, Field

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.config import LlmSettings, Settings, TeacherSettings
from urc2_tasks.config.llm import MAIN_LLM
from urc2_tasks.core.model_store import pin_model
from urc2_tasks.errors import InputError
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.source_labels import read_source_labels
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.runs import Kind
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.prompts import PromptTemplate, check_settings
from urc2_tasks.models.llm.types import Service, Usage
from urc2_tasks.task import Task
from urc2_tasks.teachers.spec import Pin, Teacher, kind_named

log = logging.getLogger(__name__)


class Member(BaseModel):
    """One [[teachers]] entry."""

    name: str
    lineage: str
    """Links the entry to the versions that earlier runs trained from it, even if the hub's branch moves."""
    trainable: bool
    learning_rate: float | None
    base: Teacher


class PinnedLlm(BaseModel):
    llm: Checkpoint
    retriever: Checkpoint | None = None
    service: Service | None = None
    """Set when the LLM is behind a server."""

    @property
    def probed(self) -> Usage:
        """What the first request to its server used."""
        return self.service.trial if self.service else Usage()


class ResolvedModels(BaseModel):
    members: list[Member]
    llm: Checkpoint | None = None
    retriever: Checkpoint | None = None
    service: Service | None = None
    """These three are the `PinnedLlm` of [llm]."""
    encoders: list[Checkpoint] = []
    """A labelling's."""
    other_llms: dict[str, PinnedLlm] = Field({}, exclude_if=lambda found: not found)
    labels: dict[str, str] = Field({}, exclude_if=lambda found: not found)
    """By a source's name, the artifact that holds its files' labels."""

    @property
    def llms(self) -> dict[str, PinnedLlm]:
        """By name, those that are in use."""
        if self.llm is None:
            return self.other_llms
        main = PinnedLlm(llm=self.llm, retriever=self.retriever, service=self.service)
        return {MAIN_LLM: main} | self.other_llms

    @property
    def needs_torch(self) -> bool:
        local = any(one.retriever or not one.service for one in self.llms.values())
        return bool(local or self.encoders) or any(member.base.needs_torch for member in self.members)


def pin_sources(
    store: Store,
    dataset: Dataset,
    settings: Settings,
    *,
    ship: bool = False,
    frozen: str | None = None,
    kind: Kind = "curate",
) -> ResolvedModels:
    """With `ship`, model folders are copied into the store.

    `frozen` is the key of a run's sources. While they are there, its LLM server is not tried again.
    """
    if kind == "certify" and not (settings.certify.teachers and settings.policy.has_belief):
        return ResolvedModels(members=[])
    if kind == "certify":  # It spends nothing on an LLM.
        files, off = [one for one in settings.sources if not one.llm], {"backend": "none"}
        settings = settings.model_copy(update={"llm": settings.llm.model_copy(update=off), "sources": files})
    pin = partial(pin_model, store, ship=ship)
    sources = ResolvedModels(
        members=[_member(store, dataset, entry, pin, settings.intake.encoding) for entry in settings.teachers]
    )
    llm = settings.llm.under(settings.routing.policy)
    if kind == "label":
        sources.encoders = [pin(name, None) for name in settings.label.encoders]
    if kind == "label" or llm.backend != "none":
        check_settings(llm, dataset.task)
    known = store.find(frozen) if frozen else None
    tried = ResolvedModels(**known.facts).llms if known else {}
    if llm.backend != "none":
        main = _pin_llm(llm, dataset.task, pin, tried.get(MAIN_LLM), retrieves=kind == "curate")
        sources.llm, sources.retriever, sources.service = main.llm, main.retriever, main.service
    if kind != "label" and settings.policy.has_belief:
        _pin_others(sources, store, dataset, settings, pin, tried)
    elif settings.sources:
        where = "A labelling" if kind == "label" else "The paper's policy"
        names = ", ".join(entry.name for entry in settings.sources)
        log.warning("%s uses only [llm], and leaves out these [[sources]]: %s.", where, names)
    return sources


def _pin_others(
    sources: ResolvedModels,
    store: Store,
    dataset: Dataset,
    settings: Settings,
    pin: Pin,
    tried: dict[str, PinnedLlm],
) -> None:
    options = ReadOptions(encoding=settings.intake.encoding, missing=settings.intake.missing)
    for entry in settings.sources:
        try:
            if entry.llm is None:
                with ExitStack() as copies:
                    paths = [copies.enter_context(store.fetched(name)) for name in entry.labels]
                    answers = read_source_labels(paths, dataset.task, options)
                sources.labels[entry.name] = store.put_table(f"{dataset.name}/posteriors", answers)
            elif entry.llm.backend != "none":
                check_settings(llm := entry.llm.under(settings.routing.policy), dataset.task)
                sources.other_llms[entry.name] = _pin_llm(llm, dataset.task, pin, tried.get(entry.name))
        except InputError as error:
            raise InputError(f"The source {entry.name}: {error}") from None


def _pin_llm(
    llm: LlmSettings, task: Task, pin: Pin, tried: PinnedLlm | None, *, retrieves: bool = True
) -> PinnedLlm:
    retriever = pin(llm.retriever, None) if llm.demonstrations and retrieves else None
    if llm.backend != "openai":
        return PinnedLlm(llm=pin(llm.model, llm.revision), retriever=retriever)
    service = (tried and tried.service) or _try_server(llm, task)
    place = fingerprint(llm.base_url, llm.model, llm.revision)[:12]
    served = Checkpoint(source=llm.model, digest=f"{service.served or llm.model}@{place}")
    return PinnedLlm(llm=served, retriever=retriever, service=service)


def _try_server(llm: LlmSettings, task: Task) -> Service:
    from urc2_tasks.models.llm.openai_backend import probe

    bare = PromptTemplate(llm, task).without_example.estimated_tokens
    if llm.max_prompt_tokens and bare >= llm.max_prompt_tokens:
        raise InputError(
            f"The instruction and classes alone take about {bare} tokens. "
            f"Raise llm.max_prompt_tokens, which is {llm.max_prompt_tokens}."
        )
    service = probe(llm)
    if llm.reads_probabilities and not service.has_logprobs:
        log.warning("The LLM server gives no logprobs, so each example is sampled %d times.", llm.samples)
    if service.reasoning:
        log.warning(
            "The LLM reasons before it answers, for %d tokens in a trial. The spending cap counts such "
            "tokens, and the forecast does not. llm.reasoning_effort may lower them.",
            service.reasoning,
        )
    return service


def _member(store: Store, dataset: Dataset, entry: TeacherSettings, pin: Pin, encoding: str) -> Member:
    base = kind_named(entry.kind).resolve(entry, dataset, store, pin, encoding)
    trainable = entry.trainable and base.trains
    if not trainable and not base.can_score:
        raise InputError(
            f"The frozen teacher {entry.title} has no output for each class: it has "
            f"{list(base.base.outputs) or 'no classification head'}, and the classes are "
            f"{list(dataset.task.classes)}. Map its outputs with `labels`, or let it train a new head."
        )
    identity = entry.revision if base.base.revision else base.base.digest
    own = base.model_dump(exclude=set(Teacher.model_fields)).items()
    lineage = fingerprint(
        entry.title, base.kind, base.base.source, identity, base.head, *own, *dataset.generation
    )
    return Member(
        name=entry.title, lineage=lineage, trainable=trainable, learning_rate=entry.learning_rate, base=base
    )
