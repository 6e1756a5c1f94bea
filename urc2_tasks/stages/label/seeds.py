"""A labelling's first step: which examples are seeds and which are to be labelled, and their embeddings."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.core.job import Job
from urc2_tasks.core.vote_counts import VoteCounts
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import examples
from urc2_tasks.ledger.results import labellings
from urc2_tasks.ledger.results.labellings import LABELLER
from urc2_tasks.ledger.review import votes
from urc2_tasks.methods.aggregation.majority import NO_MAJORITY, majority
from urc2_tasks.methods.few_shot.seeds import at_random, evenly
from urc2_tasks.stages.label.embed import EmbedJob
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.stages.snapshot import current_teacher, load_snapshot, save_snapshot, with_erasures
from urc2_tasks.task import SKIP, fold, text_columns_among
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.score import Scoring, plan_scoring
from urc2_tasks.teachers.spec import Ensemble

log = logging.getLogger(__name__)


def own_votes(run: Run, cast: pd.DataFrame) -> pd.DataFrame:
    """Those that count in this labelling: everyone's, or its person's."""
    cast, person = cast[cast["answer"] != SKIP], run.settings.label.person
    return cast[cast["voter"].map(fold) == fold(person)] if person else cast


class SeedVotes(VoteCounts):
    """The answers that count in a labelling."""

    def __init__(self, run: Run, rows: pd.DataFrame, review: ReviewState) -> None:
        ids = rows.loc[rows["wanted"] | bool(run.settings.label.person), "example_id"]
        cast, ruled = (
            own_votes(run, one[one["example_id"].isin(ids)]) for one in (review.votes, review.rulings)
        )
        super().__init__(cast, len(run.dataset.task.classes), ruled)
        self.places = pd.Index(rows["example_id"]).get_indexer(self.example_ids)
        self.dropped = majority(self.tally, absolute=True) == self.drop
        self.aside = 2 * self.by_class.sum(axis=1) < self.tally.sum(axis=1)
        self.labels = np.where(self.aside, NO_MAJORITY, majority(self.by_class))


def gather(run: Run) -> list[Job]:
    save_snapshot(run)
    run.store.make(run.key("roster"), lambda folder: _save(run, folder))
    rows = load_rows(run)
    log.info("%d examples are to be labelled from %d others.", rows["wanted"].sum(), (~rows["wanted"]).sum())
    texts = rows[["text_hash", *text_columns_among(rows.columns)]].drop_duplicates("text_hash")
    scoring = run.freeze("scores-before", lambda: plan_scoring(run, _teachers(run), texts), Scoring)
    encoders = run.frozen("sources", ResolvedModels).encoders
    embedding = EmbedJob(
        title="Embed the examples",
        output=space_key(run),
        task=run.dataset.task,
        dataset=run.dataset.name,
        rows=run.key("roster"),
        encoders=encoders,
        descriptions=run.settings.llm.descriptions,
        device=run.settings.device,
        draws_map=not run.settings.dry_run,
    )
    return [embedding, *scoring.jobs]


def load_rows(run: Run) -> pd.DataFrame:
    """The snapshot's seeds, and the examples that are `wanted`."""
    rows = with_erasures(run.store.table(run.key("roster")), run.erased())
    return rows.assign(wanted=rows["wanted"] & ~rows["erased"], label=rows["label"].mask(rows["erased"], -1))


def truncated_ids(run: Run) -> list[int]:
    """The examples of which an encoder read only a part."""
    if "truncated.parquet" not in run.store.get(key := space_key(run)).files:
        return []
    return run.store.table(key, "truncated")["example_id"].tolist()


def space_key(run: Run) -> str:
    """It follows the rows' content, which may differ if they are lost and made again."""
    return run.key(f"space/{run.store.get(run.key('roster')).files['rows.parquet'].sha256[:24]}")


def _save(run: Run, folder: Path) -> None:
    rows = load_snapshot(run).drop(columns="soft_label")
    with run.ledger.read() as connection:
        ours = labellings.run_ids(connection, run.dataset)
        came = examples.delivered_votes(connection, run.dataset)["example_id"]
        cast = own_votes(run, votes.standing(connection, run.dataset, None))
        ruled = own_votes(run, votes.rulings(connection, run.dataset, None))
    voted = rows["example_id"].isin([*cast["example_id"], *ruled["example_id"]])
    by_people = examples.rests_on_votes(rows)
    bare = (~rows["delivered"] | (rows["label"] < 0)) & ~rows["trusted"]
    ours_to_change = bare & ((rows["label"] < 0) | (rows["decided_by"] == LABELLER))
    ours_to_change |= bare & by_people & voted & rows["last_run"].isin(ours)
    if run.settings.label.person:
        wanted, seeds = bare, voted & (rows["split"] != "test")
    else:
        wanted = ours_to_change
        if run.settings.routing.scope == "new":
            wanted = wanted & (
                (rows["label"] < 0)
                | voted
                | rows["example_id"].isin(came)
                | rows["outcome"].isin(["withdrawn"])
            )
        known = (rows["delivered"] | by_people) & (rows["weight"] > 0) & ~rows["leaked"] & ~wanted
        labels = rows["label"].to_numpy(np.int64)
        train, dev = ((known & (rows["split"] == split)).to_numpy() for split in ("train", "dev"))
        seeds = pd.Series(evenly(labels, train) | at_random(dev))
    if aside := ((rows["label"] < 0) & rows["trusted"]).sum():
        log.warning("%d unlabelled examples are in dev or test, which never get a machine's label.", aside)
    save_table(folder, rows.assign(wanted=wanted, changeable=ours_to_change)[wanted | seeds])


def _teachers(run: Run) -> Ensemble:
    """Those that can score as they are. A linear one knows nothing that the seeds do not."""
    if run.settings.label.method == "paper":
        return Ensemble(teachers={})
    members = [
        member for member in run.frozen("sources", ResolvedModels).members if member.base.has_prior_knowledge
    ]
    found = {member.name: current_teacher(run, member) for member in members}
    stored = {name: one for name, one in found.items() if not one.training or run.store.find(one.artifact)}
    return Ensemble(teachers={name: one for name, one in stored.items() if one.can_score})
