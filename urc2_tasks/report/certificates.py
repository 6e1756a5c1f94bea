"""A certificate in plain words, as a table, and as a release's manifest states it."""

from collections.abc import Callable, Iterator
from math import ceil, floor, isfinite
from typing import Any

from urc2_tasks.ledger.results.certificates import Bound, Certificate
from urc2_tasks.report.words import clipped, counted

HEADER = ["of", "value", "labels", "sampled", "overturned", "estimate", "interval"]
MOST = 30
"""Rows of the table for each column. The worst are shown."""


def rate(bound: Bound, figure: float) -> float:
    return figure / bound.examples if bound.examples else 0.0


def at_most(bound: Bound) -> str:
    return f"{ceil(1000 * rate(bound, bound.high) - 1e-9) / 1000:.1%}"


def between(bound: Bound) -> str:
    return f"{floor(1000 * rate(bound, bound.low) + 1e-9) / 1000:.1%} to {at_most(bound)}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def statement(certificate: Certificate, quoted: Callable[[str], str] = str) -> Iterator[str]:
    whole = certificate.bounds[0]
    which = f"the {whole.examples:,} labels" + (
        f" of round {quoted(certificate.round)}" if certificate.round else ""
    )
    yield (
        f"At most {at_most(whole)} of {which} would be overturned by your reviewers, "
        f"with {certificate.confidence:.0%} confidence."
    )
    if whole.answered:
        yield (
            f"The estimate is {rate(whole, whole.value):.1%} ({between(whole)}), from "
            f"{counted(whole.answered, 'label')} drawn at random, with "
            f"{counted(certificate.votes, 'vote')}."
        )
        if certificate.reused:
            yield f"On {certificate.reused:,} of them nobody new answered, so earlier votes were counted."
    else:
        yield "No label of the sample was reviewed, so that says nothing."
    if whole.answered and (open_ := whole.sampled - whole.answered):
        yield f"The review left {open_:,} more open, which widens the interval."
    if certificate.target is not None:
        yield verdict(certificate)


def verdict(certificate: Certificate) -> str:
    whole, target = certificate.bounds[0], certificate.target or 0
    if certificate.met:
        return f"That meets the target of {percent(target)}."
    why = (
        "the rate is above it"
        if rate(whole, whole.low) > target
        else "the sample cannot show the rate to be under it"
    )
    held = " The release is kept from `latest`." * certificate.held
    return f"That misses the target of {percent(target)}: {why}.{held}"


def table(certificate: Certificate) -> list[list[str]]:
    """By `HEADER`. A round that has all the labels would only repeat the whole."""
    whole, columns = certificate.bounds[0], dict[str, list[Bound]]()
    for one in certificate.bounds[1:]:
        if one.scope != "round" or one.examples < whole.examples:
            columns.setdefault(one.attribute or one.scope, []).append(one)
    return [
        [
            *(column, clipped(one.source or "(empty)", 60), f"{one.examples:,}", f"{one.sampled:,}"),
            *(f"{one.overturned:,}", f"{rate(one, one.value):.1%}", between(one)),
        ]
        for column, bounds in columns.items()
        for one in sorted(bounds, key=lambda one: -rate(one, one.value))[:MOST]
    ]


def votes_needed(votes: float) -> str:
    return (
        f"about {float(f'{votes:.2g}'):,.0f} votes" if isfinite(votes) else "more votes than there are labels"
    )


def out_of_reach(target: float, votes: float, budget: int) -> str:
    return (
        f"The target of {percent(target)} is out of reach: fixing enough labels and showing it would take "
        f"{votes_needed(votes)}, and {budget:,} are left of review.budget."
    )


def as_facts(certificate: Certificate) -> dict[str, Any]:
    def rates(bound: Bound) -> dict[str, Any]:
        figures = {"error_rate": bound.value, "low": bound.low, "high": bound.high}
        counts = bound.model_dump(include={"examples", "sampled", "answered", "overturned"})
        return counts | {name: rate(bound, figure) for name, figure in figures.items()}

    whole, *groups = certificate.bounds
    return {
        "statement": next(statement(certificate)),
        **rates(whole),
        **certificate.model_dump(
            include={"run_id", "confidence", "votes", "reused", "target", "met", "held"}
        ),
        "groups": [
            {"scope": one.scope, "attribute": one.attribute or one.scope, "source": one.source, **rates(one)}
            for one in groups
        ],
    }


def another_try(votes: float) -> str:
    return f"A new run would need {votes_needed(votes)} to reach the target and show it."
