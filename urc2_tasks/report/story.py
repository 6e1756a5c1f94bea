"""One example's whole story, in sentences and in the order in which it happened."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from math import inf
from typing import Any

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.example_history import Record, record_of
from urc2_tasks.ledger.review import desk, queue
from urc2_tasks.report.words import HELD_FOR, because, decided, llm_name, spaced

ROUTED, JUDGED, ASKED, HELD, TRAINED = range(5)
"""The order within a run."""
REVISIONS = {
    "text": "Delivered again in {file} with another text, and the label {label}.",
    "label": "Delivered again in {file} with another label: {label}.",
    "split": "Delivered again in {file}, for {split}.",
    "votes": "Delivered again in {file}, with other votes.",
    "columns": "Delivered again in {file}, with other values in its other columns.",
    "restored": "Delivered again in {file}, and so restored.",
    "withdrawn": "Withdrawn.",
    "verified": "Moved to the verified {split} set.",
}


@dataclass(frozen=True)
class Entry:
    place: tuple[float, ...]
    """The event, then the run that began after it. A clock would not do: SQLite's counts whole seconds."""
    when: datetime | None
    run: str
    text: str
    stands: bool = True
    idle: str = ""
    """Why a run left the example alone. Runs in a row that did so for one reason are told once."""


@dataclass(frozen=True)
class Story:
    state: Any
    entries: list[Entry]
    withdrawn: bool = False

    @property
    def verdict(self) -> str:
        state = self.state
        if self.withdrawn:
            return "It has been withdrawn."
        if state.label is None:
            return "It has no label."
        now = f"Its label is {state.label}, at weight {state.weight:g}"
        if state.decided_by == "source":
            return f"{now}, as delivered."
        came = f"as {state.original_label}" if state.original_label else "with no label"
        return f"{now}: {decided(state.outcome, state.decided_by, state.decider)}. It was delivered {came}."


def tell(connection: Connection, dataset: Dataset, example_id: int) -> Story:
    teller = _Teller(dataset, record_of(connection, dataset, example_id))
    found = [*teller.events(), *teller.measures(), *teller.review(), *teller.aftermath()]
    entries: list[Entry] = []
    for idle, group in groupby(sorted(found, key=lambda entry: entry.place), lambda entry: entry.idle):
        same = list(group)
        if idle and len(same) > 1:
            same = [replace(same[0], run=f"{same[0].run}–{same[-1].run}", text=f"Left alone: {idle}.")]
        entries += same
    return Story(teller.record.state, entries, teller.record.withdrawn)


class _Teller:
    def __init__(self, dataset: Dataset, record: Record) -> None:
        self.record, self.name_of = record, dataset.class_name
        self.dataset, self.runs = dataset, {run.id: run for run in record.runs}

    def events(self) -> Iterator[Entry]:
        for row in self.record.history:
            run = str(row.run_id or "")
            yield Entry((row.event_id, 0), row.created_at, run, self._event(row), not row.revoked)

    def _event(self, row: Any) -> str:
        now = f"{row.label}, at weight {row.weight:g}"
        if row.reason == "delivered":
            votes = ", ".join(f"{name} {size}" for name, size in self.record.delivered_votes.items())
            label = f"labelled {row.label}" if row.label else "with no label"
            where = f"round {self.record.state.round}, {row.split}"
            return (
                f"Delivered in {row.decider} ({where}), {label}."
                + f" Votes that came with it: {votes}." * bool(votes)
            )
        if row.outcome is None and row.reason in REVISIONS:
            return REVISIONS[row.reason].format(file=row.decider, label=row.label or "none", split=row.split)
        if row.event == "hold_out":
            return "Held out for an unverified dev set." if row.split == "dev" else "Returned to training."
        if row.event == "undo":
            left = now if row.label else "with no label"
            return f"{row.decider} undid that run's decision. That left it {left}."
        was = f"{row.previous_label} → " * (row.previous_label not in (None, row.label))
        how = decided(row.outcome, row.decided_by, row.decider)
        return f"{how[0].upper()}{how[1:]}: {was}{now}."

    def measures(self) -> Iterator[Entry]:
        for row in self.record.routings:
            run, why = self.runs[row.run_id], because(row.reason)
            went = {"llm": "Sent to the LLM", "human": "Sent to people"}.get(row.lane)
            text = f"{went or ('Left alone' if row.doubt is None else 'Weighed')}: {why}."
            if row.total is not None:
                text += f" Ambiguity (A) {row.aleatoric:.2f}, disagreement (E) {row.epistemic:.2f}."
            if row.doubt is not None:
                text += f" Chance that the label is wrong, before any vote: {row.doubt:.0%}."
            text += " It was too long for a teacher to read whole." * row.truncated
            if run.state in ("failed", "cancelled"):
                text += f" That run ended as {run.state}, and changed no label."
            idle = why if not went and row.doubt is None else ""
            yield replace(self._within(run.id, (ROUTED,), text), when=run.created_at, idle=idle)
        for row in self.record.llm_calls:
            answer = self.name_of(row.class_id) or f"nothing that counts ({spaced(row.outcome)})"
            odds = f": {self._shares(row.probabilities, row.run_id)}" if row.probabilities else ""
            why = f" Its reason: “{row.reason}”" if row.reason else ""
            yield self._within(
                row.run_id, (JUDGED,), f"The LLM {llm_name(row)} answered {answer}{odds}.{why}"
            )

    def review(self) -> Iterator[Entry]:
        asked_in = {row.id: row.run_id for row in self.record.requests if not row.event_id}
        for row in self.record.requests:
            if row.event_id:
                yield Entry(
                    (row.event_id, 0, row.id),
                    row.created_at,
                    "",
                    f"Put to people, because {because(row.reason)}.",
                )
                continue
            text = f"Put to people in wave {row.wave}, because {because(row.reason)}."
            for name, scores in (row.teachers or {}).items() if row.votes_wanted == 1 else ():
                text += f" Teacher {name}: {self._shares(scores, row.run_id)}."
            yield replace(self._within(row.run_id, (ASKED, row.id), text), when=row.created_at)
        place: tuple[float, ...] = ()
        for vote in sorted(self.record.votes, key=lambda vote: vote.id):
            place = self._place_of(vote, asked_in, after=place)
            deed = "ruled" if vote.source == queue.RULING else "voted"
            deed = "took their vote back" if vote.source == desk.UNDO else f"{deed} {vote.answer}"
            text = f"{vote.voter} {deed}" + " (a recorded vote)" * (vote.source == "replay") + "."
            text += f" “{vote.comment}”" if vote.comment else ""
            run = str(asked_in.get(vote.request_id, ""))
            yield Entry(place, vote.created_at, run, text, bool(vote.stands))

    def _place_of(self, vote: Any, asked_in: dict[int, int], after: tuple[float, ...]) -> tuple[float, ...]:
        """In the first run that could hear it, after the vote before it, and before any undo of it."""
        heard = (run for run in self.runs.values() if (run.vote_cutoff or 0) >= vote.id)
        run = next(heard, None)
        if (
            run is None
            and vote.request_id in asked_in
            and self.runs[asked_in[vote.request_id]].vote_cutoff is None
        ):
            run = self.runs[asked_in[vote.request_id]]
        if run is None:
            place: tuple[float, ...] = inf, vote.id
        elif asked_in.get(vote.request_id) != run.id and vote.created_at <= run.created_at:
            place = run.event_id, run.id, ROUTED - 1, vote.id
        else:
            place = run.event_id, run.id, ASKED, vote.request_id or inf, vote.id
        return min(max(place, after), ((vote.undone_at or inf) - 0.5, inf, vote.id))

    def aftermath(self) -> Iterator[Entry]:
        for row in self.record.held:
            edit = f"an edit to {self.name_of(row.class_id)} ({row.probability:.0%} likely)"
            yield self._within(row.run_id, (HELD,), f"The gate held back {edit}: {HELD_FOR[row.held_for]}.")
        for row in self.record.assigned:
            whose = f"In {row.person}'s labelling" if row.person else "In the labelling"
            text = f"{whose} it is {row.label}, with confidence {row.confidence:.0%} ({row.source})."
            yield self._within(row.run_id, (HELD,), text + " It seems to fit no class." * row.fits_no_class)
        for row in self.record.trained:
            taught = f"{self.name_of(row.class_id)}, at weight {row.weight:g}"
            yield self._within(
                row.run_id, (TRAINED,), f"The teacher {row.name} was trained on it as {taught}."
            )

    def _within(self, run_id: int, step: tuple[float, ...], text: str) -> Entry:
        return Entry((self.runs[run_id].event_id, run_id, *step), None, str(run_id), text)

    def _shares(self, probabilities: list[float], run_id: int) -> str:
        classes = self.dataset.at_run(run_id).task.classes
        likeliest = sorted(zip(probabilities, classes, strict=True), reverse=True)[:3]
        return ", ".join(f"{name} {share:.0%}" for share, name in likeliest)
