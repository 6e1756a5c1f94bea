"""The replies as a tree of tokens, and their probabilities from the model's choices where it forks.

At each fork the probability is shared among the tokens that lead to some reply. Tokens with no rival count
for nothing, so a long name is not penalised, and the token that ends a name competes with those that go on.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Reading:
    shares: dict[str, float]
    coverage: float
    """The probability, at the first fork, of going on to any reply."""


class Forks:
    def __init__(self, spellings: Mapping[Tokens, str]) -> None:
        """The reply that each sequence of tokens stands for. No sequence is the start of another."""
        self._below: dict[Tokens, set[str]] = defaultdict(set)
        following: dict[Tokens, set[int]] = defaultdict(set)
        for tokens, reply in spellings.items():
            self._below[tokens].add(reply)
            for end, token in enumerate(tokens):
                self._below[tokens[:end]].add(reply)
                following[tokens[:end]].add(token)
        self._undecided = {
            start: sorted(following[start]) for start in sorted(following) if len(self._below[start]) > 1
        }
        self.choices = {start: tokens for start, tokens in self._undecided.items() if len(tokens) > 1}
        """For the tokens that lead to each fork, those that can come next."""
        passed = {start[:end] for start in self.choices for end in range(len(start))}
        self.paths = [start for start in self.choices if start and start not in passed]
        """Reading these after the prompt passes every fork."""

    def reading(self, logprobs: Mapping[Tokens, np.ndarray]) -> Reading:
        """`logprobs` has, for each fork, the log-probabilities of its choices."""
        reach: dict[Tokens, float] = {(): 1.0}
        for start, tokens in self._undecided.items():
            here = reach.pop(start)
            chances = softmax(logprobs[start].astype(float)) if start in self.choices else [1.0]
            reach |= {(*start, token): here * float(p) for token, p in zip(tokens, chances, strict=True)}
        shares = dict.fromkeys(sorted(self._below[()]), 0.0)
        for tokens_so_far, chance in reach.items():
            (reply,) = self._below[tokens_so_far]
            shares[reply] += chance
        return Reading(shares, float(np.exp(logprobs[min(self.choices)]).sum()))
