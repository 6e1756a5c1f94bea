"""What the vote model finds in a run's votes, as rows for the ledger. It is slow, so only reports ask."""

import numpy as np
import pandas as pd

from urc2_tasks.core.job import log_progress
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import datasets, examples, pruning, runs, schedule
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import analyses, curations
from urc2_tasks.ledger.results.analyses import Rows, as_table, row
from urc2_tasks.ledger.review import votes
from urc2_tasks.methods.aggregation.bootstrap import bootstrap
from urc2_tasks.methods.aggregation.dawid_skene import agreement
from urc2_tasks.methods.aggregation.mixture import fit_mixture, usual_votes
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.stages.curate.calibrate import plan_calibration

FITTED, DRAWS = 5000, 20
"""The most examples that the mixture is fitted on, and the draws for each row of its bootstrap."""
PLOTTED = 3
"""With more classes there is no plot of the tallies, and the bootstrap would take minutes."""
FEWEST = 20
"""Examples with several votes. On fewer, or on fewer than there are classes, the fit is its prior."""


def vote_analyses(run: Run) -> Rows:
    tally, classes = _tally(run), run.dataset.task.classes
    for size, count in zip(*np.unique(tally.sum(axis=1), return_counts=True), strict=True):
        yield row("votes_per_example", x=size, examples=count)
    agreed = agreement(tally)
    if agreed.pairwise is not None:
        yield row("vote_agreement", x=agreed.pairwise, value=agreed.alpha, examples=agreed.examples)
    if agreed.examples < max(FEWEST, len(classes)) or run.dataset.task.is_multi_label:
        return
    tally = np.random.default_rng(run.settings.seed).permutation(tally)[:FITTED]
    mixture = fit_mixture(tally, run.settings.seed)
    for latent, share, voted in zip(classes, mixture.shares, mixture.confusion, strict=True):
        yield row("vote_class", subject=latent, x=usual_votes(tally), value=share, examples=len(tally))
        for name, chance in zip(classes, voted, strict=True):
            yield row("vote_confusion", subject=latent, item=name, value=chance)
    if len(classes) <= PLOTTED:
        for counts, size in zip(*np.unique(tally, axis=0, return_counts=True), strict=True):
            yield row("vote_tally", item=" ".join(map(str, counts)), examples=size)
        for one in bootstrap(tally, mixture, DRAWS, run.settings.seed):
            yield row("vote_stability", x=one.votes, value=one.shift, examples=one.examples)


def _tally(run: Run) -> Ints:
    """Reviewers' votes and those that came with the rounds, for each example that has any."""
    with run.ledger.read() as connection:
        cutoff = runs.get(connection, run.id).vote_cutoff
        published = curations.published_at(connection, run.dataset, run.id)
        cast = votes.standing(connection, run.dataset, cutoff, published)
        began = schedule.start_of(connection, run.id)
        came = examples.delivered_votes(connection, run.dataset, began.event_id if began else None)
    both = pd.concat([cast.loc[cast["label"] >= 0, ["example_id", "label"]].assign(votes=1), came]).astype(
        int
    )
    rows, ids = pd.factorize(both["example_id"])
    tally = np.zeros((len(ids), len(run.use_sets().labels)), dtype=np.int64)
    np.add.at(tally, (rows, both["label"].to_numpy()), both["votes"].to_numpy())
    return tally


def record_analyses(connection: Connection, run: Run, key: str) -> None:
    """A run that calibrated under schema 0004 has none there."""
    if "analyses.parquet" in run.store.get(key).files:
        analyses.add(connection, run.id, run.store.table(key, "analyses"), run.store.table(key, "intervals"))


def complete_analyses(run: Run) -> None:
    """Add those that a curation lacks. That takes its artifacts, and votes on the same classes."""
    with run.ledger.read() as connection:
        now, known = datasets.get(connection, run.dataset.name), analyses.kinds(connection, run.id)
        is_pruned = run.id in pruning.pruned(connection, now)
    if run.record.kind != "curate" or is_pruned or now.class_ids != run.dataset.class_ids:
        return
    if "class_size" not in known:
        job = plan_calibration(run)[0].model_copy(update={"output": run.key("analyses")})
        job.execute(run.store, log_progress)
        with run.ledger.write() as connection:
            record_analyses(connection, run, job.output)
    if "votes_per_example" not in known:
        found = as_table(vote_analyses(run))
        with run.ledger.write() as connection:
            analyses.add(connection, run.id, found)
