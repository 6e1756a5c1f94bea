"""A certification's review: the sample, stage by stage, until the votes are spent or a target is settled."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.certificate.plan import Plan
from urc2_tasks.stages.certificate import doubt, sample
from urc2_tasks.stages.certificate.bounds import Bounds, meets
from urc2_tasks.stages.certificate.sample import Population, RunSample
from urc2_tasks.stages.certify.start import population
from urc2_tasks.stages.curate.evidence import RunEvidence
from urc2_tasks.stages.curate.route import save_routing
from urc2_tasks.stages.review import Planner
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.teachers.spec import Ensemble


class Certifier(Planner):
    checks_reviewers = True

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def rows(self) -> pd.DataFrame:
        return load_snapshot(self.run, texts=False)

    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        bounds, target = self.bounds(review, anyone), self.run.settings.review.target_error
        is_settled = False
        if target and bounds.sample.is_between_stages:
            overall = bounds.overall
            is_settled = meets(overall, target) or overall["low"] > target * overall["examples"]
        return bounds.sample.next_wave(draws_more=not is_settled)

    def ask(self, connection: Connection, number: int, wave: ReviewBatch) -> None:
        sample.record_draws(connection, self.run, wave)
        queue.ask(connection, self.run.dataset, wave.requests, run_id=self.run.id, wave=number)

    def widen_for_file(self) -> None:
        """A sample's stages are fixed before its first draw."""

    def bounds(self, review: ReviewState, anyone: bool = False) -> Bounds:
        sample.freeze(self.run, review, self._population)
        return Bounds(RunSample(self.run, review, anyone), self.rows, population(self.run, self.rows))

    def _population(self, review: ReviewState, _folder: Path) -> Population:
        run, rows, own = self.run, population(self.run, self.rows), None
        if run.frozen("teachers-before", Ensemble).teachers:
            save_routing(run)
            if (evidence := RunEvidence(run, stages=())).has_belief:
                own = doubt.doubt_table(evidence.rows, evidence.judge(review).decisions)
        known = (
            doubt.known_doubt(run, rows, own) if run.settings.certify.teachers else np.full(len(rows), np.nan)
        )
        has_target = run.settings.review.target_error is not None
        plan = (
            Plan.for_target(review.budget, review.budget / 2) if has_target else Plan.for_width(review.budget)
        )
        return Population(rows, doubt.filled(known), plan)
