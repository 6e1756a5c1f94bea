"""What votes, rulings and rules make of each label, under either policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.core.label_sets import RunSets
from urc2_tasks.core.vote_counts import ANY_LABEL, VoteCounts
from urc2_tasks.ledger import changes, runs
from urc2_tasks.ledger.examples import rests_on_votes
from urc2_tasks.ledger.results.labellings import LABELLER
from urc2_tasks.ledger.review import queue
from urc2_tasks.methods.aggregation.majority import majority
from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.curate.evidence import RunEvidence
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.task import DROP, KEEP_HARD

COLUMNS = ["example_id", "label", "weight", "soft_label", "outcome", "decided_by", "decider"]


def decisions_on(example_ids: Any, label: Any, weight: Any, soft: Floats, *rest: Any) -> pd.DataFrame:
    """The `COLUMNS` in their order, each with a value for every example or one for all."""
    values = [np.asarray(one) if np.ndim(one) else one for one in (example_ids, label, weight, "", *rest)]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True))).assign(soft_label=soft.tolist())


def make_decisions(evidence: RunEvidence, review: ReviewState, own: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """`own` are the policy's. Of several decisions on one example, the last counts."""
    rows, ruled = evidence.routed, review.rulings["example_id"]
    made = [_on_withdrawn_votes(evidence, review), _on_leaks(evidence), _on_reopened(evidence, review)]
    made += [*own, _on_undelivered(evidence, review)]
    overruled = ruled[~ruled.isin(rows.loc[rows["leaked"], "example_id"])]
    made = [*(part[~part["example_id"].isin(overruled)] for part in made), _by_leads(evidence, review)]
    table = pd.concat([part for part in made if len(part)] or made[:1])
    table = table.drop_duplicates("example_id", keep="last").astype({"label": int, "weight": float})
    before = rows[["example_id", "revision_id", "lane", "reason"]].assign(
        previous_label=rows["label"], previous_weight=rows["weight"]
    )
    table = before[~rows["erased"] & rows["example_id"].isin(table["example_id"])].merge(
        table.astype({"example_id": int})
    )
    by_people, asked = rests_on_votes(table), review.asked_for_decision
    asked_for = table["example_id"].map(asked.drop_duplicates("example_id").set_index("example_id")["reason"])
    return table.assign(
        lane=table["lane"].mask(by_people, "human"),
        reason=table["reason"]
        .mask(by_people & asked_for.notna(), asked_for)
        .mask(by_people & table["example_id"].isin(ruled), Reason.FINAL_RULING.value),
    )


def by_majority(
    evidence: RunEvidence, review: ReviewState, example_ids: "pd.Series[int]", against: str = "original_label"
) -> pd.DataFrame:
    """Lane H (URC² §4.2.2). The paper takes one vote; of several, a tie counts as keep-hard."""
    counts = evidence.counts(review, example_ids)
    given = evidence.routed.set_index("example_id").loc[counts.example_ids, against].to_numpy(int)
    answers, cast = majority(counts.tally, tie=counts.keep_hard), counts.by_class.sum(axis=1, keepdims=True)
    is_aside, named = answers >= counts.keep_hard, counts.marks(evidence.run.dataset.task)
    labels = np.where(is_aside, given, answers)
    if evidence.run.dataset.task.is_multi_label:  # Cell by cell, where a tie leaves the cell as it is.
        is_aside &= ~(voted := 2 * cast[:, 0] > counts.tally.sum(axis=1))
        labels[voted] = RunSets(evidence.run).labels((2 * named + evidence.certain(given) > cast)[voted])
    cases = [is_aside & (answers == counts.drop), is_aside, labels == given]
    outcomes = np.select(cases, ["dropped", "kept_hard", "confirmed"], "relabelled")
    hard = evidence.run.settings.review.keep_hard_weight
    who = credited(counts, labels, outcomes).fillna({"decided_by": "rule", "decider": "the votes are tied"})
    soft = (named + evidence.certain(labels) * is_aside[:, None]) / (cast + is_aside[:, None])
    weights = np.select(cases, [0.0, hard, hard], 1.0)
    made = decisions_on(
        counts.example_ids, labels, weights, soft, outcomes, who["decided_by"], who["decider"]
    )
    return made[labels >= 0]


def credited(counts: VoteCounts, labels: Ints, outcomes: np.ndarray) -> pd.DataFrame:
    """The voters whose answer each decision follows. NaN where it follows no commonest answer.

    An edit may lie between the answers, on a scale or among sets. It then follows all who gave a label.
    """
    most, aside = counts.by_class.max(axis=1), counts.tally[:, counts.keep_hard :].sum(axis=1)
    backed = (counts.by_class * np.equal.outer(labels, range(counts.keep_hard))).sum(axis=1) == most
    cases = [
        outcomes == "dropped",
        (outcomes == "kept_hard") & (aside >= most),
        backed,
        outcomes == "relabelled",
    ]
    return counts.credit(np.select(cases, [counts.drop, counts.keep_hard, labels, ANY_LABEL], -1))


def _on_leaks(evidence: RunEvidence) -> pd.DataFrame:
    leaks = evidence.routed[evidence.routed["leaked"] & (evidence.routed["weight"] > 0)]
    why = "dropped", "rule", "same text in dev or test"
    return decisions_on(leaks["example_id"], leaks["label"], 0.0, evidence.certain(leaks["label"]), *why)


def _on_reopened(evidence: RunEvidence, review: ReviewState) -> pd.DataFrame:
    """The commonest answer decides, once all are in. The teachers have learnt the old label."""
    run, rows = evidence.run, evidence.routed
    with run.ledger.read() as connection:
        done = queue.standing_requests(connection, run.dataset).query("state != 'open'")["example_id"]
    ready = rows[(rows["reason"] == Reason.REOPENED) & rows["example_id"].isin(done) & ~rows["leaked"]]
    return _by_votes_alone(evidence, review, ready["example_id"])


def _on_undelivered(evidence: RunEvidence, review: ReviewState) -> pd.DataFrame:
    """A label from seeds is a machine's guess, and does not count against a person's vote."""
    run, rows = evidence.run, evidence.routed
    rows = rows[~rows.get("delivered", pd.Series(True, rows.index)) & (rows["label"] >= 0)]
    waiting = rows["reason"].isin([Reason.REOPENED, Reason.BEING_VERIFIED])
    rows = rows[~(rows["trusted"] | rows["leaked"] | waiting) & (review.answers(rows["example_id"]) > 0)]
    with run.ledger.read() as connection:
        heard_up_to = rows["last_run"].map(runs.vote_cutoffs(connection, run.dataset)).astype(float)
    latest = rows["example_id"].map(review.votes.groupby("example_id")["vote_id"].max()).astype(float)
    is_news = ~rests_on_votes(rows) | (latest > heard_up_to)
    return _by_votes_alone(evidence, review, rows.loc[is_news, "example_id"])


def _by_votes_alone(
    evidence: RunEvidence, review: ReviewState, example_ids: "pd.Series[int]"
) -> pd.DataFrame:
    made = by_majority(evidence, review, example_ids, "label")
    return made.assign(weight=made["weight"].mask(made["outcome"] == "confirmed", 1.0))


def _on_withdrawn_votes(evidence: RunEvidence, review: ReviewState) -> pd.DataFrame:
    """Where every vote behind a decision has since become a skip, the label is the source's again."""
    run, rows = evidence.run, evidence.routed
    with run.ledger.read() as connection:
        reopened = rows["example_id"].map(changes.asked_again(connection, run.dataset)["next_run"])
    # Reopening sets votes aside and leaves their label.
    aside = rows["leaked"] | rows["trusted"] | (rows["label"] < 0)
    aside |= reopened.astype(float) > rows["last_run"].astype(float)
    rows = rows[rests_on_votes(rows) & ~aside]
    rows = rows[review.answers(rows["example_id"]) == 0]
    # One that came with no label goes back to the next labelling.
    delivered, given = rows.get("delivered", pd.Series(True, rows.index)), rows["original_label"]
    why = "withdrawn", np.where(delivered, "source", LABELLER), "no vote left"
    return decisions_on(rows["example_id"], given, delivered.astype(float), evidence.certain(given), *why)


def _by_leads(evidence: RunEvidence, review: ReviewState) -> pd.DataFrame:
    """The rulings that are not yet in force. Keep-hard and drop leave the given label."""
    rows = evidence.routed[evidence.routed["example_id"].isin(review.rulings["example_id"])]
    rows = review.rulings.merge(
        rows[~rows["leaked"] & ~rows["trusted"]], on="example_id", suffixes=("", "_now")
    )
    labels = rows["label"].where(rows["label"] >= 0, rows["original_label"])
    cases = [rows["answer"] == DROP, rows["answer"] == KEEP_HARD, labels == rows["original_label"]]
    weights = np.select(cases[:2], [0.0, evidence.run.settings.review.keep_hard_weight], 1.0)
    why = np.select(cases, ["dropped", "kept_hard", "confirmed"], "relabelled"), "human", rows["voter"]
    made = decisions_on(rows["example_id"], labels, weights, evidence.certain(labels), *why)
    same = (rows["label_now"] == labels) & (rows["weight"] == weights)
    return made[(labels >= 0) & ~(same & rows["last_reason"].isin([Reason.FINAL_RULING]))]


def curated(rows: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """The snapshot as it will be once the decisions are published."""
    changed = ["label", "weight", "soft_label"]
    decided = rows["example_id"].isin(decisions["example_id"])
    edits = rows.loc[decided, ["example_id"]].join(
        decisions.set_index("example_id")[changed], on="example_id"
    )
    if not decided.any():
        return rows
    merged = pd.concat([rows.loc[~decided, changed], edits[changed]]).sort_index()
    return rows.assign(**{name: merged[name] for name in changed})
