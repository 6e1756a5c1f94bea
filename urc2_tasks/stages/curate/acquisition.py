"""Choosing the examples of a curation's next wave of review."""

import logging

import numpy as np

from urc2_tasks.methods.belief.acquisition import next_wave
from urc2_tasks.methods.belief.gate import draw_audit
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.curate.evidence import GATE, LLM, RunEvidence
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState

log = logging.getLogger(__name__)

FIRST = 10.0
"""The priority of an audit, above any vote's value. A sample that is answered by value is not random."""


def carried_over(evidence: RunEvidence, review: ReviewState, anyone: bool) -> ReviewBatch:
    carried = evidence.routed.loc[evidence.routed["reason"] == Reason.CARRIED_OVER, "example_id"]
    rows = review.unanswered[review.unanswered["example_id"].isin(carried)]
    rows = rows if anyone else rows[~rows["example_id"].isin(review.exhausted())]
    return ReviewBatch.of(rows.assign(reason=Reason.CARRIED_OVER.value))


def llm_audit(evidence: RunEvidence, review: ReviewState, so_far: ReviewBatch) -> ReviewBatch:
    """A random sample of the labels that the LLM would change (URC² appendix C.2)."""
    settings, verdicts, routed = evidence.run.settings, evidence.verdicts, evidence.routed
    lane = routed.loc[(routed["lane"] == "llm") & ~routed["erased"], "example_id"]
    edits = verdicts[(verdicts["label"] >= 0) & (verdicts["label"] != verdicts["previous_label"])]
    edits = edits.drop_duplicates("example_id")
    edits = edits[edits["example_id"].isin(lane) & (review.answers(edits["example_id"]) == 0)]
    size = min(settings.review.llm_audit, review.budget_after(so_far), len(edits))
    if size <= 0:
        return ReviewBatch.of()
    random = np.random.default_rng([settings.seed, 0])
    audit = draw_audit(np.arange(len(edits)), edits["label"].to_numpy(), size, random)
    sample = edits.iloc[audit.sample]
    requests = sample[["example_id"]].assign(
        reason=Reason.LLM_AUDIT.value,
        votes_wanted=1,
        sampling_chance=audit.chance,
        belief=sample["probabilities"],
        priority=FIRST,
    )
    return ReviewBatch.of(requests, sample.assign(kind=LLM, sampled=True))


def by_value(
    evidence: RunEvidence,
    judgement: Judgement,
    review: ReviewState,
    so_far: ReviewBatch,
    anyone: bool,
    waves: int | None = None,
) -> ReviewBatch:
    """The votes that the belief expects to save most wrong labels, with the gate's audit and spot checks."""
    rows = evidence.rows
    barred = evidence.among(review.unheard()) | evidence.among(so_far.requests["example_id"])
    if not anyone:
        exhausted, made = evidence.among(review.exhausted()), judgement.decisions
        if unsure := (exhausted & made.split & (made.room > 0)).sum():
            log.info(
                "Only a new reviewer can give the opinion that is missing on %d of the examples.", unsure
            )
        barred |= exhausted
    urgent, budget = (rows["reason"] == Reason.CONFLICTING_LABELS).to_numpy(), review.budget_after(so_far)
    wave = next_wave(judgement, review.waves + 1, budget, barred, urgent, evidence.run.settings.seed, waves)
    asked, is_spot = rows.iloc[wave.examples], np.isin(wave.examples, wave.spot_checks)
    requests = asked[["example_id"]].assign(
        reason=np.where(is_spot, Reason.SPOT_CHECK.value, asked["reason"]),
        votes_wanted=review.answers(asked["example_id"]) + 1,
        sampling_chance=np.where(is_spot, wave.spot_chance, 1.0),
        belief=list(judgement.before_votes(wave.examples)),
        posterior=judgement.decisions.belief[wave.examples].tolist(),
        priority=wave.value,
    )
    if (audit := wave.audit) is None:
        return ReviewBatch.of(requests)
    sampled = rows.index[audit.sample]
    requests.loc[sampled, ["reason", "sampling_chance"]] = Reason.AUDIT.value, audit.chance
    requests.loc[sampled, "priority"] = FIRST - np.arange(audit.size) / audit.size
    drawn = rows.iloc[audit.examples][["example_id"]].assign(kind=GATE, label=audit.proposed)
    return ReviewBatch.of(requests, drawn.assign(sampled=np.arange(len(drawn)) < audit.size))
