"""The default policy: one belief from all evidence, votes where they help most, and a gate on edits."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import DamagedError
from urc2_tasks.ledger import changes, pruning, runs
from urc2_tasks.ledger.examples import rests_on_votes
from urc2_tasks.ledger.results import analyses, curations
from urc2_tasks.ledger.review import votes
from urc2_tasks.memory import give_back
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.methods.belief.llm_value import llm_gains
from urc2_tasks.methods.belief.policy import Judgement, llm_trial
from urc2_tasks.methods.belief.set_policy import SetJudgement
from urc2_tasks.methods.calibration.pooling import as_binary
from urc2_tasks.methods.routing import Reason, why_doubtful
from urc2_tasks.methods.uncertainty import Uncertainty
from urc2_tasks.stages.curate import acquisition
from urc2_tasks.stages.curate.decisions import by_majority, credited, decisions_on, make_decisions
from urc2_tasks.stages.curate.error_estimates import reliabilities
from urc2_tasks.stages.curate.evidence import RunEvidence, freeze_evidence, judgement_on, rules_of
from urc2_tasks.stages.curate.llm.run_llm import QUESTIONS, TRIAL, Plan, RunLlm, llms_of
from urc2_tasks.stages.curate.llm.selection import trial_within_limits, worth_their_price
from urc2_tasks.stages.curate.llm.verdicts import asked
from urc2_tasks.stages.curate.policies.base import Fall, Policy
from urc2_tasks.stages.curate.policies.exclusions import Exclusions
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.stages.scope import is_undecided, to_judge
from urc2_tasks.task import SKIP
from urc2_tasks.teachers.calibrators import SUBJECTS, chosen_method

log = logging.getLogger(__name__)

WEIGHED = [
    *(Reason.LABEL_SUPPORTED, Reason.AMBIGUOUS, Reason.TEACHERS_DISAGREE),
    *(Reason.TEACHERS_AGAINST_LABEL, Reason.CONFLICTING_LABELS),
]
"""The reasons of the examples whose labels the belief may change."""
MOST_DEV = 10_000


class Belief(Policy):
    name = "belief"
    checks_reviewers = True

    def give_reasons(self, first: Exclusions, teachers: Floats, measured: Uncertainty) -> None:
        run, rows, state = self.run, first.rows, first.queue_state
        others = ~(to_judge(run, rows) & first.out_of_sample)
        first.give(Reason.CARRIED_OVER, others & ((state == "answered") | self._has_unused_votes(rows)))
        # Reviewers who never empty the queue must not starve the new rounds.
        first.afford(Reason.CARRIED_OVER, others & (state == "open"), first.budget // 2)
        first.give(Reason.ALREADY_CURATED, ~is_undecided(run, rows))
        first.give(Reason.EARLIER_ROUND, ~to_judge(run, rows))
        first.give(Reason.IN_SAMPLE, others)
        first.give(Reason.CONFLICTING_LABELS, rows["conflict"])
        first.give_the_rest(self._why_doubtful(rows, teachers))

    def route(self, folder: Path, rows: pd.DataFrame, routing: pd.DataFrame, teachers: Floats) -> None:
        editable = routing["reason"].isin(WEIGHED).to_numpy()
        routing.loc[routing["reason"] == Reason.CARRIED_OVER.value, "lane"] = "human"
        if not editable.any():
            return
        sound = routing["out_of_sample"].to_numpy() & (rows["original_label"] >= 0) & ~rows["leaked"]
        in_rounds = ~rows["trusted"] & rows["round"].isin(rows.loc[editable, "round"].unique())
        judged = np.flatnonzero(sound & in_rounds)
        dev = np.flatnonzero(sound & rows["trusted"] & (rows["split"] == "dev"))
        # Copies of one text would count as several tests of the gate's rule.
        dev = dev[~rows["twin"].iloc[dev].duplicated().to_numpy()]
        dev = dev[:: len(dev) // MOST_DEV + 1]
        known = freeze_evidence(self.run, folder, rows, teachers, judged, dev)
        rules, doubt = rules_of(self.run.settings), np.full(len(rows), np.nan)
        give_back(len(rows))
        doubt[judged] = judgement_on(self.run, known, rules, editable[judged]).doubt
        routing["doubt"] = np.where(editable, doubt, np.nan)

    def plan_trial(self, llm: RunLlm) -> Plan:
        evidence, review = self._before_trials, self._review_before_llms
        if not evidence.has_belief:
            return Plan(why_not="nothing_to_judge")
        if not (len(evidence.dev) or review.budget or review.answers(evidence.rows["example_id"]).any()):
            return Plan(why_not="cannot_count")
        answered = llm.answered_earlier(evidence.routed)
        rounds, is_answered = evidence.rows["round"], evidence.among(answered["example_id"])
        if rounds.isin(rounds[is_answered]).all():
            return Plan(why_not="answered_earlier")
        size, random = self.run.settings.routing.llm_trial, np.random.default_rng([self.run.settings.seed, 1])
        dev = evidence.dev.iloc[llm_trial(evidence.arrays, size)]
        unasked = evidence.editable(review) & ~is_answered
        examples = evidence.rows.iloc[random.permutation(np.flatnonzero(unasked))[:size]]
        return trial_within_limits(llm, dev[~dev["example_id"].isin(answered["example_id"])], examples)

    def plan_questions(self, llm: RunLlm) -> Plan:
        if (trial := llm.plan(TRIAL)).why_not:
            return trial
        evidence, judgement = self._after_trials
        if (gains := self.gains_of(llm.name)) is None:
            return Plan(why_not="dropped")
        examples = evidence.rows.assign(gain=np.where(judgement.editable & ~evidence.strays, gains[0], 0.0))
        return worth_their_price(
            llm, pd.concat([examples, evidence.dev.assign(gain=gains[1])], ignore_index=True)
        )

    def gains_of(self, name: str) -> tuple[Floats, Floats] | None:
        judgement = self._after_trials[1]
        return judgement.gains_of(name) if isinstance(judgement, SetJudgement) else llm_gains(judgement, name)

    def llm_calls(self) -> pd.DataFrame:
        """An answer is evidence, and changes nothing by itself."""
        verdicts, words = self.evidence.verdicts, {"relabelled": "against_label", "confirmed": "for_label"}
        return verdicts.assign(outcome=verdicts["outcome"].replace(words))

    def llm_trials(self) -> analyses.Rows:
        verdicts = asked(self.evidence.verdicts)
        for llm in llms_of(self.run):
            tried = verdicts.loc[verdicts["source"] == llm.name, "trial"]
            fate = llm.plan(QUESTIONS).why_not or "kept"
            yield analyses.row(
                "llm_trial", subject=llm.name, item=fate, x=(~tried).sum(), examples=tried.sum()
            )

    def next_wave(self, review: ReviewState, *, anyone: bool) -> ReviewBatch:
        wave = ReviewBatch.of()
        if review.waves == 0:
            wave = acquisition.carried_over(self.evidence, review, anyone)
            wave += acquisition.llm_audit(self.evidence, review, wave)
        if not self.evidence.has_belief:
            return wave
        judgement = self.evidence.judge(review)
        wave += self.by_value(judgement, review, wave, anyone)
        if anyone or not review.waves:  # Nobody leads a replay.
            return wave
        measured = reliabilities(self.evidence, review, judgement)
        return replace(wave, reliabilities=measured.assign(wave=review.waves))

    def by_value(
        self, judgement: Judgement, review: ReviewState, so_far: ReviewBatch, anyone: bool
    ) -> ReviewBatch:
        return acquisition.by_value(self.evidence, judgement, review, so_far, anyone)

    def decide(self, review: ReviewState) -> tuple[pd.DataFrame, Judgement | None]:
        evidence, made = self.evidence, list(self._on_late_votes(review))
        if judgement := evidence.judge(review) if evidence.has_belief else None:
            edits, belief = judgement.machine_edits, judgement.decisions.belief
            give_back(len(edits))
            made.append(_by_voters(evidence, review, judgement, judgement.editable))
            edited = evidence.rows.loc[edits, "example_id"], judgement.labels[edits], 1.0, belief[edits]
            made.append(decisions_on(*edited, "relabelled", "model", evidence.models(edits)))
        return make_decisions(evidence, review, made), judgement

    def improves(self, fall: Fall, *, calmer: bool, promoted: bool) -> bool:
        method, tolerance = chosen_method(self.run.settings), self.run.settings.loop.nll_tolerance
        return promoted and (calmer or fall(SUBJECTS[method], "dev", method != "mean", "nll") > tolerance)

    @cached_property
    def _before_trials(self) -> RunEvidence:
        return RunEvidence(self.run, stages=())

    @cached_property
    def _after_trials(self) -> tuple[RunEvidence, Judgement]:
        evidence = RunEvidence(self.run, stages=(TRIAL,))
        return evidence, evidence.judge(self._review_before_llms)

    @cached_property
    def _review_before_llms(self) -> ReviewState:
        return ReviewState.of(self.run)

    def _why_doubtful(self, rows: pd.DataFrame, teachers: Floats) -> np.ndarray:
        cuts, given = self.run.settings.routing, rows["original_label"].to_numpy()
        if (task := self.run.dataset.task).is_multi_label:  # By each example's most doubtful cell.
            cells = task.indicators(given)
            worst = np.arange(len(given)), np.nan_to_num(np.abs(teachers.mean(axis=0) - cells)).argmax(axis=1)
            teachers, given = as_binary(teachers[:, *worst, None]), cells[worst].astype(int)
        return why_doubtful(teachers, given, share_cut=cuts.epistemic_share, min_margin=cuts.margin)

    def _has_unused_votes(self, rows: pd.DataFrame) -> Mask:
        """Asked for or not, on an example that some run has weighed."""
        run, rows = self.run, rows.set_index("example_id")
        with run.ledger.read() as connection:
            cast = votes.standing(connection, run.dataset, None)
            cutoffs = runs.vote_cutoffs(connection, run.dataset)
            used_up_to = rows.loc[rests_on_votes(rows), "last_run"].map(cutoffs).astype(float)
            unused = ~(cast["vote_id"].astype(float) <= cast["example_id"].map(used_up_to))
            voted = cast.loc[unused & (cast["answer"] != SKIP), "example_id"].unique().tolist()
            weighed = rows.index.isin(curations.last_weighed(connection, voted).keys())
        return weighed & ~rows["last_reason"].isin([Reason.FINAL_RULING]).to_numpy()

    def _on_late_votes(self, review: ReviewState) -> Iterator[pd.DataFrame]:
        """Today's teachers have trained on these examples, so the run that weighed each weighs its votes."""
        run, rows, dataset = self.run, self.rows, self.run.dataset
        late = rows.loc[rows["reason"] == Reason.CARRIED_OVER, "example_id"]
        late = late[review.answers(late) > 0]
        with run.ledger.read() as connection:
            weighed_in = late.map(curations.last_weighed(connection, late.tolist())).astype(float)
            # Its evidence is of no use if it is gone, was for other classes, or people were asked afresh.
            pruned, again = pruning.pruned(connection, dataset), changes.asked_again(connection, dataset)
            weighed_in = weighed_in.mask(late.map(again["next_run"]).astype(float) > weighed_in)
            records = [
                runs.get(connection, one)
                for one in map(int, weighed_in.dropna().unique())
                if one not in pruned and dataset.at_run(one).class_ids == dataset.class_ids
            ]
        yield by_majority(self.evidence, review, late)
        for record in records:
            earlier = RunEvidence(Run(run.ledger, run.store, dataset, record))
            try:
                yield _by_voters(
                    earlier, review, earlier.judge(review), earlier.among(late[weighed_in == record.id])
                )
            except DamagedError as error:
                log.warning("%s Late votes on run %d's examples count by their majority.", error, record.id)


def _by_voters(evidence: RunEvidence, review: ReviewState, judgement: Judgement, among: Mask) -> pd.DataFrame:
    made, hard = judgement.decisions, evidence.run.settings.review.keep_hard_weight
    rows = among & made.answered
    example_ids = evidence.rows.loc[rows, "example_id"]
    labels = made.labels[rows]
    outcomes = made.outcomes[rows]
    who = credited(evidence.counts(review, example_ids), labels, outcomes)
    weights = np.select(
        [outcomes == "dropped", np.isin(outcomes, ["kept_hard", "unsettled"])], [0, hard], 1.0
    )
    by = who["decided_by"].fillna("belief"), who["decider"].fillna(pd.Series(evidence.models(rows)))
    return decisions_on(example_ids, labels, weights, made.belief[rows], outcomes, *by)
