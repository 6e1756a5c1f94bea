"""A run's sample: the labels that it is drawn from, frozen in the order of drawing, and its review so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, save_table
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import Urc2Error
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates
from urc2_tasks.ledger.results.certificates import Design
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.certificate.plan import Plan
from urc2_tasks.methods.certificate.sample import MOST_VOTES, Sample
from urc2_tasks.methods.certificate.sampling import draw_chances, draw_order, levels_of
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.task import DROP, SKIP

ARTIFACT = "sample"
PRIORITY = 10.0
"""Above any vote's value. Reviewers get the draws in order, so a review that ends early leaves no gaps."""
MOST_SKIPS = 2


class Population(NamedTuple):
    rows: pd.DataFrame
    """example_id and label."""
    doubt: Floats
    plan: Plan


def has_begun(run: Run) -> bool:
    with run.ledger.read() as connection:
        return bool(certificates.design_of(connection, run.id) or run.store.find(run.key(ARTIFACT)))


def freeze(run: Run, review: ReviewState, choose: Callable[[ReviewState, Path], Population]) -> None:
    """`choose` may leave tables of its own in the folder. A repair gives it the votes of the first time."""

    def fill(folder: Path) -> Facts:
        with run.ledger.read() as connection:
            known = certificates.design_of(connection, run.id)
            earlier = certificates.count_before(connection, run.dataset, run.id)
        rows, doubt, plan = choose(ReviewState.of(run, known.last_vote) if known else review, folder)
        levels = levels_of(doubt)
        # Whoever foresees the sample and mends its labels gets another sample.
        labels = int.from_bytes(sha256(rows["label"].to_numpy("<i8").tobytes()).digest())
        order = draw_order(levels, np.random.default_rng([run.settings.seed, earlier, labels]))
        save_table(folder, rows[["example_id", "label"]].assign(level=levels).iloc[order], "labels")
        last_vote = max([0, *review.votes["vote_id"], *review.rulings["vote_id"]])
        about = plan._asdict() | {"doubt": float(doubt.sum() / max(len(doubt), 1))}
        return (known or Design(last_vote=last_vote, plan=about)).model_dump()

    run.store.make(run.key(ARTIFACT), fill)


def record_draws(connection: Connection, run: Run, wave: ReviewBatch) -> None:
    if wave.draws is not None and len(wave.draws):
        certificates.add_draws(connection, run.dataset, run.id, run.frozen(ARTIFACT, Design), wave.draws)


@dataclass(frozen=True)
class RunSample:
    run: Run
    review: ReviewState
    anyone: bool = False
    """Whether there are voters besides those heard so far."""

    @cached_property
    def design(self) -> Design:
        return self.run.frozen(ARTIFACT, Design)

    @cached_property
    def labels(self) -> pd.DataFrame:
        return self.run.store.table(self.run.key(ARTIFACT), "labels")

    @cached_property
    def drawn(self) -> pd.DataFrame:
        with self.run.ledger.read() as connection:
            drawn = certificates.draws_of(connection, self.run.id)
        ours = ["example_id", "label"]
        if not np.array_equal(drawn[ours], self.labels[ours][: len(drawn)]):
            raise Urc2Error(
                f"The sample of run {self.run.id} was lost, and cannot be drawn again as it was. "
                "Start a new run; the votes are kept."
            )
        return drawn

    @cached_property
    def state(self) -> Sample:
        plan = Plan(*(tuple(self.design.plan[name]) for name in Plan._fields))
        return Sample(
            *(self.labels["level"].to_numpy(), plan, self.drawn["stage"].to_numpy()),
            *(self.against(self.drawn["label"].to_numpy()), self._can_ask[: len(self.drawn)]),
            costs=self._count(self._fresh[self._fresh["charged_chain_id"] == self.review.chain_id])[
                : len(self.drawn)
            ],
        )

    @property
    def votes(self) -> int:
        return int(self.state.costs.sum())

    @property
    def reused(self) -> int:
        """How many verdicts rest on votes from before the draw."""
        old = self._counted.loc[self._counted["vote_id"] <= self.design.last_vote, "position"]
        return int(old[old < len(self.drawn)].nunique())

    @property
    def is_between_stages(self) -> bool:
        return len(self.state) > 0 and not self.state.wants_vote.any()

    def against(self, labels: Ints) -> Floats:
        """Each draw's votes, were these its labels. Keep-hard leaves a label, and drop does not."""
        cast = self._counted[self._counted["position"] < len(labels)]
        places = cast["position"].to_numpy(), cast.groupby("position").cumcount().to_numpy()
        differs = (cast["answer"] == DROP) | ((cast["label"] >= 0) & (cast["label"] != labels[places[0]]))
        against = np.full((len(labels), MOST_VOTES), np.nan)
        against[places] = differs
        return against

    def next_wave(self, *, draws_more: bool) -> ReviewBatch:
        """At the desk a stage is finished before the next is drawn. By file, that would take more trips."""
        state, budget, classes = self.state, self.review.budget, len(self.run.dataset.class_ids)
        may_draw = draws_more and (self.review.by_file or not state.wants_vote.any())
        new = np.arange(len(state), len(state) + may_draw * state.next_draws(budget))
        chances = draw_chances(state.levels)
        asked = np.append(np.flatnonzero(state.wants_vote), new[self._can_ask[new]])[:budget]
        ids = self.labels["example_id"].iloc[asked]
        is_new = (self.review.answers(ids) == 0).to_numpy()
        # The rest wait until it is known who reviews.
        if self._fresh.empty and is_new.any() and not self.anyone:
            asked, ids = asked[is_new], ids[is_new]
        requests = ids.to_frame().assign(
            reason=Reason.CERTIFICATE.value,
            votes_wanted=self.review.answers(ids) + 1,
            sampling_chance=np.minimum(chances[asked] * max(len(state) + len(new), 1), 1),
            belief=list(np.full((len(ids), classes), 1 / classes)),
            priority=PRIORITY - np.arange(len(ids)) / max(len(ids), 1),
        )
        draws = self.labels.iloc[new].assign(position=new, stage=state.next_stage, chance=chances[new])
        return replace(ReviewBatch.of(requests), draws=draws)

    def _placed(self, rows: pd.DataFrame) -> pd.DataFrame:
        places = pd.Index(self.labels["example_id"]).get_indexer(pd.Index(rows["example_id"]))
        return rows.assign(position=places).iloc[np.flatnonzero(places >= 0)]

    def _count(self, placed: pd.DataFrame) -> Ints:
        return np.bincount(placed["position"], minlength=len(self.labels))

    @cached_property
    def _fresh(self) -> pd.DataFrame:
        """The votes that the labels do not rest on."""
        return self._placed(self.review.votes[self.review.votes["vote_id"] > self.design.last_vote])

    @cached_property
    def _heard(self) -> Ints:
        return self._count(self._fresh[self._fresh["answer"] != SKIP])

    @cached_property
    def _most_votes(self) -> int:
        return min(self.run.settings.review.max_votes, MOST_VOTES - self.review.by_file)

    @cached_property
    def _counted(self) -> pd.DataFrame:
        """A lead's ruling, or else the fresh votes. Where nobody is left to cast one, those on record."""
        ruled, cast = self._placed(self.review.rulings), self._placed(self.review.votes)
        has_no_other = (self._heard == 0) & ~self._can_ask
        counts = (cast["vote_id"] > self.design.last_vote) | has_no_other[cast["position"]]
        cast = cast[counts & (cast["answer"] != SKIP) & ~cast["position"].isin(ruled["position"])]
        return pd.concat([ruled, cast.groupby("position").head(self._most_votes)]).astype({"position": int})

    @cached_property
    def _can_ask(self) -> Mask:
        run, review = self.run, self.review
        with run.ledger.read() as connection:
            cut_short = runs.get(connection, run.id).unanswered
            standing = queue.standing_requests(connection, run.dataset)["example_id"]
        asked = review.requests[review.requests["reason"] == Reason.CERTIFICATE]
        asked = asked[asked["wave"] < review.waves] if cut_short else asked
        skips = self._count(self._fresh) - self._heard
        # A request that got neither an answer nor a skip had nobody left to give one.
        failed = self._count(self._placed(asked)) - self._heard
        barred = [
            *review.rulings["example_id"],
            *standing,
            *run.erased(),
            *([] if self.anyone else review.exhausted()),
        ]
        is_free = ~self.labels["example_id"].isin(barred).to_numpy()
        return np.asarray(
            is_free & (failed <= skips) & (skips < MOST_SKIPS) & (self._heard < self._most_votes)
        )
