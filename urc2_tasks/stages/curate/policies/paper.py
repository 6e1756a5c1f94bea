"""The published pipeline (URC² §4.2): the LLM relabels its lane, and one vote decides in the human lane."""

from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.routing import Reason, lanes, route_paper
from urc2_tasks.methods.uncertainty import Uncertainty
from urc2_tasks.stages.curate.acquisition import llm_audit
from urc2_tasks.stages.curate.decisions import by_majority, decisions_on, make_decisions
from urc2_tasks.stages.curate.llm.run_llm import Plan, RunLlm
from urc2_tasks.stages.curate.policies.base import Fall, Policy
from urc2_tasks.stages.curate.policies.exclusions import Exclusions
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.stages.scope import UNJUDGED, before_this_chain
from urc2_tasks.teachers.calibrators import ENSEMBLE


class Paper(Policy):
    name = "paper"

    def give_reasons(self, first: Exclusions, teachers: Floats, measured: Uncertainty) -> None:
        run, rows, state, settings = self.run, first.rows, first.queue_state, self.run.settings
        with run.ledger.read() as connection:
            asked = queue.asked_in_chain(connection, run.record.chain_id)["example_id"]
        if settings.llm.backend != "none":
            first.budget -= min(settings.review.llm_audit, first.budget)
        first.give(Reason.CARRIED_OVER, state == "answered")
        first.give(Reason.ALREADY_CURATED, ~rows["decided_by"].isin(UNJUDGED))
        first.give(Reason.NO_ANSWER, rows["example_id"].isin(asked) & (state != "open"))
        first.afford(Reason.CARRIED_OVER, state == "open", first.budget)
        first.afford(Reason.CONFLICTING_LABELS, rows["conflict"], first.budget)
        if settings.routing.scope == "new":
            first.give(Reason.EARLIER_ROUND, before_this_chain(run, rows))
        routed = route_paper(
            *(teachers, measured, first.reasons == ""),
            share_cut=settings.routing.epistemic_share,
            min_margin=settings.routing.margin,
            llm_limit=0 if settings.llm.backend == "none" else settings.llm.max_examples,
            budget=first.budget,
        )
        first.give_the_rest(routed)

    def route(self, folder: Path, rows: pd.DataFrame, routing: pd.DataFrame, teachers: Floats) -> None:
        routing["lane"] = lanes(routing["reason"].to_numpy(object))

    def plan_trial(self, llm: RunLlm) -> Plan:
        return Plan()

    def plan_questions(self, llm: RunLlm) -> Plan:
        routing = self.run.store.table(self.run.key("routing"), columns=["example_id", "lane"])
        return Plan(example_ids=routing.loc[routing["lane"] == "llm", "example_id"].tolist())

    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        wave = ReviewBatch.of()
        if review.waves == 0:
            rows = self.run.store.table(self.run.key("routing"), "beliefs").merge(self.rows, on="example_id")
            rows = rows[~rows["erased"]]
            wave = ReviewBatch.of(rows.assign(votes_wanted=1, priority=rows["aleatoric"]))
            wave += llm_audit(self.evidence, review, wave)
        return wave

    def decide(self, review: ReviewState) -> tuple[pd.DataFrame, None]:
        by_people = by_majority(self.evidence, review, review.asked_for_decision["example_id"])
        return make_decisions(self.evidence, review, [self._by_llm(), by_people]), None

    def improves(self, fall: Fall, *, calmer: bool, promoted: bool) -> bool:
        return calmer or fall(ENSEMBLE, "dev", True, "ent_ece") > self.run.settings.loop.ece_tolerance

    def _by_llm(self) -> pd.DataFrame:
        rows = self.evidence.verdicts[self.evidence.verdicts["failure"].isna()]
        labels = rows["label"].where(rows["label"] >= 0, rows["previous_label"])
        soft = self.evidence.certain(labels)
        for n in np.flatnonzero(rows["label"] >= 0):
            counts = rows["counts"].iloc[n]
            soft[n] = counts / counts.sum() if counts.any() else rows["probabilities"].iloc[n]
        return decisions_on(rows["example_id"], labels, 1.0, soft, rows["outcome"], "llm", rows["model"])
