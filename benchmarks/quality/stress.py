"""The belief policy when one of its sources fails it, and on labels that need no repair."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.quality import policies, rivals
from benchmarks.quality.rounds import CLASSES, NO_VOTE, Round
from benchmarks.quality.scores import BUDGETS, Record, score, votes_for
from urc2_tasks.methods.arrays import Floats, Mask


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
