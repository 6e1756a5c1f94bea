"""What a run would change: for a dry run, and for the operator who approves one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from urc2_tasks.errors import some
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.report.words import counted
from urc2_tasks.stages.curate.policies.base import Policy
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.stages.snapshot import with_texts
from urc2_tasks.task import NO_LABEL, Task


@dataclass(frozen=True)
class Changes:
    rows: pd.DataFrame
    """The examples that are relabelled or dropped, as a user reads them. Dropping a leak does not count."""
    changed: int
    examples: int
    """In the round with the largest share of changes: how many, and how many could have changed."""

    @classmethod
    def of(cls, snapshot: pd.DataFrame, decisions: pd.DataFrame, task: Task) -> Self:
        dropped = (decisions["weight"] == 0) & (decisions["previous_weight"] > 0)
        changed = (dropped | (decisions["label"] != decisions["previous_label"])) & (
            decisions["decided_by"] != "rule"
        )
        shown = ["id", "round", *task.text_columns]
        rows = snapshot[["example_id", *shown]].merge(decisions[changed], on="example_id")
        rows = rows[[*shown, "previous_label", "label", "weight", "lane", "reason", "decided_by", "decider"]]
        names = dict(enumerate(task.labels))
        rows = rows.assign(**{name: rows[name].map(names) for name in ("previous_label", "label")})
        in_play = (snapshot["label"] >= 0) | snapshot["example_id"].isin(decisions["example_id"])
        sizes = snapshot.loc[~snapshot["trusted"] & in_play, "round"].value_counts()
        counts = [(count, int(sizes[name])) for name, count in Counter(rows["round"]).items()]
        most = max(counts, key=lambda pair: pair[0] / pair[1], default=(0, 0))
        return cls(rows.rename(columns=task.field_names), *most)

    @property
    def share(self) -> float:
        return self.changed / max(self.examples, 1)

    def lines(self) -> Iterator[str]:
        if self.rows.empty:
            yield "No label would change."
            return
        yield f"{counted(len(self.rows), 'label')} would change, and up to {self.share:.1%} of one round."
        rows = self.rows.assign(label=self.rows["label"].mask(self.rows["weight"] == 0, "(dropped)"))
        flows = rows[["previous_label", "label", "decided_by"]].fillna(NO_LABEL).value_counts().reset_index()
        lines = (f"  {size:,} {old} → {new}, by {by}" for old, new, by, size in flows.itertuples(index=False))
        yield some(lines, len(flows), "\n")


@dataclass(frozen=True)
class Preview:
    changes: Changes
    lines: list[str]
    table: pd.DataFrame
    """The changes and then the edits that the gate would hold back, with the doubt and the suggestion."""


def preview(policy: Policy, replay: str | Path | None) -> Preview:
    """Without recorded votes, it shows what the run would change if nobody voted."""
    run, review = policy.run, ReviewState.of(policy.run)
    budget = review.budget
    if replay:
        review = policy.play_out(review, replay)
        votes = f"With {budget - review.budget:,} replayed votes:"
    else:
        wave = policy.next_wave(review, anyone=True)
        review = review.after(wave, pd.DataFrame(columns=review.votes.columns))
        votes = f"It would ask for {len(wave.requests):,} votes at first, and {budget:,} at most. With none:"
    decisions, judgement = policy.decide(review)
    changes = Changes.of(with_texts(run, policy.rows, decisions["example_id"]), decisions, run.dataset.task)
    lines = [f"Run {run.id} is a dry run, and changed nothing.", votes, *changes.lines()]
    if judgement and (held := (judgement.proposals & ~judgement.machine_edits).sum()):
        lines.append(f"The gate would hold back {counted(held, 'proposed edit')}.")
    if judgement and (strays := np.sum(judgement.editable & judgement.strays)):
        lines.append(f"Junk and outliers, for which no class is proposed: {strays:,}.")
    if changes.share > run.settings.approval.max_share:
        lines.append("That is over approval.max_share, so the run would wait for approval.")
    return Preview(
        changes, lines, _with_doubt(policy, changes.rows, judgement) if judgement else changes.rows
    )


def _with_doubt(policy: Policy, changes: pd.DataFrame, judgement: Judgement) -> pd.DataFrame:
    rows, made = policy.evidence.rows, judgement.decisions
    labels = rows["label"].to_numpy()
    doubt, suggested = made.doubt(labels), made.suggestions(labels)
    task, is_held = policy.run.dataset.task, judgement.proposals & ~judgement.machine_edits
    names = np.array([*task.labels, None])
    measures = rows[["id"]].assign(
        doubt=doubt,
        suggested_label=names[suggested],
        held_for=pd.Series(judgement.held_for, rows.index).where(is_held),
    )
    held = with_texts(policy.run, rows[is_held]).rename(columns=task.field_names)
    held = held.assign(label=names[held["label"]], previous_label=names[held["label"]], decider=None)
    parts = (part[changes.columns].merge(measures, how="left") for part in (changes, held))
    return pd.concat([part.sort_values("doubt", ascending=False) for part in parts], ignore_index=True)
