"""The belief policy with `review.target_error`: votes fix labels until a sample can show it to be met.

Once the sample is drawn, a label changes only by a new vote on it. A second pass makes a second try.
"""

import logging
from dataclasses import replace
from math import ceil, isfinite
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates
from urc2_tasks.methods.belief.acquisition import FIRST_VOTES, LEAST_WAVE, outlook
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.certificate.plan import Plan, Split, cheapest_split, votes_to_certify
from urc2_tasks.report.certificates import out_of_reach
from urc2_tasks.stages.certificate import doubt, sample
from urc2_tasks.stages.certificate.bounds import Bounds, meets
from urc2_tasks.stages.certificate.sample import Population, RunSample
from urc2_tasks.stages.curate import acquisition
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.error_estimates import reliabilities
from urc2_tasks.stages.curate.policies.belief import Belief
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.task import SKIP

log = logging.getLogger(__name__)

TRIES = 2
"""Each may claim a target wrongly with a chance of 2.5%."""
LEAST_TRY = 50
UNSEEN = 0.5
"""Until a sample shows them, the errors that the models miss are taken to be this share of those they see."""
LEEWAY = 0.3
"""The share of the budget by which a forecast may exceed it. Forecasts allow for bad luck."""
KEPT_BACK = 0.25
"""Of the chain's votes, what a certificate gets where the target is out of reach."""


def may_try_again(run: Run, budget: int) -> bool:
    has_votes = budget >= LEAST_TRY + _kept_back(run)
    return has_votes and run.record.iteration < min(TRIES, run.settings.loop.max_iterations)


def _kept_back(run: Run) -> int:
    return min(int(KEPT_BACK * run.settings.review.budget), run.settings.certify.votes)


class ToTarget(Belief):
    name = "belief, to a target"

    def __init__(self, run: Run, target: float) -> None:
        super().__init__(run)
        self.target = target

    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        if not sample.has_begun(self.run):
            wave = super().next_wave(review, anyone=anyone)
            if len(wave.requests) or self.run.settings.dry_run:
                return wave
        drawn = self._sample(review, anyone)
        return drawn.next_wave(draws_more=not (drawn.is_between_stages and self._is_settled(drawn)))

    def by_value(
        self, judgement: Judgement, review: ReviewState, so_far: ReviewBatch, anyone: bool
    ) -> ReviewBatch:
        """With only the votes that the certificate will not need, in waves that are worth a trip."""
        split, budget = self._split(judgement), review.budget
        if split.votes <= budget:
            needs_audit = not judgement.audit and (judgement.proposals & ~judgement.vouched).any()
            wanted = max(
                split.fixing + judgement.rules.audit * bool(needs_audit), FIRST_VOTES - len(judgement.votes)
            )
            fixing = min(wanted if wanted >= LEAST_WAVE else 0, budget - ceil(split.certifying))
        elif self._is_in_reach(split.votes, budget):
            fixing = int(split.fixing * budget / split.votes)
            fixing = max(
                fixing * (fixing >= LEAST_WAVE), min(FIRST_VOTES - len(judgement.votes), budget // 4)
            )
        else:
            fixing = max(budget - _kept_back(self.run), 0)
            if review.waves <= 1:
                log.warning("%s", out_of_reach(self.target, split.votes, budget))
        waves = min(judgement.rules.waves, review.waves + ceil(fixing / FIRST_VOTES))
        return acquisition.by_value(
            self.evidence, judgement, replace(review, budget=fixing), so_far, anyone, waves
        )

    def ask(self, connection: Connection, number: int, wave: ReviewBatch) -> None:
        sample.record_draws(connection, self.run, wave)
        super().ask(connection, number, wave)

    def widen_for_file(self) -> None:
        if not sample.has_begun(self.run):
            super().widen_for_file()

    def conclude(self, review: ReviewState) -> dict[str, pd.DataFrame]:
        drawn, key = self._sample(review), self.run.key(sample.ARTIFACT)
        names = {Path(name).stem for name in self.run.store.get(key).files} - {"labels"}
        tables = {name: self.run.store.table(key, name) for name in names}
        decisions, judgement = self._decide_since(drawn)
        bounds = self._bounds(drawn, decisions)
        tables |= {"rows": decisions} | bounds.tables()
        if "held_edits" in tables:
            tables["held_edits"] = tables["held_edits"][
                ~tables["held_edits"]["example_id"].isin(decisions["example_id"])
            ]
        if judgement:
            tables["reliabilities"] = reliabilities(self.evidence, review, judgement)
            tables[doubt.TABLE] = doubt.doubt_table(
                curated(self.evidence.rows, decisions), judgement.decisions
            )
        if not meets(bounds.overall, self.target):
            votes = self._more_votes(bounds, judgement)
            row = pd.DataFrame([{"analysis": "votes_to_target", "value": votes if isfinite(votes) else None}])
            tables["analyses"] = pd.concat(
                [tables.get("analyses"), row.astype({"value": float})], ignore_index=True
            )
        return tables

    def _is_in_reach(self, votes: float, budget: int) -> bool:
        return votes <= budget + LEEWAY * self.run.settings.review.budget

    def _split(self, judgement: Judgement, measured: float | None = None) -> Split:
        """`measured` is the rate that a sample has just shown."""
        judged, used = self.evidence.rows, doubt.in_use(self.rows)
        own, savings = outlook(judgement)
        # Labels that this run may not change are as doubtful as they were left.
        others = used[~used["example_id"].isin(judged.loc[judgement.editable, "example_id"])]
        known = doubt.known_doubt(self.run, others, doubt.doubt_table(judged, judgement.decisions))
        wrong, size = own[judgement.editable].sum() + doubt.filled(known).sum(), max(len(used), 1)
        unseen = self._unseen(wrong / size) if measured is None else max(measured - wrong / size, 0)
        return cheapest_split(wrong, savings[judgement.editable], unseen, self.target, size)

    def _unseen(self, seen: float) -> float:
        """The share that reviewers overturn beyond the models' doubt, by the first try if there was one."""
        run = self.run
        if run.record.iteration > 1:
            with run.ledger.read() as connection:
                first = runs.pass_before(connection, run.record)
                found, design = (
                    certificates.of_run(connection, run.dataset, first),
                    certificates.design_of(connection, first),
                )
            if found and design:
                return max(
                    found.bounds[0].value / max(found.bounds[0].examples, 1) - design.plan["doubt"], 0.0
                )
        return UNSEEN * seen

    def _sample(self, review: ReviewState, anyone: bool = False) -> RunSample:
        sample.freeze(self.run, review, self._population)
        return RunSample(self.run, review, anyone)

    def _population(self, review: ReviewState, folder: Path) -> Population:
        tables = super().conclude(review)
        for name, table in tables.items():
            save_table(folder, table, name)
        rows = doubt.in_use(curated(self.rows, tables["rows"]))
        doubts, size = (
            doubt.filled(doubt.known_doubt(self.run, rows, tables.get(doubt.TABLE))),
            max(len(rows), 1),
        )
        seen = doubts.sum() / size
        needed = float(votes_to_certify(seen + self._unseen(seen), self.target, size))
        is_in_reach = self._is_in_reach(needed, review.budget)
        return Population(
            rows, doubts, Plan.for_target(review.budget, needed if is_in_reach else _kept_back(self.run))
        )

    def _decide_since(self, drawn: RunSample) -> tuple[pd.DataFrame, Judgement | None]:
        """The decisions from before the sample, and new ones where people have spoken since."""
        review, before = drawn.review, self.run.store.table(self.run.key(sample.ARTIFACT))
        now, judgement = self.decide(review)
        cast = pd.concat([review.votes, review.rulings])
        spoken = cast.loc[(cast["vote_id"] > drawn.design.last_vote) & (cast["answer"] != SKIP), "example_id"]
        parts = before[~before["example_id"].isin(spoken)], now[now["example_id"].isin(spoken)]
        decisions = pd.concat([part for part in parts if len(part)] or [now[:0]], ignore_index=True)
        return decisions.assign(soft_label=decisions["soft_label"].map(list)), judgement

    def _bounds(self, drawn: RunSample, decisions: pd.DataFrame) -> Bounds:
        return Bounds(drawn, self.rows, doubt.in_use(curated(self.rows, decisions)))

    def _is_settled(self, drawn: RunSample) -> bool:
        """Whether the target is met, or more draws are unlikely to show that."""
        decisions, judgement = self._decide_since(drawn)
        bounds, budget = self._bounds(drawn, decisions), drawn.review.budget
        if meets(overall := bounds.overall, self.target):
            return True
        size = max(overall["examples"], 1)
        rate = overall["value"] / size
        hopeful = max(rate - np.sqrt(rate * (1 - rate) / max(overall["answered"], 1)), 0)
        if votes_to_certify(hopeful, self.target, size) <= budget + drawn.votes:
            return False
        if may_try_again(self.run, budget):
            log.warning(
                "The sample puts the error rate at about %.1f%%, so more labels are fixed first.", 100 * rate
            )
            if (votes := self._more_votes(bounds, judgement)) > budget:
                log.warning("%s", out_of_reach(self.target, votes, budget))
            return True
        return drawn.votes >= self.run.settings.certify.votes

    def _more_votes(self, bounds: Bounds, judgement: Judgement | None) -> float:
        """That a new try would take."""
        size = max(bounds.overall["examples"], 1)
        rate = bounds.overall["value"] / size
        if judgement is None:
            return float(votes_to_certify(rate, self.target, size))
        return self._split(judgement, rate if bounds.overall["answered"] else None).votes
