"""The vote model against its paper on ChaosNLI, and against its rivals on RTE and simulated crowds."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation import DawidSkene

from benchmarks.crowds import CROWDS
from benchmarks.quality import rounds
from benchmarks.quality.policies import RULES
from urc2_tasks.formats.vote_file import VoteTable, read_vote_table
from urc2_tasks.methods.aggregation.dawid_skene import fit_voters
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.belief.evidence import build_evidence, with_delivered
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.report.votes import FittedVotes

PAPER_THETA = np.array([[0.73, 0.24, 0.03], [0.14, 0.79, 0.07], [0.03, 0.31, 0.66]])
PAPER_BORDERS = np.array([42.03, 48.46, 70.13, 35.98, 28.15, 35.86])
"""Appendix A: entailment against neutral and contradiction, neutral against contradiction, and the centre."""
OURS, RIVALS = "urc2 votes", ("Dawid–Skene", "CROWDLAB")


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="Holds chaosnli, rte and snli-writer.")],
    draws: Annotated[int, typer.Option(min=2, help="Of three votes from each example's ten.")] = 20,
    crowds: Annotated[int, typer.Option(min=2, help="Draws of each simulated crowd.")] = 6,
) -> None:
    checks = dict([*against_paper(data), *against_rivals(data, draws), *on_crowds(crowds)])
    print(f"\nDelivered votes, on the examples that ChaosNLI relabelled\n{delivered(data).round(3)}\n")
    for check, passed in checks.items():
        print("pass" if passed else "FAIL", check)
    raise typer.Exit(0 if all(checks.values()) else 1)


def against_paper(data: Path) -> Iterator[tuple[str, bool]]:
    fit = FittedVotes(read_vote_table(data / "chaosnli" / "chaosNLI_snli.jsonl"))
    mixture, tally = fit.mixture, fit.voted.tally
    borders = np.append(mixture.borders(100)[np.triu_indices(3, 1)], mixture.centre(100))
    stays = np.mean(fit.posterior.argmax(axis=1)[tally.argmax(axis=1) == 1] == 1)
    print(
        f"ChaosNLI\nπ {mixture.shares.round(3)}\nΘ\n{mixture.confusion.round(3)}\nBorders {borders.round(2)}"
    )
    print(f"Of the examples with a neutral majority, {stays:.1%} stay neutral.")
    off = np.abs(mixture.confusion - PAPER_THETA).max()
    yield f"Θ is within 0.01 of the paper's: {off:.4f}", bool(off <= 0.01)
    off = np.abs(borders - PAPER_BORDERS).max()
    yield f"The borders are within one vote of the paper's: {off:.2f}", bool(off <= 1)


def against_rivals(data: Path, draws: int) -> Iterator[tuple[str, bool]]:
    poll = read_vote_table(data / "rte" / "votes.csv")
    gold = pd.read_csv(data / "rte" / "truth.csv", dtype=str, index_col="id").loc[poll.ids, "label"]
    truth = gold.map(poll.classes.index).to_numpy()
    for title, polls in {"ten": [poll], "three": [_three(poll, seed) for seed in range(draws)]}.items():
        scores = 100 * pd.DataFrame(
            [{name: _accuracy(found, truth) for name, found in _aggregate(one)} for one in polls]
        )
        lead = scores.rsub(scores[OURS], axis=0)
        table = {"right, %": scores.mean(), "sd": scores.std(), "our lead": lead.mean(), "least": lead.min()}
        print(f"\nRTE, {title} votes, draws: {len(polls)}\n{pd.DataFrame(table).round(2)}")
        for rival in RIVALS:
            least = lead.filter(like=rival).mean().min()
            yield (
                f"With {title} votes, at most half a point behind {rival}: {least:+.2f}",
                bool(least >= -0.5),
            )
    fit, votes = FittedVotes(poll).voters, poll.votes
    shown = np.bincount(votes.voter, votes.answer == truth[votes.example]) / np.bincount(votes.voter)
    covered = ((fit.low <= shown) & (shown <= fit.high)).sum()
    print(f"\nThe interval holds the share right by the gold labels for {covered} of {len(shown)} voters.")


def on_crowds(draws: int) -> Iterator[tuple[str, bool]]:
    found = {}
    for name, crowd in CROWDS.items():
        shape = crowd.examples, len(crowd.mix)
        for seed in range(draws):
            truth, votes = crowd.draw(seed)
            scores = {
                OURS: fit_voters(votes, *shape).posterior,
                "Dawid–Skene": _dawid_skene(votes, shape[1]),
                "Majority": votes.tally(*shape).astype(float),
            }
            found[name, seed] = {method: 100 * _accuracy(one, truth) for method, one in scores.items()}
    right = pd.DataFrame(found).T
    leads = right.rsub(right[OURS], axis=0).groupby(level=0, sort=False)
    lead, table = leads.mean(), right.groupby(level=0, sort=False).mean()
    table = table.assign(lead=lead["Dawid–Skene"], se=leads.sem()["Dawid–Skene"])
    print(f"\nSimulated crowds, right in %, draws: {draws}\n{table.round(2).to_string()}")
    for rival, least in {
        "Dawid–Skene on any crowd": lead["Dawid–Skene"].min(),
        "the majority on a one-sided crowd": lead["Majority"].filter(like="in one class").min(),
    }.items():
        yield f"At most half a point behind {rival}: {least:+.2f}", bool(least >= -0.5)


def delivered(data: Path) -> pd.DataFrame:
    """Elsewhere the truth is the majority of these very votes, and so cannot judge them."""
    snli = rounds.snli(data)
    four = (snli.votes[..., None] == np.arange(3)).sum(axis=1)
    five, found = four + np.eye(3, dtype=np.int64)[snli.given], {}
    for labels, given, tally in ("the writer's", snli.given, four), ("majority", five.argmax(axis=1), five):
        case = build_evidence(snli.examples.teachers, given, snli.dev.teachers, snli.dev.labels, 0)
        for votes in 0 * tally, tally:
            joined = with_delivered(case, votes, np.zeros((len(snli.dev), 3), dtype=np.int64), 0)
            rulings = Judgement(joined, RULES, np.ones(len(snli), dtype=bool)).decisions
            found[labels, votes.max()] = {
                "examples": snli.contested.sum(),
                "wrong as given": (given != snli.truth)[snli.contested].sum(),
                "wrong by belief": (rulings.favoured != snli.truth)[snli.contested].sum(),
                "NLL": -np.log(rulings.belief[snli.contested, snli.truth[snli.contested]]).mean(),
            }
    return pd.DataFrame(found).T.rename_axis(["labels", "votes"])


def _three(poll: VoteTable, seed: int) -> VoteTable:
    votes = poll.votes
    shuffled = pd.Series(votes.example).sample(frac=1, random_state=seed)
    kept = shuffled.groupby(shuffled).head(3).index.to_numpy()
    ballots = Votes(votes.example[kept], votes.voter[kept], votes.answer[kept])
    return replace(poll, votes=ballots, tally=ballots.tally(*poll.tally.shape))


def _accuracy(scores: Floats, truth: Ints) -> float:
    """A tie counts as a fair draw."""
    best = scores == scores.max(axis=1, keepdims=True)
    return float(np.mean(best[np.arange(len(truth)), truth] / best.sum(axis=1)))


def _rows(votes: Votes) -> pd.DataFrame:
    return pd.DataFrame({"task": votes.example, "worker": votes.voter, "label": votes.answer})


def _dawid_skene(votes: Votes, classes: int) -> Floats:
    found = DawidSkene().fit_predict_proba(_rows(votes))
    return np.asarray(found.sort_index().reindex(columns=range(classes), fill_value=0))


def _aggregate(poll: VoteTable) -> Iterator[tuple[str, Floats]]:
    """RTE comes without texts, so CROWDLAB gets two stand-ins for a classifier's probabilities."""
    votes, shares = poll.votes, poll.tally / poll.tally.sum(axis=1, keepdims=True)
    dawid_skene = _dawid_skene(votes, len(poll.classes))
    yield OURS, FittedVotes(poll).posterior
    yield "urc2 votes, names withheld", FittedVotes(replace(poll, voters=[])).posterior
    yield "Majority", shares
    yield "Dawid–Skene", dawid_skene
    wide = _rows(votes).pivot(index="task", columns="worker", values="label")
    for name, model in {"vote shares": shares, "Dawid and Skene's posterior": dawid_skene}.items():
        found = get_label_quality_multiannotator(
            wide, model, return_detailed_quality=False, return_annotator_stats=False, verbose=False
        )
        labels = np.asarray(found["label_quality"]["consensus_label"], dtype=int)
        yield f"CROWDLAB on {name}", np.eye(len(poll.classes))[labels]


if __name__ == "__main__":
    typer.run(main)
