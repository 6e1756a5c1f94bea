"""Every workflow at every budget."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.quality import policies, rivals
from benchmarks.quality.policies import Outcome
from benchmarks.quality.rounds import Round
from benchmarks.quality.scores import BUDGETS, score, votes_for

GIVEN, TRUTH, BELIEF, PAPER, LLM = "given labels", "truth", "belief", "paper", "LLM for all"
FLAGS, RANKING, ACTIVELAB = "cleanlab flags", "cleanlab ranking", "ActiveLab + CROWDLAB"
CLEANLAB = (FLAGS, RANKING, ACTIVELAB)

Trial = tuple[str, str, int, Outcome]
"""The workflow, its variant, the budget and the result."""


def compare(data: Round, seeds: int) -> pd.DataFrame:
    records = [
        {"workflow": workflow, "variant": variant, "budget": budget, "seed": seed} | score(data, outcome)
        for seed in range(seeds)
        for workflow, variant, budget, outcome in _trials(data.shuffled(seed), seed)
    ]
    return pd.DataFrame(records)


def means(records: pd.DataFrame) -> pd.DataFrame:
    groups = records.drop(columns="seed").groupby(["workflow", "budget", "variant"], sort=False)
    return groups.mean().assign(sd=groups["wrong"].std()).reset_index()


def defaults(records: pd.DataFrame) -> pd.DataFrame:
    return means(records).drop_duplicates(["workflow", "budget"])


def at_their_best(records: pd.DataFrame) -> pd.DataFrame:
    """At each budget, the variant that turns out to leave the fewest errors, which no user could know."""
    table = means(records)
    return table.loc[table.groupby(["workflow", "budget"], sort=False)["wrong"].idxmin()]


def _trials(data: Round, seed: int) -> Iterator[Trial]:
    yield TRUTH, "-", 0, Outcome(data.truth)
    yield GIVEN, "-", 0, Outcome(data.given)
    for name, policy in ((BELIEF, policies.belief), (PAPER, policies.paper)):
        for budget in BUDGETS:
            yield name, "-", budget, policy(data, votes_for(data, budget), seed)
    yield LLM, "-", 0, policies.llm_for_all(data)
    yield from _cleanlab(data)


def _cleanlab(data: Round) -> Iterator[Trial]:
    votes = {budget: votes_for(data, budget) for budget in BUDGETS if budget}
    for source, model in rivals.probabilities(data).items():
        for rule in rivals.FILTERS:
            yield FLAGS, f"{source}, {rule}", 0, rivals.flags(data, model, rule)
        for method in rivals.SCORES:
            for budget, count in votes.items():
                yield RANKING, f"{source}, {method}", budget, rivals.ranking(data, model, count, method)
        for budget, outcomes in zip(votes, rivals.activelab(data, model, list(votes.values())), strict=True):
            for name, outcome in outcomes.items():
                yield ACTIVELAB, f"{source}, {name}", budget, outcome
