"""Pinning the models and probability files that the settings name, before a run starts."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import pandas as pd
from pydantic import BaseModel

from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.config import Settings, TeacherSettings
from urc2_tasks.errors import InputError
from urc2_tasks.formats.posteriors import read_posteriors
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.heads import match_head
from urc2_tasks.models.prompts import check_settings
from urc2_tasks.stages.shipping import pin_model
from urc2_tasks.stages.teacher import Teacher

Pin = Callable[[str, str | None], Checkpoint]


class Member(BaseModel):
    """One [[teachers]] entry."""

    name: str
    lineage: str
    """Links the entry to the versions that earlier runs trained from it, even if the hub's branch moves."""
    trainable: bool
    learning_rate: float | None
    base: Teacher


class Sources(BaseModel):
    members: list[Member]
    llm: Checkpoint | None = None
    retriever: Checkpoint | None = None

    @property
    def needs_torch(self) -> bool:
        return self.llm is not None or any(member.base.kind != "posteriors" for member in self.members)


def pin_sources(store: Store, dataset: Dataset, settings: Settings, *, ship: bool = False) -> Sources:
    """With `ship`, model folders are copied into the store."""
    pin = partial(pin_model, store, ship=ship)
    sources = Sources(members=[_member(store, dataset, entry, pin) for entry in settings.teachers])
    if settings.llm.backend != "none":
        check_settings(settings.llm, dataset.task)
        sources.llm = pin(settings.llm.model, settings.llm.revision)
        sources.retriever = pin(settings.llm.retriever, None) if settings.llm.demonstrations else None
    return sources


def probability_columns(classes: int) -> list[str]:
    return [f"p{position}" for position in range(classes)]


def _member(store: Store, dataset: Dataset, entry: TeacherSettings, pin: Pin) -> Member:
    base = _files(store, dataset, entry) if entry.posteriors else _model(dataset, entry, pin)
    trainable = entry.trainable and not entry.posteriors
    if not trainable and not base.can_score:
        raise InputError(
            f"The frozen teacher {entry.title} has no output for each class: it has "
            f"{list(base.base.outputs) or 'no classification head'}, and the classes are "
            f"{list(dataset.task.classes)}. Map its outputs with `labels`, or let it train a new head."
        )
    identity = entry.revision if base.base.revision else base.base.digest
    return Member(
        name=entry.title,
        lineage=fingerprint(entry.title, base.kind, base.base.source, identity, base.head),
        trainable=trainable,
        learning_rate=entry.learning_rate,
        base=base,
    )


def _model(dataset: Dataset, entry: TeacherSettings, pin: Pin) -> Teacher:
    checkpoint = pin(entry.model or entry.embedding or "", entry.revision)
    if entry.embedding:
        return Teacher(dataset=dataset.name, kind="embedding", base=checkpoint)
    head = match_head(checkpoint, dataset.task, entry.labels)
    return Teacher(dataset=dataset.name, kind="model", base=checkpoint, head=head)


def _files(store: Store, dataset: Dataset, entry: TeacherSettings) -> Teacher:
    with ExitStack() as copies:
        paths = [copies.enter_context(store.fetched(name)) for name in entry.posteriors]
        ids, probabilities = read_posteriors(paths, dataset.task)
    table = pd.DataFrame(probabilities, columns=probability_columns(len(dataset.task.classes))).assign(id=ids)
    key = store.put_table(f"{dataset.name}/posteriors", table)
    stored = Checkpoint(source=", ".join(entry.posteriors), digest=key)
    return Teacher(dataset=dataset.name, kind="posteriors", base=stored)
