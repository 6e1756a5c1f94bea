"""A long job's T5 goes over to int8, if that reads the job's own prompts as fp32 has."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from urc2_tasks.models.device import MAX_DRIFT, MEAN_DRIFT
from urc2_tasks.models.int8 import CLOSE_CALL, MOST_CLOSE_CALLS
from urc2_tasks.models.llm.hf_logprobs import LabelScorer, Reading

log = logging.getLogger(__name__)

EXACT_PROMPTS = 256
"""So many are read in fp32 first."""
LEAST_LEFT = 256
"""With fewer examples still to come, a job would not win back the time of the fit and the check."""
FITTED, CHECKED = 8, 48


class Int8Reader:
    def __init__(self, exact: LabelScorer, examples_left: Callable[[], int]) -> None:
        self._exact, self._examples_left = exact, examples_left
        self._quick: LabelScorer | None = None
        self._has_tried = not exact.takes_int8
        self._seen: list[tuple[list[int], Reading]] = []

    def read(self, prompts: Sequence[list[int]]) -> list[Reading]:
        if not self._has_tried and len(self._seen) >= EXACT_PROMPTS and self._examples_left() >= LEAST_LEFT:
            self.try_int8()
        if self._quick is None:
            readings = self._exact.read(prompts)
            if not self._has_tried:
                self._seen += zip(prompts, readings, strict=True)
            return readings
        readings = self._quick.read(prompts)
        again = np.flatnonzero(_close_calls(shares_of(readings))).tolist()
        for n, reading in zip(again, self._exact.read([prompts[n] for n in again]), strict=True):
            readings[n] = reading
        return readings

    def try_int8(self) -> bool:
        """On prompts from all over those read so far. It is checked on others than it is fitted to."""
        self._has_tried = True
        places = np.random.default_rng(0).permutation(len(self._seen))[: FITTED + CHECKED]
        prompts, readings = zip(*(self._seen[n] for n in places), strict=True)
        self._seen, exact = [], shares_of(readings[FITTED:])
        if _close_calls(exact).mean() > MOST_CLOSE_CALLS:
            return False
        quick = self._exact.quantised(prompts[:FITTED])
        found = shares_of(quick.read(prompts[FITTED:]))
        found = np.where(_close_calls(found)[:, None], exact, found)
        drift, agrees = np.abs(found - exact).max(axis=1), found.argmax(axis=1) == exact.argmax(axis=1)
        if agrees.all() and drift.mean() <= MEAN_DRIFT and drift.max() <= MAX_DRIFT:
            log.info("The LLM goes on in int8. Its probabilities move by %.3f on average.", drift.mean())
            self._quick = quick
        return self._quick is not None


def shares_of(readings: Sequence[Reading]) -> np.ndarray:
    return np.array([list(reading.shares.values()) for reading in readings], ndmin=2)


def _close_calls(shares: np.ndarray) -> np.ndarray:
    best = np.sort(shares, axis=1)[:, -2:]
    return np.asarray((best[:, 1:] < best[:, :1] * np.exp(CLOSE_CALL)).any(axis=1))
