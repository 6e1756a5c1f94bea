"""A run's estimates of wrong labels, by round and by the user's columns, and the gate's evidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.special import expit

from urc2_tasks.core.user_columns import names_sources
from urc2_tasks.core.workspace import Run
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import findings
from urc2_tasks.memory import give_back
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.belief.error_estimate import Outlook, PosteriorSamples, at_least, wrong_by_group
from urc2_tasks.methods.belief.evidence import TEACHERS
from urc2_tasks.methods.belief.gate import Audit, Group
from urc2_tasks.methods.belief.model import VOTERS, Reliability
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.belief.set_policy import SetJudgement
from urc2_tasks.stages.columns import user_cells
from urc2_tasks.stages.curate.evidence import LLM, RunEvidence, votes_on
from urc2_tasks.stages.review_state import ReviewState

RELIABILITY = ["measure", "voter", "value"]
OF_A_VOTER = ("attention", "reliability", "reliability_low", "reliability_high")
PLAYED_EVERY = 5
"""Playing out more votes costs most, so it is done in one of this many worlds."""


def by_source(run: Run, rows: pd.DataFrame, chances: Floats, totals: Floats) -> pd.DataFrame:
    """`totals` has a column of draws for each round, in the order in which `rows` first name them."""
    cells = user_cells(run, rows)
    found, (rounds, names) = [], pd.factorize(rows["round"])
    for n, name in enumerate(names):
        its = np.flatnonzero(rounds == n)
        for attribute in dict.fromkeys(key for row in its for key in cells[row]):
            values = [as_text(cells[row].get(attribute)) for row in its]
            groups, sources = pd.factorize(pd.Series(values, dtype=object))
            if attribute == "round" or (groups < 0).any():
                continue
            if names_sources(sources, len(its)):
                value, low = wrong_by_group(chances[its], groups, totals[:, n], run.settings.seed).T
                about = {"round": name, "attribute": attribute, "source": sources.str.replace("\0", "\ufffd")}
                sizes = np.bincount(groups)
                found.append(pd.DataFrame(about).assign(examples=sizes, value=value, low=low, high=sizes))
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def make_findings(
    evidence: RunEvidence, review: ReviewState, judgement: Judgement | None
) -> dict[str, pd.DataFrame]:
    """By the ledger's tables, without those that would be empty."""
    found = {"gate_trials": pd.DataFrame(_trials(evidence, review, judgement))}
    if judgement:
        found["held_edits"] = _held(evidence, judgement)
    if isinstance(judgement, SetJudgement):  # Only a certificate counts its wrong labels.
        found["reliabilities"] = reliabilities(evidence, review, judgement)
    elif judgement:
        worlds = PosteriorSamples(judgement, evidence.run.settings.seed)
        found["reliabilities"] = reliabilities(evidence, review, judgement, worlds.reliabilities)
        found |= _estimates(evidence, judgement, worlds)
    return {name: rows for name, rows in found.items() if len(rows)}


def record_findings(connection: Connection, run: Run) -> None:
    files = run.store.get(key := run.key("decisions")).files
    found = {name: run.store.table(key, name) for name in findings.TABLES if f"{name}.parquet" in files}
    findings.add(connection, run.dataset, run.id, found)


def _trials(
    evidence: RunEvidence, review: ReviewState, judgement: Judgement | None
) -> Iterator[dict[str, object]]:
    if judgement:
        run = evidence.run
        for kind, trials in [("audit", judgement.by_audit), ("dev", judgement.by_dev)]:
            counts = kind == "audit" or not judgement.dev_is_refuted
            # Other groups are tested only where the whole fails, and shown where they let edits through.
            whole = trials.get(Group())
            for group, trial in trials.items():
                if trial is whole or (trial.passes and counts):
                    name = kind if trial is whole else f"{kind}: {_edits_of(group, run.dataset.task.labels)}"
                    yield {"kind": name, **asdict(trial), "passed": trial.passes and counts}
    drawn = review.audited[review.audited["kind"] == LLM]
    if len(drawn):
        given = drawn["example_id"].map(evidence.routed.set_index("example_id")["original_label"])
        audit = Audit(np.arange(len(drawn)), drawn["label"].to_numpy(int), len(drawn))
        if found := audit.trial(votes_on(drawn, review.votes)[0], given.to_numpy(int)):
            yield {"kind": "llm_audit", **asdict(found), "passed": found.passes}


def _edits_of(group: Group, classes: Sequence[str]) -> str:
    if group.source is None:
        return f"the surest {group.share:.0%}"
    return f"from {classes[group.source]}" + ("" if group.target is None else f" to {classes[group.target]}")


def _held(evidence: RunEvidence, judgement: Judgement) -> pd.DataFrame:
    held, decisions = judgement.proposals & ~judgement.machine_edits, judgement.decisions
    return evidence.rows.loc[held, ["example_id"]].assign(
        label=decisions.favoured[held],
        probability=1 - decisions.doubt(decisions.favoured)[held],
        soft_label=list(decisions.belief[held]),
        held_for=judgement.held_for[held],
    )


def _estimates(
    evidence: RunEvidence, judgement: Judgement, worlds: PosteriorSamples
) -> dict[str, pd.DataFrame]:
    rows, editable = evidence.rows, judgement.editable
    labels = np.where(editable, judgement.labels, rows["label"])
    kept = np.where(editable, ~judgement.decisions.dropped, rows["weight"] > 0)
    rounds, names = pd.factorize(rows["round"])
    outlook = Outlook(judgement)
    give_back(len(rows))
    before, after, saved, removed = [], [], [], []
    in_use, found_as = rows["weight"].to_numpy() > 0, rows["label"].to_numpy()
    chances = np.zeros(len(rows))
    for number in range(len(worlds)):
        reliability, truth = worlds.draw(number)
        chances += (truth != judgement.given) / len(worlds)
        before.append(np.bincount(rounds, truth != judgement.given))
        after.append(np.bincount(rounds, kept & (truth != labels)))
        removed.append((in_use & (truth != found_as)).sum() - after[-1].sum())
        if number % PLAYED_EVERY == 0:
            saved.append(outlook.saved(reliability, truth, worlds.random))
    # Only a certificate bounds the errors that no model sees.
    found: list[tuple[object, ...]] = [
        (name, measure, size := int(counted[rounds == n].sum()), *at_least(np.array(draws)[:, n]), size)
        for n, name in enumerate(names)
        for measure, draws, counted in [
            ("wrong_before", before, np.ones_like(kept)),
            ("wrong_after", after, kept),
        ]
    ]
    found.append((None, "saved_by_100_votes", len(rows), np.median(saved), np.nan, np.nan))
    figures = ["examples", "value", "low", "high"]
    net = {"examples": len(rows), "value": np.median(removed), "x": np.mean(np.array(removed) > 0)}
    return {
        "estimates": pd.DataFrame(found, columns=["round", "measure", *figures]),
        "source_estimates": by_source(evidence.run, rows, chances, np.array(before)),
        "analyses": pd.DataFrame([{"analysis": "wrong_removed"} | net]),
    }


def reliabilities(
    evidence: RunEvidence, review: ReviewState, judgement: Judgement, drawn: list[Reliability] | None = None
) -> pd.DataFrame:
    """The weights that the decisions rest on, and what they make of each voter who has named a class."""
    voters, heard = (
        evidence.votes(review)[2],
        np.unique((judgement.votes + judgement.checks).naming_classes().voter),
    )
    if isinstance(judgement, SetJudgement):
        return pd.DataFrame(
            _of_cells(judgement, {voter: voters[voter] for voter in heard}), columns=RELIABILITY
        )
    measured, drawn = judgement.reliability, drawn or judgement.fit.resampled(np.random.default_rng(0))
    earned = judgement.evidence.weights
    weights = {
        name: value * earned.get(name, 1) for name, value in measured.weights.items() if name != VOTERS
    }
    found: list[tuple[object, ...]] = [(name, None, value) for name, value in weights.items()]
    found.append(("voter_accuracy", None, measured.accuracy))
    accuracies = judgement.fit.voter_accuracies(drawn, np.random.default_rng(0))
    for voter in heard:
        values = expit(measured.attention[voter]), *accuracies[voter]
        found += [(name, voters[voter], value) for name, value in zip(OF_A_VOTER, values, strict=True)]
    return pd.DataFrame(found, columns=RELIABILITY)


def _of_cells(judgement: SetJudgement, voters: Mapping[int, str]) -> Iterator[tuple[str, str | None, float]]:
    yield TEACHERS, None, judgement.model.weights[1]
    for kind in judgement.model.labellers:
        yield f"{'voter' if kind == VOTERS else kind}_accuracy", None, judgement.accuracies(kind).mean()
    accuracies = judgement.accuracies(VOTERS)
    yield from (("reliability", name, accuracies[voter]) for voter, name in voters.items())
