"""A lead's corrections. They count at once, also beside a run, and no run overturns them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from urc2_tasks.changes.base import Change, Plan, named
from urc2_tasks.config import ReviewSettings
from urc2_tasks.errors import InputError, did_you_mean, some
from urc2_tasks.formats.classes import find_label, moved_labels, with_labels
from urc2_tasks.ledger import corrections, datasets, schedule
from urc2_tasks.ledger.datasets import Dataset, current_user
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.methods.routing import Reason
from urc2_tasks.profiles import Layers
from urc2_tasks.report.words import counted
from urc2_tasks.task import DROP, KEEP_HARD, NO_LABEL, Task, fold


@dataclass(frozen=True)
class Relabel(Change):
    kind = corrections.KIND
    done = (
        "Exports and views have it now. For a release with no votes: urc2 run {dataset} --set review.budget=0"
        "\nTo take it back: urc2 undo {dataset} --event {event}"
    )
    answers: pd.DataFrame
    """id, comment, and as `answer` a class, keep-hard or drop."""
    actor: str = field(default_factory=current_user)

    def waits_for_runs(self, connection: Connection, dataset: Dataset) -> bool:
        return False

    def plan(self, connection: Connection, dataset: Dataset) -> Plan:
        rows = self._as_they_are(connection, dataset)
        task = with_labels(datasets.get(connection, dataset.name).task, rows["answer"].unique())
        rows = _decided(rows, dataset.name, task, _hard_weight(connection, dataset))
        said = (
            rows["last_ruling"]
            .astype(object)
            .map(corrections.comments_on(connection, rows["last_ruling"].dropna().tolist()))
        )
        in_force = (rows["reason"] == Reason.FINAL_RULING) & (rows["decider"] == self.actor)
        in_force &= (rows["label"] == rows["previous_label"]) & (rows["weight"] == rows["previous_weight"])
        # An example with no label is in no release, so there is nothing to drop.
        rows = rows[
            ~(in_force & (said.astype("string").fillna("") == rows["comment"])) & (rows["label"] >= 0)
        ]
        if rows.empty:
            return Plan(["There is nothing to correct."])
        names = pd.Series([*task.labels, NO_LABEL], [*range(len(task.labels)), -1])
        shown = rows[["id"]].assign(
            previous_label=rows["previous_label"].map(names),
            label=rows["label"].map(names).where(rows["answer"] == "class", "(" + rows["answer"] + ")"),
            revision=rows["revision_id"],
        )
        flows = shown[["previous_label", "label"]].value_counts().reset_index()
        moves = (
            f"\n  {n:,} {old} " + ("confirmed" if old == new else f"→ {new}")
            for old, new, n in flows.to_numpy()
        )

        def write(connection: Connection, event_id: int) -> None:
            now = datasets.with_sets(connection, dataset, task.members)
            made = rows.drop(columns="id").assign(
                **{name: moved_labels(rows[name], task, now.task) for name in ("label", "previous_label")},
                soft_label=list(task.indicators(rows["label"])),
                lane="human",
                reason=Reason.FINAL_RULING.value,
                decided_by="human",
                decider=self.actor,
            )
            corrections.add(connection, now, event_id, self.actor, made)

        line = f"This decides {counted(len(rows), 'example')}:{some(moves, len(flows), '')}"
        return Plan([line], write, shown.reset_index(drop=True), hidden=["revision"])

    def _as_they_are(self, connection: Connection, dataset: Dataset) -> pd.DataFrame:
        answers = self.answers.assign(id=self.answers["id"].str.strip()).drop_duplicates(["id", "answer"])
        found = named(connection, dataset, answers["id"].tolist()).rename(columns={"key": "id"})
        rows = found.drop(columns="label").astype({"example_id": int})
        rows = rows.merge(corrections.current(connection, rows["example_id"].tolist()))
        is_trusted = (rows["split"] != "train") & ~rows["held_out"].astype(bool)
        for ids, why in [
            (answers.loc[answers["id"].duplicated(), "id"], "have several answers"),
            (answers.loc[~answers["id"].isin(rows["id"]), "id"], "were withdrawn or erased"),
            (
                rows.loc[is_trusted, "id"],
                "are in a trusted split, which only `urc2 ingest --replace` changes",
            ),
        ]:
            if len(ids):
                raise InputError(f"Nothing was changed. These examples {why}: {some(ids, len(ids))}.")
        return answers.astype({"id": "str"}).merge(rows.astype({"id": "str"}))


def _decided(rows: pd.DataFrame, dataset: str, task: Task, hard: float) -> pd.DataFrame:
    """Keep-hard and drop leave the given label, as in a run."""
    slots = {name: slot for slot, name in enumerate(task.labels)}
    named_class = rows["answer"].map({one: find_label(task, one) for one in rows["answer"].unique()})
    answers = rows["answer"].map(fold).str.replace("[ _]", "-", regex=True).where(named_class.isna(), "class")
    for unknown in rows.loc[~answers.isin(["class", KEEP_HARD, DROP]), "answer"]:
        hint = did_you_mean(unknown, task.classes)
        raise InputError(f"{unknown!r} is not a class of {dataset}, {KEEP_HARD} or {DROP}.{hint}")
    now, given = (rows[name].map(slots).astype(float) for name in ("label", "original_label"))
    labels = named_class.astype(float).fillna(given).fillna(now).fillna(-1).astype(int)
    cases = [answers == DROP, answers == KEEP_HARD, labels == given]
    return rows.assign(
        answer=answers,
        label=labels,
        previous_label=now.fillna(-1).astype(int),
        previous_weight=rows["weight"],
        weight=np.select(cases[:2], [0.0, hard], 1.0),
        outcome=np.select(cases, ["dropped", "kept_hard", "confirmed"], "relabelled"),
    )


def _hard_weight(connection: Connection, dataset: Dataset) -> float:
    kept = Layers.model_validate(schedule.kept_settings(connection, dataset.name))
    settings = (
        kept.build(dataset.task.preset, "cpu", ()).review if kept.sets("review.keep_hard_weight") else None
    )
    return (settings or ReviewSettings()).keep_hard_weight
