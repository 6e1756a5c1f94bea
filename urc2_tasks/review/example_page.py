"""All the evidence on one example, for a lead."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from fastapi import HTTPException

from urc2_tasks.errors import InputError
from urc2_tasks.ledger import datasets, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.example_history import example_id as id_of
from urc2_tasks.ledger.results import llm
from urc2_tasks.ledger.review import desk, queue
from urc2_tasks.models.llm.weighing import likely_set
from urc2_tasks.report.story import Story, tell
from urc2_tasks.report.words import llm_name
from urc2_tasks.review.access import Membership
from urc2_tasks.review.sides import is_swapped
from urc2_tasks.task import Task

SHOWN = 5
"""Classes, of a dataset that has more."""


@dataclass(frozen=True)
class ExamplePage:
    state: Any
    request: Any
    measures: Any
    llms: list[tuple[Any, str | None]]
    """The calls of the last run that asked, each with the label that it named."""
    trail: list[Any]
    story: Story
    on_the_left: dict[int, str]
    """By vote on a preference, the answer that its reviewer saw there. Comments speak of sides."""
    classes: list[str]
    sources: list[tuple[str, list[float]]]
    """Each with its probabilities of `classes`."""

    @property
    def can_be_ruled(self) -> bool:
        return can_be_ruled(self.state)

    @property
    def ruling(self) -> Any:
        return next((row for row in self.trail if row.source == queue.RULING and row.stands), None)


def gather(membership: Membership, example_id: int) -> ExamplePage:
    dataset = membership.dataset
    with membership.ledger.read() as connection:
        state = state_of(connection, dataset, example_id)
        known, trail = desk.evidence(connection, example_id), desk.trail(connection, dataset, [example_id])
        story, calls = tell(connection, dataset, example_id), llm.on_example(connection, example_id)
        came = examples.delivered_votes_on(connection, dataset, [example_id])
        dataset = datasets.get(connection, dataset.name)  # With any set that those votes brought into use.
    task, delivered = dataset.task, dict(zip(came["label"], came["votes"], strict=True))
    request, llms = known["request"], [call for call in calls if call.run_id == calls[-1].run_id]
    cast = Counter(
        slot
        for row in trail
        if row.stands and row.source != queue.RULING and (slot := dataset.slots.get(row.class_id)) is not None
    )
    teachers = (
        [
            (f"Teacher {name}", dataset.shares(scores, request.run_id))
            for name, scores in (request.teachers or {}).items()
        ]
        if request
        else []
    )
    answered = (call for call in llms if call.probabilities)
    at_first = request and dataset.shares(request.belief, request.run_id, request.event_id)
    later = request and request.votes_wanted > 1 and request.posterior
    found = [
        *teachers,
        *((f"LLM {llm_name(call)}", dataset.shares(call.probabilities, call.run_id)) for call in answered),
        (f"Votes delivered with it ({sum(delivered.values())})", _shares(task, delivered)),
        ("Belief before the votes", at_first),
        (f"Reviewers' votes ({cast.total()})", _shares(task, cast)),
        ("Belief before the last vote", request and later and dataset.shares(later, request.run_id)),
    ]
    sources = [(name, np.array(values)) for name, values in found if values]
    highest = np.max([np.zeros(len(dataset.class_ids)), *(values for _, values in sources)], axis=0)
    most = max(SHOWN, (highest > 0.5).sum() * task.is_multi_label)
    shown = np.sort(np.argsort(-highest, kind="stable")[:most])
    return ExamplePage(
        *(state, request, known["measures"], [(call, _said(call, dataset)) for call in llms], trail, story),
        on_the_left={
            row.id: task.fields[-1 if is_swapped(task, example_id, row.voter_id) else -2]
            for row in trail
            if task.kind == "preference" and row.source == desk.DESK
        },
        classes=[task.classes[position] for position in shown],
        sources=[(name, values[shown].tolist()) for name, values in sources],
    )


def gather_by_key(membership: Membership, key: str) -> ExamplePage:
    try:
        with membership.ledger.read() as connection:
            example_id = id_of(connection, membership.dataset, key)
    except InputError as error:
        raise HTTPException(404, str(error)) from None
    return gather(membership, example_id)


def state_of(connection: Connection, dataset: Dataset, example_id: int) -> Any:
    if found := desk.states(connection, dataset, [example_id]):
        return found[0]
    raise HTTPException(404, "This dataset has no such example, or it was withdrawn or erased.")


def can_be_ruled(state: Any) -> bool:
    return bool(state.split == "train" or state.held_out)


def _said(call: Any, dataset: Dataset) -> str | None:
    if dataset.task.is_multi_label and call.probabilities:
        return dataset.task.name_of(likely_set(call.probabilities))
    return dataset.class_name(call.class_id)


def _shares(task: Task, votes: dict[int, int]) -> list[float]:
    """Of the votes, counted by label, those that name each class."""
    counts = np.array(list(votes.values()))
    return list(counts @ task.indicators(list(votes)) / counts.sum()) if counts.sum() else []
