"""The belief policy when a source fails it, with a very good LLM, and on labels that need no repair."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.quality import policies, rivals
from benchmarks.quality.rounds import CLASSES, NO_VOTE, Round
from benchmarks.quality.scores import BUDGETS, Record, score, votes_for
from urc2_tasks.methods.arrays import Floats, Mask

LLM_ACCURACIES, FEW_VOTES = (1.0, 0.97, 1 / 3), 60


def stress(data: Round, seeds: int) -> pd.DataFrame:
    records = [
        record
        for seed in range(seeds)
        for condition, harmed in _conditions(data.shuffled(seed), np.random.default_rng([seed, 1]))
        for record in _at_each_budget(condition, harmed, seed)
    ]
    return pd.DataFrame(records)


def verified(data: Round, seeds: int) -> pd.DataFrame:
    """`data` has no wrong labels, so every change is a loss."""
    flagged = rivals.flags(data, data.examples.teachers.mean(axis=0))
    records = [
        record for seed in range(seeds) for record in _at_each_budget("belief", data.shuffled(seed), seed)
    ]
    records.append({"condition": "cleanlab flags", "budget": 0, "seed": 0} | score(data, flagged))
    return pd.DataFrame(records)


def good_llms(data: Round, seeds: int) -> pd.DataFrame:
    """LLMs that slip to a random class, with dev and no votes, and with no dev and a few votes."""
    records = []
    for accuracy, has_dev, seed in product(LLM_ACCURACIES, (True, False), range(seeds)):
        its = with_simulated_llm(data.shuffled(seed), accuracy, seed)
        judgement = policies.review(
            its if has_dev else replace(its, dev=its.dev[:0]), FEW_VOTES * (not has_dev), seed
        )
        asked = judgement.known.examples.sources["llm"].any(axis=1).sum()
        about = {"accuracy": accuracy, "dev": has_dev, "seed": seed, "asked": asked}
        records.append(about | score(data, policies.Outcome(judgement.labels, len(judgement.votes))))
    return pd.DataFrame(records)


def with_simulated_llm(data: Round, accuracy: float, seed: int) -> Round:
    random, truth = np.random.default_rng([seed, 4]), np.append(data.truth, data.dev.labels)
    slips = (random.random(len(truth)) >= accuracy) * random.integers(1, len(CLASSES), len(truth))
    return _with_llm(data, np.eye(len(CLASSES))[(truth + slips) % len(CLASSES)])


def _at_each_budget(condition: str, data: Round, seed: int) -> Iterator[Record]:
    for budget in BUDGETS:
        outcome = policies.belief(data, votes_for(data, budget), seed)
        yield {"condition": condition, "budget": budget, "seed": seed} | score(data, outcome)


def _conditions(data: Round, random: np.random.Generator) -> Iterator[tuple[str, Round]]:
    sure, rows = np.eye(len(CLASSES)), len(data) + len(data.dev)
    yield "LLM at random", _with_llm(data, sure[random.integers(len(CLASSES), size=rows)])
    yield "LLM always the same", _with_llm(data, sure[np.full(rows, random.integers(len(CLASSES)))])
    careless = data.voters == random.integers(data.voters.max() + 1)
    yield "one reviewer in four at random", _with_guesses(data, careless, random)
    yield "one vote in four at random", _with_guesses(data, random.random(data.votes.shape) < 0.25, random)
    yield "no dev", replace(data, dev=data.dev[:0])


def _with_llm(data: Round, answers: Floats) -> Round:
    examples, dev = np.split(answers, [len(data)])
    return replace(data, examples=replace(data.examples, llm=examples), dev=replace(data.dev, llm=dev))


def _with_guesses(data: Round, guessed: Mask, random: np.random.Generator) -> Round:
    guesses = random.integers(len(CLASSES), size=data.votes.shape)
    return replace(data, votes=np.where(guessed & (data.votes != NO_VOTE), guesses, data.votes))
