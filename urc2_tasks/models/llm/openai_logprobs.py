"""Class probabilities from the alternatives that a server lists for each token of its reply."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from urc2_tasks.methods.self_consistency import NO_CLASS, smoothed
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.models.llm.reasoning import CLOSING
from urc2_tasks.models.llm.set_prompts import SetTemplate

UNKNOWN = -9999
"""What the API gives for a token whose log-probability it does not tell."""
END = re.compile(rb"|<[^<>\s]+>")
"""Servers show the token that ends a reply as nothing, or as a tag."""


@dataclass(frozen=True)
class Step:
    """One token of a reply. Tokens are bytes, as one may end inside a character."""

    token: bytes
    listed: list[tuple[bytes, float]]
    """The likeliest tokens at this place, with their log-probabilities."""

    @property
    def chances(self) -> list[tuple[bytes, float]]:
        return [(token, math.exp(min(value, 0.0))) for token, value in self.listed if value > UNKNOWN]

    @property
    def is_informative(self) -> bool:
        """A lone token at probability 1 says only that the server has hidden the others."""
        chances = [token for token, chance in self.chances if chance > 0]
        return len(chances) > 1 and self.token in chances


def after_reasoning(answer: str, steps: Sequence[Step]) -> list[Step]:
    """The steps that spell the answer, or none. Most servers list those of the reasoning before them."""
    spoken = len(steps)
    while (
        spoken
        and END.fullmatch(last := steps[spoken - 1].token)
        and not CLOSING.search(last.decode("latin-1"))
    ):
        spoken -= 1
    written, wanted = b"".join(step.token for step in steps[:spoken]).rstrip(), answer.strip().encode()
    if not wanted or not written.endswith(wanted):
        return []
    skipped, rest = len(written) - len(wanted), list(steps)
    while skipped >= len(rest[0].token):
        skipped -= len(rest.pop(0).token)
    # One token may both end the reasoning and begin the answer.
    first, shared = rest[0], rest[0].token[:skipped]
    listed = [(token.removeprefix(shared), value) for token, value in first.listed]
    return [Step(first.token[skipped:], listed), *rest[1:]]


def read_shares(
    text: str, steps: Sequence[Step], template: PromptTemplate, *, cut_short: bool
) -> dict[str, float] | None:
    """None if the reply names no class, or the server hides the alternatives where the class is decided.

    Only the reply's own path is visible. An alternative that starts several classes is split evenly.
    """
    if isinstance(template, SetTemplate):
        return _read_set(template.listed(text, cut_short=cut_short), steps, template)
    named = template.parse(text, cut_short=cut_short)
    if named == NO_CLASS:
        return None
    everyone = frozenset(range(len(template.replies)))
    shares, reach, alive, written = np.zeros(len(everyone)), 1.0, everyone, b""
    for step in steps:
        left = _classes(template, written, step.token)
        if left is not None and left != alive:
            if named not in left or not step.is_informative:
                return None
            taken, others = _fork(step, written, alive, template)
            shares, reach, alive = shares + reach * others, reach * taken, left
        written += step.token
        if len(alive) == 1:
            break
    if alive == everyone:
        return None
    # A name may end where another goes on. With no figures for that, the ending counts as one sample.
    rivals = sorted(alive)
    shares[rivals] += reach * smoothed(np.equal(rivals, named).astype(float))
    return dict(zip(template.replies, shares.tolist(), strict=True))


def _classes(template: PromptTemplate, written: bytes, token: bytes) -> frozenset[int] | None:
    return template.begun(_continued(written, token))


def _continued(written: bytes, token: bytes) -> str:
    return (written + (b"\n" if END.fullmatch(token) else token)).decode(errors="surrogateescape")


def _fork(
    step: Step, written: bytes, alive: frozenset[int], template: PromptTemplate
) -> tuple[float, np.ndarray]:
    """The share of the token that was taken, and the share that the others give to each class."""
    chances, others = step.chances, np.zeros(len(template.replies))
    taken, unlisted = 0.0, set(alive)
    for token, chance in chances:
        classes = sorted(alive & (_classes(template, written, token) or frozenset()))
        unlisted -= set(classes)
        if token == step.token:
            taken += chance
        elif classes:
            others[classes] += chance / len(classes)
    if unlisted:
        values = [chance for _, chance in chances]
        others[sorted(unlisted)] = min(*values, max(0.0, 1 - sum(values))) / len(unlisted)
    total = taken + math.fsum(others)
    return taken / total, others / total


def _read_set(
    listed: list[int] | None, steps: Sequence[Step], template: SetTemplate
) -> dict[str, float] | None:
    """Each class's own chance, by its word.

    The list is asked for in order, so a class's chance is its share of what is left once those before it
    have been passed over. That is exact if the classes are independent and the model keeps to the order.
    """
    if listed is None or not steps:
        return None
    order, chances = [*template.order, template.end], np.zeros(template.end + 1)
    for place, named in enumerate([*listed, template.end]):
        if named in listed[:place]:
            continue
        if (shares := _read_place(steps, template, listed[:place], named)) is None:
            return None
        passed, ordered = order.index(named) + 1, shares[order]
        ordered[:passed] /= np.cumsum(ordered[::-1])[::-1][:passed]
        chances[order] = np.maximum(chances[order], ordered)
    return dict(zip(template.words, chances[:-1].tolist(), strict=True))


def _read_place(
    steps: Sequence[Step], template: SetTemplate, before: list[int], named: int
) -> np.ndarray | None:
    """The shares of the classes, and of the list's end, at the place that follows those `before`."""
    place, alive = len(before), frozenset(range(template.end + 1)).difference(before)
    shares, reach, written = np.zeros(template.end + 1), 1.0, b""
    for step in steps:
        if len(alive) == 1:
            break
        left = template.possible(_continued(written, step.token), place)
        if left is not None and not alive <= left and (named not in left or not step.is_informative):
            return None
        taken, others = 0.0, np.zeros(len(shares))
        for token, chance in step.chances if step.is_informative else [(step.token, 1.0)]:
            its = alive & (template.possible(_continued(written, token), place) or frozenset())
            if token == step.token or named in its:
                taken += chance
            elif its:
                others[sorted(its)] += chance / len(its)
        total = taken + others.sum()
        shares, reach = shares + reach * others / total, reach * taken / total
        alive, written = alive if left is None else alive & left, written + step.token
    # Some servers do not list the token that ends a reply. The ending then counts as one sample.
    rivals = sorted(alive)
    shares[rivals] += reach * smoothed(np.equal(rivals, named).astype(float))
    return shares
