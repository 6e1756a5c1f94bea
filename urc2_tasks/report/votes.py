"""What the vote model finds in a file of votes, as sentences and tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from urc2_tasks.errors import SHOWN
from urc2_tasks.formats.vote_file import VoteTable
from urc2_tasks.methods.aggregation.bootstrap import STABLE, VOTES, Advice, advise, bootstrap
from urc2_tasks.methods.aggregation.dawid_skene import Voters, agreement, fit_voters
from urc2_tasks.methods.aggregation.mixture import Mixture, fit_mixture, usual_votes
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.report.words import counted

WHOLE_MATRIX, BUSIEST = 5, 20
HABIT = {
    **dict.fromkeys(["voter", "habit_class", "habit_vote"], "str"),
    **dict.fromkeys(["times", "of", "habit_rate", "others_rate"], "float64"),
}


@dataclass(frozen=True)
class FittedVotes:
    voted: VoteTable

    @cached_property
    def mixture(self) -> Mixture:
        return fit_mixture(self.voted.tally)

    @cached_property
    def voters(self) -> Voters:
        return fit_voters(self.voted.votes, *self.voted.tally.shape)

    @cached_property
    def posterior(self) -> Floats:
        """Weighs each voter where they are named."""
        return self.voters.posterior if self.voted.voters else self.mixture.posterior(self.voted.tally)

    def labels(self) -> pd.DataFrame:
        """An example without a vote for a class gets no label."""
        voted = self.voted
        rows = pd.DataFrame(self.posterior.round(6), columns=[f"p_{name}" for name in voted.classes])
        labels = pd.Series(np.array(voted.classes)[self.posterior.argmax(axis=1)], name="label")
        found = pd.concat([labels, rows], axis=1)[voted.tally.any(axis=1)]
        return pd.concat([pd.Series(voted.ids, name="id"), found], axis=1)

    def reliabilities(self) -> pd.DataFrame:
        """The busiest voter first, each with the habit that cost most votes."""
        fit, cast = self.voters, np.bincount(self.voted.votes.voter)
        rows = pd.DataFrame({"voter": self.voted.voters[: len(cast)], "votes": cast})
        rows = rows.assign(reliability=fit.accuracy, low=fit.low, high=fit.high).round(4)
        clearest = self.habits().drop_duplicates("voter").drop(columns=["times", "of"])
        return (
            rows[cast > 0]
            .merge(clearest.round(4), how="left", on="voter")
            .sort_values(["votes", "voter"], ascending=[False, True])
        )

    def habits(self) -> pd.DataFrame:
        voters, classes = self.voted.voters, self.voted.classes
        rows = [
            (
                voters[one.voter],
                classes[one.truth],
                classes[one.answer],
                one.times,
                one.of,
                one.rate,
                one.others,
            )
            for one in self.voters.habits
        ]
        return pd.DataFrame(rows, columns=list(HABIT)).astype(HABIT)


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[object]]


Report = Iterator[str | Grid]


def describe(fit: FittedVotes) -> Report:
    voted, agreed = fit.voted, agreement(fit.voted.tally)
    by = f" by {len(fit.reliabilities()):,} voters" if voted.voters else ""
    yield from voted.notes
    yield f"{voted.tally.sum():,} votes{by} on {voted.tally.any(axis=1).sum():,} examples."
    if voted.set_aside:
        yield f"Answers that name no class, and are left out: {voted.set_aside:,}."
    if agreed.pairwise is None:
        yield "No example has two votes, so the figures below rest on the priors."
    else:
        alpha = "undefined" if agreed.alpha is None else f"{agreed.alpha:.3f}"
        yield (
            f"On the {agreed.examples:,} with two or more, {agreed.pairwise:.1%} of pairs of votes agree. "
            f"Krippendorff's alpha is {alpha}."
        )
    yield from _mixture(fit)
    yield from _borders(fit)
    if voted.voters:
        yield from _voters(fit)


def describe_bootstrap(fit: FittedVotes, draws: int, target: float) -> Report:
    resamples = bootstrap(fit.voted.tally, fit.mixture, draws)
    if not resamples:
        yield (
            "Advice: get several votes on a hundred examples. Single votes cannot show how many are needed."
        )
        return
    yield f"Bootstrap, {draws:,} draws a row. A border's shift is in votes per hundred."
    yield Grid(
        ["examples", "votes each", "same label as with all votes", "border shift"],
        (
            [
                *(f"{one.examples:,}", one.votes or "all"),
                None if one.same_label is None else f"{one.same_label:.1%}",
                f"{100 * one.shift:.1f}",
            ]
            for one in resamples
        ),
    )
    advice = advise(fit.voted.tally, fit.mixture, resamples, target)
    yield f"Advice: {_needed(advice, f'{100 * target:g}%')}"
    within = f"within {100 * STABLE:g} votes in a hundred"
    if advice.stable_votes:
        yield (
            f"The borders hold to {within} from {counted(advice.stable_votes, 'vote')} an example, "
            f"or from {advice.stable_examples:,} examples with all their votes."
        )
    else:
        yield f"The borders do not hold to {within} with all votes on {resamples[-1].examples:,} examples."


def _needed(advice: Advice, target: str) -> str:
    if advice.votes is None:
        return f"even {VOTES[-1]} votes an example would not get {target} of the labels right."
    votes = counted(advice.votes, "vote")
    if advice.measured:
        return f"with {votes} an example, {target} of the labels are those from all votes."
    return (
        f"an example needs at least {votes} for {target} of the labels to be right. "
        f"It takes a sample with {2 * advice.votes} each to test that."
    )


def _mixture(fit: FittedVotes) -> Report:
    classes, mixture = fit.voted.classes, fit.mixture
    rows = zip(classes, mixture.shares, mixture.confusion, strict=True)
    yield "\nEach latent class's share (π), and how its examples are voted on (Θ)."
    if len(classes) <= WHOLE_MATRIX:
        cells = ([name, *(f"{p:.3f}" for p in (share, *votes))] for name, share, votes in rows)
        yield Grid(["latent class", "π", *classes], cells)
    else:
        slips = (mixture.confusion - np.eye(len(classes))).argmax(axis=1)
        cells = (
            [name, f"{share:.3f}", f"{votes[n]:.3f}", classes[slips[n]], f"{votes[slips[n]]:.3f}"]
            for n, (name, share, votes) in enumerate(rows)
        )
        yield Grid(["latent class", "π", "for itself", "likeliest slip", "for that"], cells)
    if mixture.cut_short:
        yield "The votes do not tell every class apart, so the fit stopped before two classes became one."


def _borders(fit: FittedVotes) -> Report:
    classes, mixture, tally = fit.voted.classes, fit.mixture, fit.voted.tally
    votes = usual_votes(tally)
    borders, flow = mixture.borders(votes), mixture.shares[:, None] * mixture.confusion
    pairs = sorted(combinations(range(len(classes)), 2), key=lambda pair: -flow[pair] - flow[pair[::-1]])
    which = f", for the {SHOWN} pairs that are confused most" if pairs[SHOWN:] else ""
    yield f"Borders: the split of {counted(votes, 'vote')} at which two classes are equally likely{which}."
    yield Grid(
        ["class", "votes", "against", "votes"],
        (
            [classes[a], f"{borders[a, b]:.2f}", classes[b], f"{borders[b, a]:.2f}"]
            if 0 <= borders[a, b] <= votes
            else [classes[a], "no split", classes[b], None]
            for a, b in sorted(pairs[:SHOWN])
        ),
    )
    if len(classes) == 3 and ((centre := mixture.centre(votes)) >= 0).all():
        yield f"All three meet at {', '.join(f'{share:.2f}' for share in centre)}."
    chosen = np.take_along_axis(tally, fit.posterior.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    yield f"Labels that differ from the majority: {(chosen < tally.max(axis=1)).sum():,}.\n"


def _voters(fit: FittedVotes) -> Report:
    rows = fit.reliabilities()
    which = f" These are the {BUSIEST} busiest; --voters FILE writes all." if len(rows) > BUSIEST else ""
    yield f"How often each voter names the true class.{which}"
    yield Grid(
        ["voter", "votes", "reliability", "95% interval"],
        (
            [voter, f"{votes:,}", f"{reliability:.2f}", f"{low:.2f}–{high:.2f}"]
            for voter, votes, reliability, low, high, *_ in rows.head(BUSIEST).itertuples(index=False)
        ),
    )
    habits = fit.habits()
    for voter, truth, answer, times, of, rate, others in habits.head(BUSIEST).itertuples(index=False):
        yield (
            f"{voter} has a habit of voting {answer} where the class is {truth}: about {times:,.0f} times in "
            f"{of:,.0f} ({rate:.0%}), against {others:.0%} for the other voters."
        )
    if len(habits) > BUSIEST:
        yield f"And {counted(len(habits) - BUSIEST, 'more habit')}; --voters FILE has each voter's first."
