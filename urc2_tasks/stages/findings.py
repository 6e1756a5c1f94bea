"""What a run learnt beside its decisions: the evidence for machine edits, and how many labels are wrong."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd
from scipy.special import expit

from urc2_tasks.ledger import findings
from urc2_tasks.ledger.database import Connection
from urc2_tasks.methods.belief import VOTERS, WEIGHTS
from urc2_tasks.methods.estimate import Worlds, interval
from urc2_tasks.methods.gate import Audit
from urc2_tasks.methods.outlook import Outlook
from urc2_tasks.methods.policy import Judgement
from urc2_tasks.methods.voters import fit_voters
from urc2_tasks.stages.docket import LLM, Docket, ballots_on
from urc2_tasks.stages.hearing import Hearing
from urc2_tasks.stages.quality import by_source
from urc2_tasks.stages.workspace import Run

PLAYED_EVERY = 5
"""Playing out more votes costs most, so it is done in one of this many worlds."""


def make_findings(docket: Docket, hearing: Hearing, judgement: Judgement | None) -> dict[str, pd.DataFrame]:
    """By the ledger's tables, without those that would be empty."""
    found = {"gate_trials": pd.DataFrame(_trials(docket, hearing, judgement))}
    if judgement:
        found["held_edits"] = _held(docket, judgement)
        found |= _estimates(docket, judgement)
    measures = [
        *(_weights(docket, hearing, judgement) if judgement else ()),
        *_voters(docket, hearing, judgement),
    ]
    found["reliabilities"] = pd.DataFrame(measures, columns=["measure", "voter", "value"])
    return {name: rows for name, rows in found.items() if len(rows)}


def record_findings(connection: Connection, run: Run) -> None:
    files = run.store.get(key := run.key("decisions")).files
    found = {name: run.store.table(key, name) for name in findings.TABLES if f"{name}.parquet" in files}
    findings.add(connection, run.dataset, run.id, found)


def _trials(docket: Docket, hearing: Hearing, judgement: Judgement | None) -> Iterator[dict[str, object]]:
    trials = {"audit": judgement.by_audit, "dev": judgement.by_dev} if judgement else {}
    drawn = hearing.audited[hearing.audited["kind"] == LLM]
    if len(drawn):
        given = drawn["example_id"].map(docket.routed.set_index("example_id")["original_label"])
        audit = Audit(np.arange(len(drawn)), drawn["label"].to_numpy(int), len(drawn))
        trials["llm_audit"] = audit.trial(ballots_on(drawn, hearing.votes)[0], given.to_numpy(int))
    for kind, trial in trials.items():
        if trial:
            passed = judgement.dev_vouches if judgement and kind == "dev" else trial.passes
            yield {"kind": kind, **asdict(trial), "passed": passed}


def _held(docket: Docket, judgement: Judgement) -> pd.DataFrame:
    held, rulings = judgement.proposals & ~judgement.machine_edits, judgement.rulings
    return docket.rows.loc[held, ["example_id"]].assign(
        label=rulings.favoured[held],
        probability=rulings.belief[held, rulings.favoured[held]],
        soft_label=list(rulings.belief[held]),
        held_for=judgement.held_for[held],
    )


def _estimates(docket: Docket, judgement: Judgement) -> dict[str, pd.DataFrame]:
    rows, editable = docket.rows, judgement.editable
    labels = np.where(editable, judgement.labels, rows["label"])
    kept = np.where(editable, ~judgement.rulings.dropped, rows["weight"] > 0)
    rounds, names = pd.factorize(rows["round"])
    worlds, outlook = Worlds(judgement, docket.run.settings.seed), Outlook(judgement)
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
    found: list[tuple[object, ...]] = [
        (name, measure, int(counted[rounds == n].sum()), *interval(np.array(draws)[:, n]))
        for n, name in enumerate(names)
        for measure, draws, counted in [
            ("wrong_before", before, np.ones_like(kept)),
            ("wrong_after", after, kept),
        ]
    ]
    found.append((None, "saved_by_100_votes", len(rows), *interval(np.array(saved))))
    figures = ["examples", "value", "low", "high"]
    net = "wrong_removed", len(rows), *interval(np.array(removed))
    return {
        "estimates": pd.DataFrame(found, columns=["round", "measure", *figures]),
        "source_estimates": by_source(docket.run, rows, chances, np.array(before)),
        "analyses": pd.DataFrame([net], columns=["analysis", *figures]),
    }


def _weights(docket: Docket, hearing: Hearing, judgement: Judgement) -> list[tuple[object, ...]]:
    measured, names = judgement.reliability, ballots_on(docket.rows, hearing.votes)[1]
    found: list[tuple[object, ...]] = [
        ("voter_accuracy", None, measured.accuracy) if n == VOTERS else (name, None, measured.weights[n])
        for n, name in enumerate(WEIGHTS)
    ]
    found += [("attention", name, expit(odds)) for name, odds in zip(names, measured.attention, strict=True)]
    return found


def _voters(docket: Docket, hearing: Hearing, judgement: Judgement | None) -> Iterator[tuple[object, ...]]:
    """Of those with a vote that can be held against the belief or, where there is none, another vote."""
    rows = docket.rows if judgement else hearing.votes.drop_duplicates("example_id")
    ballots, names = ballots_on(rows, hearing.votes)
    prior = judgement.reliability.before_votes(judgement.case.examples) if judgement else None
    fit = fit_voters(ballots, prior, len(rows), len(docket.run.dataset.task.classes))
    for voter in np.flatnonzero(fit.checked):
        yield "reliability", names[voter], fit.accuracy[voter]
        yield "reliability_low", names[voter], fit.low[voter]
        yield "reliability_high", names[voter], fit.high[voter]
