"""A confusion matrix for each voter, shrunk by as much as cross-validation chooses.

A vote is right or wrong, and a wrong one goes to some class. Each chance is shrunk in steps:

    right:  the team → the voter → the voter on this class
    where:  any class → the team's slips from this class → the voter's from others → the voter's from this one

An example is judged by counts that leave it out, as in collapsed variational Bayes (Asuncion et al. 2009), so
it cannot vouch for itself. The strength of each step is the one under which those counts predict best.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, normalised

CANDIDATES, ENTRIES = (3, 10), 1_000_000
"""The fewest and most classes that are weighed for an example, and the aim for votes × candidates."""
STRENGTH, SPREAD = 10.0, 2.0
"""The log-normal prior of a step's strength, which is in votes."""
LIKE_OTHERS = 5.0
"""How many votes it takes to show that a class is harder than the others."""
LIKE_ANY = 1.0
"""Imagined examples of each class."""
SAMPLED = 20_000
"""About so many votes at most choose a strength."""
EACH_SLIP = 0.1
"""The fewest imagined cases of each slip. With fewer, two like examples would vouch for each other."""
CLEARLY, PER_EXAMPLE = 8.0, 0.01
"""What a class made of noise can gain in log-likelihood, and what one that is nearly empty adds to that."""
SWEEPS, GAIN = 60, 0.1
"""The fit ends with the first sweep that adds less than this to the leave-one-out log-likelihood."""


def with_confusions(votes: Votes, plain: Floats, team: float) -> Floats:
    """Improves `plain`, the posterior (examples, classes) from one accuracy for each voter.

    Each example's candidates share anew what it gave them together. `team` is a new voter's accuracy.
    """
    if np.bincount(votes.example).max(initial=0) < 2:
        return plain
    candidates = _candidates(votes, plain)
    model, start = _Model(votes, candidates, plain.shape[1], team), np.take_along_axis(plain, candidates, 1)
    together = start.sum(axis=1, keepdims=True)
    belief, posterior = _from_two_starts(model, start / together), plain.copy()
    np.put_along_axis(posterior, candidates, belief * together, axis=1)
    return posterior


def _from_two_starts(model: "_Model", plain: Floats) -> Floats:
    """One accuracy can explain voters who lean by giving all examples one class, so the shares are preferred.

    But where nearly all do have one class, the fit from the shares makes another out of noise. There the
    votes on an example agree little more than their voters' own class mixes explain.
    """
    from_plain, from_shares = model.settle(plain), model.settle(model.shares())
    examples_differ = from_shares[1] - model.independent() > CLEARLY + PER_EXAMPLE * model.checked.sum()
    usual, other = (from_shares, from_plain) if examples_differ else (from_plain, from_shares)
    return other[0] if other[1] - usual[1] > CLEARLY else usual[0]


def _candidates(votes: Votes, plain: Floats) -> Ints:
    """The likeliest classes that got a vote, and then those that are most often voted beside them."""
    tally = sparse.csr_array((np.ones(len(votes)), (votes.example, votes.answer)), shape=plain.shape)
    rank = np.asarray(tally @ (tally.T @ tally).toarray())
    rank /= 1 + rank.max()
    rank[votes.example, votes.answer] = 1 + plain[votes.example, votes.answer]
    most = min(int(np.clip(ENTRIES // len(votes), *CANDIDATES)), plain.shape[1])
    return np.argpartition(rank, -most, axis=1)[:, -most:].copy()


class _Groups:
    """Sums over the entries with one key, leaving out those of the entry's own example."""

    def __init__(self, keys: Ints, example: Ints) -> None:
        self._all = np.unique(keys, return_inverse=True)[1]
        self._own = np.unique(self._all * (example.max() + 1) + example, return_inverse=True)[1]

    def __call__(self, values: Floats) -> Floats:
        whole, own = (np.bincount(one.ravel(), values.ravel())[one] for one in (self._all, self._own))
        return np.asarray(np.maximum(whole - own, 0))


@dataclass
class _Step:
    least: float = 1
    strength: float = STRENGTH

    def __call__(self, hits: Floats, trials: Floats, prior: Floats, weight: Floats) -> Floats:
        """The chance of each entry's outcome, which came `hits` times in `trials` on other examples."""
        every = len(weight) // SAMPLED + 1
        some_hits, some_trials, some_prior, counts = (one[::every] for one in (hits, trials, prior, weight))

        def loss(log_strength: float) -> float:
            strength = np.exp(log_strength)
            chances = (some_hits + strength * some_prior) / (some_trials + strength)
            surprise = ((log_strength - np.log(STRENGTH)) / SPREAD) ** 2 / 2
            return float(surprise - np.vdot(counts, np.log(chances)))

        best = minimize_scalar(
            loss, bounds=(np.log(self.least), 12), method="bounded", options={"xatol": 0.02}
        )
        self.strength = float(np.exp(best.x))
        return (hits + self.strength * prior) / (trials + self.strength)

    def worth(self, trials: Floats) -> Floats:
        """What each of one voter's trials tells of the team. The more they are, the more they repeat."""
        return self.strength / (self.strength + trials)


class _Model:
    """An entry is a vote (rows) under one candidate for its example's true class (columns)."""

    def __init__(self, votes: Votes, candidates: Ints, classes: int, team: float) -> None:
        self._votes, self._candidates, self._classes, self._team = votes, candidates, classes, team
        example, voter, answer, truth = np.broadcast_arrays(
            votes.example[:, None], votes.voter[:, None], votes.answer[:, None], candidates[votes.example]
        )
        self._right: Mask = answer == truth
        self.checked = np.bincount(votes.example, minlength=len(candidates))[:, None] >= 2
        self._gather = sparse.csr_array(
            (np.ones(len(votes)), (votes.example, np.arange(len(votes)))), shape=(len(candidates), len(votes))
        )
        self._row_keys, self._answer_keys = voter * classes + truth, voter * classes + answer
        self._voter, self._class = _Groups(voter, example), _Groups(truth, example)
        self._row, self._answer = _Groups(self._row_keys, example), _Groups(self._answer_keys, example)
        self._slip = _Groups(truth * classes + answer, example)
        self._cell = _Groups(self._row_keys * classes + answer, example)
        self._to_voter, self._to_row = _Step(), _Step()
        self._to_slips, self._to_lean, self._to_cell = (_Step(max(EACH_SLIP * classes, 1)) for _ in range(3))

    def shares(self) -> Floats:
        named = self._gather @ self._right
        return np.asarray(named / np.maximum(named.sum(axis=1, keepdims=True), 1))

    def independent(self) -> float:
        """The leave-one-out log-likelihood, were each voter to answer without a look at the example."""
        counted = self.checked[self._votes.example, 0]
        keys = self._answer_keys[counted, 0]
        alike, cast = (np.bincount(one)[one] - 1 for one in (keys, keys // self._classes))
        return float(np.log((alike + 0.5) / (cast + 0.5 * self._classes)).sum())

    def settle(self, belief: Floats) -> tuple[Floats, float]:
        fit = -np.inf
        for _ in range(SWEEPS):
            before, (belief, fit) = fit, self.sweep(belief)
            if fit - before < GAIN:
                break
        return belief, fit

    def sweep(self, belief: Floats) -> tuple[Floats, float]:
        """The next belief, and the log-likelihood. A lone vote is judged, and teaches nothing."""
        known = belief * self.checked
        weight = known[self._votes.example]
        logs = np.log(self._right_or_wrong(weight))
        if self._classes > 2:
            logs += np.log(np.where(self._right, 1, self._where(weight * ~self._right)))
        sizes = np.bincount(self._candidates.ravel(), known.ravel())[self._candidates] - known
        mix = (sizes + LIKE_ANY) / (self.checked.sum() + LIKE_ANY * self._classes)
        belief, fits = normalised(np.log(mix) + self._gather @ logs)
        return belief, float(fits @ self.checked[:, 0])

    def _right_or_wrong(self, weight: Floats) -> Floats:
        right = weight * self._right

        def shrunk(step: _Step, groups: _Groups, trials: Floats, prior: Floats | float) -> Floats:
            hits = groups(right)
            return step(np.where(self._right, hits, trials - hits), trials, self._as_cast(prior), weight)

        accuracy = self._as_cast(shrunk(self._to_voter, self._voter, self._voter(weight), self._team))
        seen = self._row(weight)
        worth = self._to_row.worth(seen)
        trials = self._class(worth * weight) + LIKE_OTHERS
        found, expected = (
            logit((self._class(worth * one) + LIKE_OTHERS * self._team) / trials)
            for one in (right, weight * accuracy)
        )
        return shrunk(self._to_row, self._row, seen, expit(logit(accuracy) + found - expected))

    def _as_cast(self, chance: Floats | float) -> Floats:
        """From the chance of a right vote to that of the entry's outcome, and back."""
        return np.where(self._right, chance, 1 - chance)

    def _where(self, wrong: Floats) -> Floats:
        in_cell, in_row = self._cell(wrong), self._row(wrong)
        worth, evenly = self._to_cell.worth(in_row), np.full(wrong.shape, 1 / (self._classes - 1))
        by_others = (
            np.maximum(groups(worth * wrong) - worth * own, 0)
            for groups, own in [(self._slip, in_cell), (self._class, in_row)]
        )
        team = self._to_slips(next(by_others), next(by_others), evenly, wrong)
        # A slip from another class to this row's own is none that this row could make.
        named = np.bincount(self._answer_keys[:, 0], wrong.sum(axis=1), self._row_keys.max() + 1)
        alike = np.maximum(self._answer(wrong) - in_cell, 0)
        elsewhere = np.maximum(self._voter(wrong) - in_row - named[self._row_keys], alike)
        return self._to_cell(in_cell, in_row, self._to_lean(alike, elsewhere, team, wrong), wrong)
