"""The ledger's names in plain words."""

from collections.abc import Iterator, Mapping
from math import ceil, floor
from typing import Any, NamedTuple

from urc2_tasks.config.llm import MAIN_LLM

METRICS = {
    "accuracy": "accuracy",
    "ent_ece": "Ent-ECE",
    "maxp_ece": "MaxP-ECE",
    "nll": "NLL",
    "brier": "Brier",
}
PAGES = [
    ("dataset", "/overview", "Dataset"),
    ("desk", "", "Desk"),
    ("lead", "/lead", "Votes"),
    ("explore", "/explore", "Examples"),
    ("issues", "/issues", "Issues"),
    ("reports", "/reports", "Reports"),
    ("sql", "/sql", "SQL"),
    ("team", "/team", "Team"),
    ("settings", "/configure", "Settings"),
]
"""A lead's pages of a dataset: each one's template, address and title."""
DECIDERS = {
    "source": "the source",
    "human": "people",
    "replay": "recorded votes",
    "model": "models",
    "belief": "models, against the votes",
    "llm": "the LLM",
    "operator": "models, accepted by a person",
    "rule": "a rule",
    "labeller": "a labeller, from seeds",
}
REASONS = {
    "label_supported": "the teachers support its label",
    "ambiguous": "the teachers find it ambiguous",
    "teachers_disagree": "the teachers disagree",
    "teachers_against_label": "no teacher picks its label",
    "conflicting_labels": "the same text has another label",
    "leaked": "the same text is in dev or test",
    "unscored": "a teacher has no score for it",
    "unlabelled": "it has no label",
    "trusted_split": "it is in a trusted split",
    "already_curated": "it was decided before",
    "earlier_round": "an earlier run has seen its round",
    "in_sample": "a teacher has trained on it",
    "carried_over": "an earlier request or vote carried over",
    "over_budget": "the budget had run out",
    "less_ambiguous": "others are more ambiguous",
    "weak_disagreement": "the teachers disagree, but are not sure",
    "over_llm_limit": "the LLM had reached its limit of examples",
    "no_answer": "its request got no answer",
    "audit": "it was drawn at random, to test the models' edits",
    "llm_audit": "it was drawn at random, to test the LLM's edits",
    "spot_check": "it was drawn at random",
    "certificate": "it was drawn at random for a certificate",
    "check": "its label is trusted, so it checks the reviewer",
    "recheck": "it is trusted, and another reviewer got it wrong",
    "from_seeds": "it came with no label",
    "fits_no_class": "it seems to fit no class",
    "first_batch": "it is typical of many others, and there was no seed",
    "least_sure": "the labeller was unsure of it",
    "reopened": "someone has reopened it",
    "contradicted": "a new delivery contradicts what people decided",
    "new_class": "it may belong to a new class",
    "class_retired": "its class was retired",
    "verify_dev": "it was drawn at random for a verified dev set",
    "verify_test": "it was drawn at random for a verified test set",
    "being_verified": "it is in a sample that people are verifying",
    "no_seed": "it may belong to a class with no seed",
}
AUDITED = "edits drawn at random, voters backed {for_edit:,} and kept {for_label:,} labels"
TRIALS = {
    "audit": "Of {examples:,} proposed " + AUDITED,
    "llm_audit": "Of {examples:,} LLM " + AUDITED,
    "dev": "The rule behind {for_edit:,} edits overrules {for_label:,} of {examples:,} dev labels",
}
HELD_FOR = {
    "no_evidence": "nothing showed that such edits help",
    "not_audited": "the random sample that backed the other edits was not drawn from these",
    "audit_failed": "votes on a random sample did not back such edits",
    "class_collapse": "such edits would have taken too much of a class",
}
CALIBRATORS = {
    "mean": "the uncalibrated mean",
    "temperature": "the temperature",
    "histogram": "histogram binning",
    "pool": "the learned pool",
}
STOPS = {
    "plateau": "calibration and disagreement no longer improve",
    "max_iterations": "it reached loop.max_iterations",
    "review_timed_out": "the review timed out",
    "review_closed": "a lead closed the review",
    "target_met": "the target is met",
    "target_missed": "the target was missed, and no votes or tries are left for it",
}
NOT_CERTIFIED = "These labels have no certificate, so nothing bounds the errors that the models cannot see."


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    words: int = 1
    """So many columns at the left are not numbers."""
    left_out: int = 0


def spaced(name: str) -> str:
    return name.replace("_", " ")


def because(reason: str) -> str:
    return REASONS.get(reason, spaced(reason))


def counted(number: float, thing: str) -> str:
    return f"{number:,.0f} {thing}{'s' * (round(number) != 1)}"


def wrong(estimate: Any) -> str:
    """Of a row of `error_estimates`. With no certificate, only its low end can be relied on."""
    if estimate.certified:
        return f"about {round(estimate.value):,} ({floor(estimate.low):,} to {ceil(estimate.high):,})"
    return f"at least {floor(estimate.low):,}" if estimate.low >= 1 else "an unknown number"


def wrong_in_rounds(estimates: Any) -> Iterator[str]:
    """Of a run's rows of `error_estimates`: a line for each round that it judged, the worst first."""
    after = {one.round: one for one in estimates[estimates["measure"] == "wrong_after"].itertuples()}
    for was in (
        estimates[estimates["measure"] == "wrong_before"].sort_values("low", ascending=False).itertuples()
    ):
        if was.low >= 1:
            came, left = wrong(was), wrong(after[was.round])
            yield f"Round {was.round} came with {came} wrong labels in {was.examples:,}, and has {left} left."


def duration(seconds: float) -> str:
    for unit, size in [("day", 86_400), ("hour", 3600), ("minute", 60)]:
        if seconds >= 2 * size:
            return counted(seconds / size, unit)
    return counted(max(seconds, 1), "second")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def decided(outcome: str, decided_by: str, decider: str) -> str:
    """A decision and who made it. `upheld` is an outweighed vote, in a record that names the voters."""
    if outcome == "upheld":
        return f"kept by the models, which outweighed the votes ({decider})"
    if decided_by == "belief":
        how = "decided" if outcome == "outweighed" else spaced(outcome)
        return f"{how} by the models ({decider}), which outweighed the votes"
    return f"{spaced(outcome)} by {DECIDERS[decided_by]} ({decider})"


def trial(row: Mapping[Any, Any]) -> str:
    """Of a row of `gate_evidence`."""
    verdict = "evidence" if row["passed"] else "no evidence"
    kind, _, group = row["kind"].partition(": ")
    whose, which = "the LLM's" if kind == "llm_audit" else "such", f" ({group})" * bool(group)
    return f"{TRIALS[kind].format(**row)}{which}: {verdict} that {whose} edits help."


LLM_TRIALS = {
    "kept": "was tried on {tried} and kept. After that it was worth asking about {asked:,}",
    "dropped": "was dropped: its trial on {tried} showed it to be of no use",
    "cannot_count": "was not tried: with no trusted dev set and no votes, its answers could not count",
    "answered_earlier": "was not asked again: its answers from earlier in the chain still count",
    "nothing_to_judge": "was not tried: no label was open to change",
    "no_trial": "was not tried: routing.llm_trial is 0, or half of its limits allow no example",
    "no_examples_allowed": "was not tried: its max_examples is 0",
}


def llm_trial(source: str, fate: str, tried: int, asked: int) -> str:
    what = LLM_TRIALS[fate].format(tried=counted(tried, "example"), asked=asked)
    return f"The LLM {what}." if source == MAIN_LLM else f"The LLM {source} {what}."


def llm_name(call: Any) -> str:
    """Of a row of `llm_calls`."""
    return str(call.model if call.source == MAIN_LLM else call.source)
