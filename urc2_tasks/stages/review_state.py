"""What a run's review has come to so far. A dry run carries it on in memory."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from urc2_tasks.config import ReviewSettings
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger import runs
from urc2_tasks.ledger.results import findings
from urc2_tasks.ledger.review import queue, votes
from urc2_tasks.task import SKIP, fold

REQUEST = ["example_id", "reason", "votes_wanted", "sampling_chance", "belief", "posterior", "priority"]
USUAL = {"sampling_chance": 1.0, "posterior": None}
AUDITED = ["kind", "example_id", "label", "sampled"]


@dataclass(frozen=True)
class ReviewBatch:
    """One wave of requests, and the audits that it draws."""

    requests: pd.DataFrame
    audited: pd.DataFrame
    reliabilities: pd.DataFrame | None = None
    """What the votes before it have shown of the voters."""
    draws: pd.DataFrame | None = None
    """The labels that it adds to a certificate's sample."""

    @classmethod
    def of(cls, requests: pd.DataFrame | None = None, audited: pd.DataFrame | None = None) -> Self:
        requests, audited = (pd.DataFrame() if one is None else one for one in (requests, audited))
        requests = requests.assign(**{name: value for name, value in USUAL.items() if name not in requests})
        return cls(requests.reindex(columns=REQUEST), audited.reindex(columns=AUDITED))

    def __add__(self, more: Self) -> Self:
        requests, audited = _joined(self.requests, more.requests), _joined(self.audited, more.audited)
        return replace(self, requests=requests, audited=audited)


@dataclass(frozen=True)
class ReviewState:
    run_id: int
    chain_id: int
    votes: pd.DataFrame
    """All that stand in the dataset, up to the cut-off once there is one."""
    asked: pd.DataFrame
    """The chain's requests."""
    unanswered: pd.DataFrame
    """The dataset's open requests."""
    audited: pd.DataFrame
    audited_earlier: pd.DataFrame
    budget: int
    rulings: pd.DataFrame
    checked: list[int]
    """The trusted examples that have been mixed into the dataset's reviews."""
    by_file: bool
    """Whether most of the chain's votes have come by import."""

    @classmethod
    def of(cls, run: Run, last_vote: int | None = None) -> Self:
        chain_id = run.record.chain_id
        with run.ledger.read() as connection:
            cutoff = runs.get(connection, run.id).vote_cutoff if last_vote is None else last_vote
            cast = votes.standing(connection, run.dataset, cutoff)
            sources = cast.loc[cast["charged_chain_id"] == chain_id, "source"]
            state = cls(
                *(run.id, chain_id, cast),
                queue.asked_in_chain(connection, chain_id),
                queue.open_requests(connection, run.dataset),
                findings.audited(connection, run.id),
                findings.earlier_samples(connection, run.dataset, run.id),
                queue.budget_left(connection, chain_id),
                votes.rulings(connection, run.dataset, cutoff),
                queue.checked(connection, run.dataset),
                by_file=bool(2 * (sources == votes.IMPORT).sum() > len(sources)),
            )
        run.use_sets()
        return state

    @property
    def requests(self) -> pd.DataFrame:
        return self.asked[self.asked["run_id"] == self.run_id]

    @property
    def asked_for_decision(self) -> pd.DataFrame:
        return self.requests[~self.requests["reason"].isin(queue.NO_DECISION)]

    @property
    def waves(self) -> int:
        return int(max(self.requests["wave"], default=0))

    def most_waves(self, at_the_desk: int, settings: ReviewSettings) -> int:
        """A wave by file is a trip, so a chain's runs share a few. Each try at a target has its own."""
        if not self.by_file:
            return at_the_desk
        earlier = self.asked.loc[self.asked["run_id"] != self.run_id, ["run_id", "wave"]].drop_duplicates()
        return min(at_the_desk, max(settings.file_waves - len(earlier) * (not settings.target_error), 0))

    def before_asking(self) -> Self:
        """As if the run had opened no wave yet."""
        return replace(self, asked=self.asked[self.asked["run_id"] != self.run_id], audited=self.audited[:0])

    def answers(self, example_ids: "pd.Series[int]") -> "pd.Series[int]":
        """How many each example has. A skip is none."""
        counts = self.votes.loc[self.votes["answer"] != SKIP, "example_id"].value_counts()
        return example_ids.map(counts).fillna(0).astype(int)

    def budget_after(self, wave: ReviewBatch) -> int:
        wanting = self.answers(wave.requests["example_id"]) < wave.requests["votes_wanted"]
        return self.budget - int(wanting.sum())

    def unheard(self) -> "pd.Series[int]":
        """The examples on which a request of this chain got a skip or nothing."""
        return self.asked.loc[
            self.answers(self.asked["example_id"]) < self.asked["votes_wanted"], "example_id"
        ]

    def exhausted(self) -> pd.Index:
        """The examples on which everyone who took part in the latest review, this or the last, has voted."""
        chains = self.votes["charged_chain_id"].astype(float).fillna(0)
        present = self.votes.loc[chains == chains.max(), "voter"].unique()
        counts = self.votes.loc[self.votes["voter"].isin(present), "example_id"].value_counts()
        return counts.index[counts == len(present)]

    def after(self, wave: ReviewBatch, recorded: pd.DataFrame) -> Self:
        """As if the wave had been asked, and answered from recorded votes."""
        requests = wave.requests.assign(run_id=self.run_id, wave=self.waves + 1)
        wanting = requests.loc[self.answers(requests["example_id"]) < requests["votes_wanted"], "example_id"]
        heard = set(zip(self.votes["example_id"], map(fold, self.votes["voter"]), strict=True))
        cast = next_votes(recorded[recorded["example_id"].isin(wanting)], heard)
        return replace(
            self,
            votes=_joined(
                self.votes, cast.assign(vote_id=0, source="replay", charged_chain_id=self.chain_id)
            ),
            asked=_joined(self.asked, requests),
            audited=_joined(self.audited, wave.audited),
            budget=self.budget - len(cast),
            checked=[*self.checked, *requests.loc[requests["reason"].isin(queue.CHECKS), "example_id"]],
        )


def next_votes(recorded: pd.DataFrame, heard: set[tuple[int, str]]) -> pd.DataFrame:
    """Each example's first recorded vote by someone who has not been heard on it."""
    pairs = zip(recorded["example_id"], map(fold, recorded["voter"]), strict=True)
    return recorded.loc[[pair not in heard for pair in pairs]].drop_duplicates("example_id")


def _joined(rows: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    if more.empty:
        return rows
    return pd.concat([rows, more[rows.columns]], ignore_index=True) if len(rows) else more[rows.columns]
