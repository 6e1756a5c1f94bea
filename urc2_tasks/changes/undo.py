"""Taking back a run, a lane's or a reviewer's part in it, a correction, or a change's requests."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from urc2_tasks.changes.base import Change, Plan
from urc2_tasks.core.releases import move_latest
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError, some
from urc2_tasks.ledger import changes, corrections, runs, undos, views
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import curations
from urc2_tasks.ledger.review import votes
from urc2_tasks.ledger.undos import Part
from urc2_tasks.report.words import counted

LANES = ("llm", "human", "none")


@dataclass(frozen=True)
class Undo(Change):
    """To do it twice is to do it once."""

    kind = "undo"
    done = "Undone. Exports show it now, and the next run judges these examples again."
    run_id: int | None = None
    lane: str | None = None
    reviewer: str | None = None
    event_id: int | None = None

    def waits_for_runs(self, connection: Connection, dataset: Dataset) -> bool:
        return not (self.event_id and corrections.is_one(connection, dataset, self.event_id))

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        if self.event_id and not (self.run_id or self.lane or self.reviewer):
            without = _without_requests if self.waits_for_runs(connection, dataset) else _without_correction
            return without(connection, dataset, self.event_id)
        if self.event_id or not self.run_id:
            raise InputError("Name either a run, with a lane or a reviewer if you like, or else an event.")
        run, part, title = self._chosen(connection, dataset, self.run_id)
        if part.is_whole and (event_id := changes.that_asked_in(connection, run.id)):
            return _without_requests(connection, dataset, event_id)
        decisions, cast = undos.decisions_in(connection, part), undos.votes_in(connection, dataset, part)
        earlier = undos.of_run(connection, run.id)
        first_whole = part.is_whole and run.state == "published" and not earlier["whole"].any()
        published_at = curations.published_at(connection, dataset, run.id) if len(decisions) else 0
        # The run's release and teachers hold, or have learnt, whatever it published.
        withdraws = first_whole or bool((decisions["made_at"] <= published_at).any())
        requests = undos.open_requests(connection, run.id) if part.has_votes and not self.reviewer else 0
        if not (withdraws or len(decisions) or len(cast) or requests):
            return Plan([f"Nothing of {title} is left to undo."])
        promotions = undos.promotions_in(connection, run.id)[: None if withdraws else 0]
        rows = _going_back(connection, dataset, decisions)
        held = views.counts(connection, "proposals", ["state"], run_id=run.id, state="open")["examples"].sum()
        by_models = 0
        if len(cast) and not part.is_whole:
            by_models = (undos.decisions_in(connection, Part(run.id))["decided_by"] == "model").sum()
        notes = {
            "On {:,} of its examples a later decision stands.": decisions["superseded"].sum(),
            "Requests that leave the review queue: {:,}.": requests,
            "Held edits that can no longer be accepted: {:,}.": held * part.is_whole,
            "{:,} edits by models stay, though these votes may have passed them. "
            "The lanes `llm` and `none` hold them.": by_models,
        }
        lines = [
            f"Undoing {title} takes back {counted(len(decisions), 'decision')} and "
            f"{counted(cast['counts'].sum(), 'vote')}. {_on_labels(rows)}",
            *(note.format(count) for note, count in notes.items() if count),
            *_on_the_release(connection, dataset, run.id if withdraws else None, decisions, len(promotions)),
        ]

        def write(connection: Connection, event_id: int) -> None:
            undos.add(connection, event_id, part, [decisions, cast, promotions], withdraws=withdraws)
            undos.mend_queue(connection, dataset, part, cast["example_id"].tolist())

        hidden = [*dataset.task.fields, "lane", "decider"]
        return Plan(lines, write, rows.rename(columns=dataset.task.field_names), run.id, hidden)

    def finish(self, workspace: Workspace, dataset: Dataset) -> list[str]:
        move_latest(workspace.ledger, workspace.store, dataset)
        return []

    def _chosen(
        self, connection: Connection, dataset: Dataset, run_id: int
    ) -> tuple[runs.RunRecord, Part, str]:
        run, name, title = runs.get(connection, run_id), dataset.name, f"run {run_id} of {dataset.name}"
        if run.dataset != name:
            raise InputError(f"{name} has no run {run_id}; `urc2 status {name}` lists its runs.")
        if run.is_active:
            raise InputError(f"Run {run_id} has changed no label yet. To stop it: urc2 cancel {name}")
        if run.kind == "verify" and len(undos.decisions_in(connection, Part(run_id))):
            raise InputError(f"Run {run_id} has made trusted sets, which cannot be undone.")
        if self.lane is not None and self.reviewer is not None:
            raise InputError("Name a lane or a reviewer, not both.")
        if self.lane is not None:
            if self.lane not in LANES:
                raise InputError(f"There is no lane {self.lane!r}. The lanes are {', '.join(LANES)}.")
            return run, Part(run_id, lane=self.lane), f"the lane `{self.lane}` in {title}"
        if self.reviewer is not None:
            if (voter_id := votes.find_voter(connection, dataset, self.reviewer)) is None:
                raise InputError(
                    f"{self.reviewer!r} has not voted on {name}; see the view `reviewer_quality`."
                )
            return run, Part(run_id, voter_id=voter_id), f"{self.reviewer}'s part in {title}"
        return run, Part(run_id), title


def _without_correction(connection: Connection, dataset: Dataset, made_at: int) -> Plan:
    if (decisions := undos.made_at(connection, made_at)).empty:
        return Plan([f"Nothing of event {made_at} is left to undo."])
    rows = _going_back(connection, dataset, decisions)
    lines = [f"Undoing event {made_at} takes back {counted(len(decisions), 'ruling')}. {_on_labels(rows)}"]
    if later := decisions["superseded"].sum():
        lines.append(f"On {later:,} of its examples a later decision stands.")

    def write(connection: Connection, event_id: int) -> None:
        corrections.take_back(connection, dataset, event_id, made_at)

    return Plan(
        lines, write, rows[["id", "label", "weight", "restored_label", "restored_weight"]], undoes=made_at
    )


def _without_requests(connection: Connection, dataset: Dataset, asked_at: int) -> Plan:
    asked = changes.requests_of(connection, dataset, asked_at)
    if asked.empty:
        raise InputError(
            f"Event {asked_at} of {dataset.name} is no correction, and asked for no votes; "
            f"see `urc2 status {dataset.name}`."
        )
    if asked["taken_back"].all():
        return Plan([f"Nothing of event {asked_at} is left to undo."])
    if (asked["kind"] == "verify").all() and changes.open_verification(connection, dataset) != asked_at:
        raise InputError(f"Event {asked_at} has made trusted sets, which cannot be undone.")
    cast = undos.unused_votes(connection, asked_at)
    line = (
        f"Undoing event {asked_at} takes back {counted(len(cast), 'vote')} that no run has used. "
        f"Requests that leave the review queue: {asked['queued'].sum():,}. No label changes."
    )
    return Plan(
        [line], lambda to, event_id: undos.drop_requests(to, event_id, asked_at, cast), undoes=asked_at
    )


def _going_back(connection: Connection, dataset: Dataset, decisions: pd.DataFrame) -> pd.DataFrame:
    rows = undos.changes(connection, dataset, decisions.loc[~decisions["superseded"], "decision_id"].tolist())
    return rows[(rows["label"] != rows["restored_label"]) | (rows["weight"] != rows["restored_weight"])]


def _on_labels(rows: pd.DataFrame) -> str:
    relabelled = rows.loc[rows["label"] != rows["restored_label"], ["label", "restored_label"]]
    flows = relabelled.fillna("no label").value_counts().reset_index()
    lines = (f"\n  {size:,} {now} → {then}" for now, then, size in flows.itertuples(index=False))
    sizes = f"Labels that go back: {len(relabelled):,}. Weights alone: {len(rows) - len(relabelled):,}."
    return sizes + some(lines, len(flows), "")


def _on_the_release(
    connection: Connection, dataset: Dataset, withdrawn: int | None, decisions: pd.DataFrame, promotions: int
) -> Iterator[str]:
    after = curations.latest_release(connection, dataset, without=withdrawn)
    if promotions:
        yield f"The promotion of {counted(promotions, 'teacher')} is taken back."
    if after != curations.latest_release(connection, dataset):
        yield (
            f"The release of run {after.run_id} becomes the latest again."
            if after
            else "The dataset is left with no release until the next run."
        )
    if after and (
        undos.release_is_stale(connection, dataset, after.event_id)
        or (promotions and after.run_id > (withdrawn or 0))
        or (decisions["made_at"] <= after.event_id).any()
    ):
        yield (
            f"The latest release, of run {after.run_id}, still holds undone labels or teachers. "
            "Run again to replace it, or undo that run too."
        )
