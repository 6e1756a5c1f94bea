"""The vote model for sets of classes: one model of yes and no for each class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urc2_tasks.formats.vote_file import VoteTable
from urc2_tasks.methods.aggregation.dawid_skene import agreement
from urc2_tasks.report.votes import FittedVotes, Grid, Report
from urc2_tasks.task import Task


@dataclass(frozen=True)
class FittedSets:
    voted: VoteTable
    task: Task

    @cached_property
    def fits(self) -> dict[str, FittedVotes]:
        return dict(zip(self.task.classes, map(FittedVotes, self.voted.by_class), strict=True))

    def labels(self) -> pd.DataFrame:
        """An example without a vote gets no label."""
        chances = np.column_stack([fit.posterior[:, 1] for fit in self.fits.values()])
        rows = pd.DataFrame(chances.round(6), columns=[f"p_{name}" for name in self.task.classes])
        rows.insert(0, "label", [self.task.name_of(tuple(np.flatnonzero(row > 0.5))) for row in chances])
        found = rows[self.voted.by_class[0].tally.any(axis=1)]
        return pd.concat([pd.Series(self.voted.ids, name="id"), found], axis=1)

    def reliabilities(self) -> pd.DataFrame:
        """A row for each class and voter."""
        parts = {name: fit.reliabilities() for name, fit in self.fits.items()}
        return pd.concat(parts, names=["class"]).reset_index("class")

    def describe(self) -> Report:
        voted, cast = self.voted, self.voted.by_class[0].tally
        by = f" by {len(voted.voters):,} voters" if voted.voters else ""
        yield from voted.notes
        yield f"{cast.sum():,} votes{by} on {cast.any(axis=1).sum():,} examples. Each class has a model."
        if voted.set_aside:
            yield f"Answers that name no set of classes, and are left out: {voted.set_aside:,}."
        rows = []
        for name, fit in self.fits.items():
            alpha, tally = agreement(fit.voted.tally).alpha, fit.voted.tally
            labelled = ((fit.posterior[:, 1] > 0.5) & tally.any(axis=1)).sum()
            rows.append([name, f"{tally[:, 1].sum():,}", f"{labelled:,}", alpha and f"{alpha:.3f}"])
        yield Grid(["class", "votes", "examples", "Krippendorff's alpha"], rows)
