"""Whether an LLM has passed its trial, and what its answer on each example is expected to save."""

import numpy as np
from scipy import stats
from scipy.special import expit

from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.belief.evidence import Evidence
from urc2_tasks.methods.belief.gate import RISK
from urc2_tasks.methods.belief.policy import Judgement

BY_CHANCE = 0.005
"""An LLM that answers at random passes its trial this often."""
HOPE, HOPE_WITHOUT_DEV = 1.5, 2.5
"""In nats. A small trial cannot show that an LLM is very good, so each answer is credited this much more."""
UNSEEN = 0.25
"""The share of the wrong labels that no teacher hints at."""


def llm_gains(judgement: Judgement, name: str) -> tuple[Floats, Floats] | None:
    """In wrong labels: for the examples, and for the trusted ones as if they were among them.

    None if the answers so far could be chance, and clearly get less than halfway from there to the labels.
    """
    known, taught, reliability = judgement.known, judgement.evidence, judgement.reliability
    raw, tables = (one.examples + one.trusted for one in (known, taught))
    spoke, classes = np.asarray(raw.sources[name].any(axis=1)), len(known.mix)
    answers, labels = raw.sources[name][spoke].argmax(axis=1), raw.given[spoke]
    if not spoke.any():
        return None
    chance = (
        np.bincount(answers, minlength=classes) @ np.bincount(labels, minlength=classes) / len(labels) ** 2
    )
    agreed, size = (answers == labels).sum(), len(labels)
    could_be_chance = stats.binom.sf(agreed - 1, size, chance) > BY_CHANCE
    if could_be_chance and stats.binom.cdf(agreed, size, (1 + chance) / 2) < RISK:
        return None
    said = reliability.weights[name] * tables.sources[name][spoke]
    strength = np.mean(said[np.arange(len(said)), answers] - said.mean(axis=1)) * classes / (classes - 1)
    accuracy = expit(strength + (HOPE if len(known.trusted) else HOPE_WITHOUT_DEV) - np.log(classes - 1))
    # Where it differs from the round's labels more often than it errs, those labels are wrong.
    sampled = spoke[: len(known.examples)].sum()
    differs = (answers != labels)[:sampled].sum() / max(sampled, 1)
    doubt = judgement.doubt.mean()
    wrong = max(doubt, differs - (1 - accuracy))
    unseen, factor = UNSEEN * wrong, wrong / doubt

    def gains(evidence: Evidence, belief: Floats) -> Floats:
        rows, belief = np.arange(len(belief)), belief.copy()
        belief[rows, evidence.given] /= factor
        belief /= belief.sum(axis=1, keepdims=True)
        favoured = belief.argmax(axis=1)
        slips = reliability.bias(evidence)
        slips[rows, favoured] = 0
        slips /= slips.sum(axis=1, keepdims=True)
        rivals = (1 - unseen) * belief + unseen * slips
        saved = np.maximum(rivals * accuracy - rivals[rows, favoured, None] * slips * (1 - accuracy), 0)
        saved[rows, favoured] = 0
        # Where the models are against the label, an answer that agrees helps the edit past the gate.
        return np.asarray(saved.sum(axis=1) + unseen * (favoured != evidence.given))

    trusted = taught.trusted
    return gains(taught.examples, judgement.decisions.belief), gains(
        trusted, reliability.before_votes(trusted)
    )
