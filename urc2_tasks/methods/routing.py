"""Why an example is doubtful, and the paper's two lanes (URC² §4.2.1 and table 7).

Ties go to the earlier row.
"""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.uncertainty import Uncertainty, decompose, margin


class Reason(StrEnum):
    """Why an example went where it went."""

    TEACHERS_DISAGREE = "teachers_disagree"
    TEACHERS_AGAINST_LABEL = "teachers_against_label"
    AMBIGUOUS = "ambiguous"
    LABEL_SUPPORTED = "label_supported"
    AUDIT = "audit"
    LLM_AUDIT = "llm_audit"
    SPOT_CHECK = "spot_check"
    CERTIFICATE = "certificate"
    CHECK = "check"
    RECHECK = "recheck"
    IN_SAMPLE = "in_sample"
    CONFLICTING_LABELS = "conflicting_labels"
    CARRIED_OVER = "carried_over"
    LESS_AMBIGUOUS = "less_ambiguous"
    WEAK_DISAGREEMENT = "weak_disagreement"
    OVER_LLM_LIMIT = "over_llm_limit"
    OVER_BUDGET = "over_budget"
    NO_ANSWER = "no_answer"
    ALREADY_CURATED = "already_curated"
    EARLIER_ROUND = "earlier_round"
    TRUSTED_SPLIT = "trusted_split"
    UNLABELLED = "unlabelled"
    UNSCORED = "unscored"
    LEAKED = "leaked"
    FROM_SEEDS = "from_seeds"
    FITS_NO_CLASS = "fits_no_class"
    FIRST_BATCH = "first_batch"
    LEAST_SURE = "least_sure"
    NO_SEED = "no_seed"
    REOPENED = "reopened"
    CONTRADICTED = "contradicted"
    NEW_CLASS = "new_class"
    CLASS_RETIRED = "class_retired"
    VERIFY_DEV = "verify_dev"
    VERIFY_TEST = "verify_test"
    BEING_VERIFIED = "being_verified"
    FINAL_RULING = "final_ruling"
    """A lead's decision, which no vote changes."""


BLIND = (Reason.CERTIFICATE.value, Reason.CHECK.value, Reason.RECHECK.value)
"""The requests whose reviewers must see no label. They are of no use beyond their own wave."""


def lanes(reasons: NDArray[np.object_]) -> NDArray[np.str_]:
    """Under the paper's policy the reason determines the lane."""
    human = np.isin(reasons, [Reason.AMBIGUOUS, Reason.CONFLICTING_LABELS, Reason.CARRIED_OVER])
    return np.where(reasons == Reason.TEACHERS_DISAGREE, "llm", np.where(human, "human", "none"))


def confident_disagreement(teachers: Floats, min_margin: float) -> Mask:
    """True where two teachers pick different classes, each by at least `min_margin`."""
    # 0.6 - 0.4 falls short of 0.2 in binary floating point.
    confident = margin(teachers) >= min_margin - 1e-9
    picks = teachers.argmax(axis=-1)
    highest = np.where(confident, picks, -1).max(axis=0)
    lowest = np.where(confident, picks, teachers.shape[-1]).min(axis=0)
    return np.asarray(highest > lowest)


def top(scores: Floats, among: Mask, count: int) -> Ints:
    candidates = np.flatnonzero(among)
    return candidates[np.argsort(-scores[candidates], kind="stable")[: max(count, 0)]]


def route_paper(
    teachers: Floats,
    uncertainty: Uncertainty,
    eligible: Mask,
    *,
    share_cut: float,
    min_margin: float,
    llm_limit: int,
    budget: int,
) -> NDArray[np.object_]:
    """One reason for every eligible example; the reasons of the others mean nothing."""
    epistemic = uncertainty.share > share_cut
    pool = epistemic & confident_disagreement(teachers, min_margin)
    hardness = uncertainty.total - margin(uncertainty.mean)
    reasons = np.full(len(eligible), Reason.LESS_AMBIGUOUS.value, dtype=object)
    reasons[epistemic] = Reason.WEAK_DISAGREEMENT.value
    reasons[pool] = Reason.OVER_LLM_LIMIT.value
    reasons[top(hardness, eligible & pool, llm_limit)] = Reason.TEACHERS_DISAGREE.value
    reasons[top(uncertainty.aleatoric, eligible & ~epistemic, budget)] = Reason.AMBIGUOUS.value
    return reasons


def why_doubtful(
    teachers: Floats, given: Ints, *, share_cut: float, min_margin: float
) -> NDArray[np.object_]:
    """The paper's two reasons, and a third that looks at the given label."""
    against = teachers.argmax(axis=-1) != given
    reasons = np.full(len(given), Reason.LABEL_SUPPORTED.value, dtype=object)
    some = np.flatnonzero(against.any(axis=0))
    reasons[some], split = Reason.AMBIGUOUS.value, teachers[:, some]
    disagree = (decompose(split).share > share_cut) & confident_disagreement(split, min_margin)
    reasons[some[disagree]] = Reason.TEACHERS_DISAGREE.value
    reasons[against.all(axis=0)] = Reason.TEACHERS_AGAINST_LABEL.value
    return reasons
