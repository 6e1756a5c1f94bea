"""Which examples to ask about next: those on which a vote is expected to save most wrong labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from urc2_tasks.methods.aggregation.votes import SKIP, Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief.gate import LEAST_AUDIT, Audit, draw_audit
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.kernel_ridge import NOISE
from urc2_tasks.methods.routing import top

LEAST_WAVE = 10
"""A smaller one is not worth a reviewer's trip."""
FIRST_VOTES = 50
"""Are asked for whatever they seem to be worth, since only votes can show that."""
LEAST_CHECK = 15
"""The size of an audit that only has to catch a dev set which misleads."""
CHOICE, MOST_CANDIDATES = 6, 3000
"""What a vote teaches is weighed among this many examples for each vote of the wave."""


def outlook(judgement: Judgement) -> tuple[Floats, Floats]:
    """The doubt on each label and what a vote on it would save, if the gate passes the proposals."""
    decisions = judgement.decisions
    standing = np.where(judgement.proposals & (not judgement.audit), decisions.favoured, judgement.labels)
    return decisions.doubt(standing), judgement.vote_value(standing, decisions.room * judgement.editable)


@dataclass(frozen=True)
class Wave:
    """One more vote on each of `examples`, in this order."""

    examples: Ints
    value: Floats
    spot_checks: Ints
    """Those drawn at random from all, each with `spot_chance`."""
    spot_chance: float
    audit: Audit | None
    """If this wave draws it."""


def next_wave(
    judgement: Judgement,
    number: int,
    budget: int,
    barred: Mask,
    urgent: Mask,
    seed: int,
    waves: int | None = None,
) -> Wave:
    """Waves count from 1. `urgent` examples that have no vote go first, and `barred` ones are not asked."""
    rules, decisions, random = judgement.rules, judgement.decisions, np.random.default_rng([seed, number])
    waves_left = max(0, min((rules.waves if waves is None else waves) - number + 1, -(-budget // LEAST_WAVE)))
    budget = budget if waves_left else 0
    size = -(-budget // max(waves_left, 1))
    room = np.where(judgement.editable & ~barred, np.minimum(decisions.room, waves_left), 0)
    fresh = (room > 0) & ~decisions.answered
    # The audit comes last, as it speaks only for the edits that the models propose when it is drawn.
    audit, audit_size = None, _audit_size(judgement, fresh, budget)
    standing = np.where(judgement.proposals & (audit_size > 0), decisions.favoured, judgement.labels)
    value = judgement.vote_value(standing, room)
    if audit_size and (waves_left == 1 or budget - audit_size < LEAST_WAVE):
        pool = np.flatnonzero(judgement.proposals & fresh)
        audit, size = draw_audit(pool, decisions.favoured[pool], audit_size, random), budget
    elif audit_size:
        size = max(size if audit_size < size else -(-(budget - audit_size) // (waves_left - 1)), LEAST_WAVE)
    chosen = audit.sample if audit else np.zeros(0, dtype=np.int64)

    def left(among: Mask) -> Mask:
        return among & ~np.isin(np.arange(len(among)), chosen)

    chosen = np.append(chosen, top(value, left(fresh & urgent), budget - len(chosen)))
    worth = (room > 0) & ((value >= rules.min_gain) | (len(judgement.votes) < FIRST_VOTES))
    spots = min(int(rules.random_share * size), max(size - len(chosen), 0))
    # Doubt only breaks ties between votes that are worth nothing.
    best = _most_telling(judgement, value + 1e-6 * judgement.doubt, left(worth), size - len(chosen) - spots)
    chosen = np.append(chosen, best)
    pool = np.flatnonzero(left(fresh))
    spot_checks = random.permutation(pool)[: spots if len(best) else 0]
    chosen = np.append(chosen, spot_checks)
    return Wave(chosen, value[chosen], spot_checks, len(spot_checks) / max(len(pool), 1), audit)


def play_out(
    judgement: Judgement, budget: int, answer: Callable[[Ints], Votes], urgent: Mask, seed: int
) -> Judgement:
    """A whole review, with `answer` giving at most one new vote on each example that it is asked about."""
    barred = np.zeros(len(urgent), dtype=bool)
    for number in range(1, judgement.rules.waves + 1):
        wave = next_wave(judgement, number, budget, barred, urgent, seed)
        if not len(wave.examples):
            break
        votes = answer(wave.examples)
        barred[np.setdiff1d(wave.examples, votes.example[votes.answer != SKIP])] = True
        budget -= len(votes)
        judgement = replace(judgement, votes=judgement.votes + votes, audit=judgement.audit or wave.audit)
    return judgement


def _audit_size(judgement: Judgement, fresh: Mask, budget: int) -> int:
    """0 once there has been one, and where the votes that are left can cover every proposal."""
    proposals, total = judgement.proposals & fresh, budget + len(judgement.votes)
    if judgement.audit or proposals.sum() <= budget:
        return 0
    only_checks_dev = (proposals & ~judgement.vouched).sum() <= budget
    wanted = max(total // 10, LEAST_CHECK) if only_checks_dev else total * 3 // 4
    size = min(judgement.rules.audit, wanted, budget)
    return size if size >= LEAST_AUDIT else 0


def _most_telling(judgement: Judgement, value: Floats, among: Mask, count: int) -> Ints:
    """A vote is worth more where it teaches about other doubtful examples, and less near one just chosen."""
    learner = judgement.learner
    if learner is None or not 0 < count < among.sum() or count > MOST_CANDIDATES / 2:
        return top(value, among, count)
    candidates = top(value, among, min(CHOICE * count, MOST_CANDIDATES))
    covariance, own = learner.covariance(candidates), value[candidates]
    variance = np.maximum(np.diag(covariance), 1e-6).astype(float)
    reach = (np.square(covariance) @ own - variance**2 * own).clip(0) / (variance + NOISE)
    reach /= max(reach.mean(), 1e-12)
    # A pivoted Cholesky factor of the covariance gives the variance that each choice leaves.
    left, factors, chosen = variance.copy(), np.zeros((count, len(own)), np.float32), np.zeros(count, int)
    for n in range(count):
        worth = own * (1 + reach * np.square(left / variance))
        worth[chosen[:n]] = -1
        chosen[n] = best = worth.argmax()
        factors[n] = (covariance[best] - factors[:n, best] @ factors[:n]) / np.sqrt(left[best] + NOISE)
        left = np.maximum(left - np.square(factors[n]), 0)
    return candidates[chosen]
