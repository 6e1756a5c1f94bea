"""Many simulated reviews of one set of labels, with the doubt that the product's own sample was drawn by."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.quality.real_noise.product import Ingested
from urc2_tasks.ledger.views import view
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.certificate.betting import RISK
from urc2_tasks.methods.certificate.plan import Plan
from urc2_tasks.methods.certificate.sample import ENOUGH, MOST_VOTES, Sample, verdicts
from urc2_tasks.methods.certificate.sampling import draw_order
from urc2_tasks.runner.local import certify
from urc2_tasks.runner.run_lock import cancel
from urc2_tasks.stages.certificate.sample import ARTIFACT

VOTES = 400
Record = dict[str, Any]


@dataclass(frozen=True)
class Labels:
    project: Ingested
    labels: "pd.Series[str]"
    """By id."""
    levels: Ints
    spent: pd.DataFrame
    """The id and voter of the votes that the labels rest on."""

    @classmethod
    def of(cls, project: Ingested) -> Self:
        workspace, name = project.workspace, project.data.name
        with workspace.ledger.read() as connection:
            spent, rows = view(connection, "vote_history"), view(connection, "labels")
        run = workspace.run(certify(workspace, name, project.settings()).run.id)
        cancel(workspace, name)
        drawn = workspace.store.table(run.key(ARTIFACT), "labels").merge(
            rows, on="example_id", suffixes=("_at", "")
        )
        return cls(project, drawn.set_index("id")["label"], drawn["level"].to_numpy(), spent[["id", "voter"]])

    def reviews(self, seed: int) -> Iterator[Record]:
        random, crowd = np.random.default_rng([seed, 4]), self._crowd(seed)
        outcomes, size = verdicts(crowd.against), len(self.labels)
        truth = self.project.data.truth.loc[self.labels.index]
        about = {"stated": outcomes.sum() / size, "true": (truth != self.labels).mean()}

        def record(kind: str, sample: Sample, members: Mask) -> Record:
            figures = (np.array(sample.interval(members)) / members.sum()).tolist()
            return (
                about
                | {"kind": kind, "votes": int(sample.costs.sum())}
                | dict(zip(("value", "low", "high"), figures, strict=True))
            )

        everyone, order = np.ones(size, dtype=bool), draw_order(self.levels, random)
        *_, sample = crowd[order].stages(self.levels[order], Plan.for_width(VOTES))
        yield record("teachers", sample, everyone)
        classes = self.labels.to_numpy()[order]
        for name, count in zip(*np.unique(classes[: len(sample)], return_counts=True), strict=True):
            if count >= ENOUGH:
                its = classes == name
                yield record("class", sample, its) | {
                    "class": name,
                    "stated": outcomes[order][its].sum() / its.sum(),
                }

        at_chance = random.permutation(self.levels)
        order = draw_order(at_chance, random)
        *_, sample = crowd[order].stages(at_chance[order], Plan.for_width(VOTES))
        yield record("teachers at chance", sample, everyone)

        # The worst way to stop: as soon as the interval is wrong.
        order = draw_order(self.levels, random)
        for sample in crowd[order].stages(self.levels[order], Plan.for_target(VOTES, VOTES / 2)):
            found = record("early stopping", sample, everyone)
            if not found["low"] <= found["stated"] <= found["high"]:
                break
        yield found

    def simple_votes(self, width: float) -> float:
        """What a simple random sample with the exact interval needs for this width, under the same review."""
        crowd = self._crowd(0)
        size, total = len(self.labels), int(verdicts(crowd.against).sum())

        def mean_width(draws: int) -> float:
            seen = stats.hypergeom.ppf(np.linspace(0.05, 0.95, 10), size, total, draws)
            return float(np.mean([_exact_width(int(one), draws, size) for one in seen]))

        draws = bisect_left(range(size), True, lo=10, key=lambda draws: mean_width(draws) <= width)
        return float(draws * crowd.costs.mean())

    def _crowd(self, seed: int) -> "_Crowd":
        """Voters who have not been heard come first. Where there is none, the votes on record count."""
        votes = self.project.data.votes(seed).merge(
            self.spent.assign(old=True), how="left", on=["id", "voter"]
        )
        votes = votes[votes["id"].isin(self.labels.index)].assign(old=lambda rows: rows["old"].notna())
        votes = (
            votes[~votes["old"] | votes.groupby("id")["old"].transform("all")].groupby("id").head(MOST_VOTES)
        )
        rows, turns = self.labels.index.get_indexer(pd.Index(votes["id"])), votes.groupby("id").cumcount()
        against = np.full((len(self.labels), MOST_VOTES), np.nan)
        against[rows, turns] = votes["label"].to_numpy() != self.labels.to_numpy()[rows]
        return _Crowd(against, ~self.labels.index.isin(votes.loc[votes["old"], "id"]))


@dataclass(frozen=True)
class _Crowd:
    against: Floats
    is_fresh: Mask

    def __getitem__(self, order: Ints) -> Self:
        return type(self)(self.against[order], self.is_fresh[order])

    @property
    def costs(self) -> Ints:
        first, second, third = self.against.T
        more = (first == 1) * (np.isfinite(second).astype(int) + ((second == 0) & np.isfinite(third)))
        return np.asarray((1 + more) * self.is_fresh)

    def stages(self, levels: Ints, plan: Plan) -> Iterator[Sample]:
        """The sample after each. Draws that the votes do not reach stay open."""
        none = np.zeros(0, dtype=np.int64)
        sample, costs = Sample(levels, plan, none, self.against[:0], none > 0, none), self.costs
        while more := sample.next_draws(VOTES - int(sample.costs.sum())):
            stages = np.append(sample.stages, np.full(more, sample.next_stage))
            paid = costs[: len(stages)].cumsum() <= VOTES
            against = np.where(paid[:, None], self.against[: len(stages)], np.nan)
            sample = replace(
                sample, stages=stages, against=against, can_ask=~paid, costs=costs[: len(stages)] * paid
            )
            yield sample


def _exact_width(seen: int, draws: int, size: int) -> float:
    """Of the interval that inverts the hypergeometric test."""
    totals = range(size + 1)
    low = bisect_left(totals, True, key=lambda total: stats.hypergeom.sf(seen - 1, size, total, draws) > RISK)
    beyond = bisect_left(
        totals, True, key=lambda total: stats.hypergeom.cdf(seen, size, total, draws) <= RISK
    )
    return (beyond - 1 - low) / size
