"""How much an LLM or another labeller counts, given the teachers and the other sources.

Its agreement with the rest of the evidence gives a first weight, which sources that err together must share.
Trusted examples and votes then correct the weights of all sources at once.
"""

from collections.abc import Mapping

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief.confusion import fit_confusion
from urc2_tasks.methods.belief.evidence import TEACHERS
from urc2_tasks.methods.calibration.stacking import Term, fit_weights, weighted

SPREAD = 0.5
"""Of a weight's prior. A bare answer at a weight of 1 multiplies a class's odds by a thousand."""


def weigh_sources(
    teachers: Floats,
    sources: Mapping[str, Floats],
    belief: Floats,
    chosen_by_label: Mask,
    seen: tuple[Ints, Floats, Floats],
) -> tuple[dict[str, Floats], dict[str, float]]:
    """The tables of the teachers and of each source, ready to be added up, and each source's weight.

    `belief` is without the sources. `seen` has the rows, offset and likelihood for `fit_weights`. An LLM is
    shown the `chosen_by_label` rows where the teachers doubt the truth, so these do not measure the teachers.
    """
    spoke = {name: np.asarray(table.any(axis=1)) for name, table in sources.items()}
    measured = [_measure(belief, table, spoke[name]) for name, table in sources.items()]
    shares = _shares([surprise for _, _, surprise in measured])
    beside_a_source = teachers * np.any(list(spoke.values()), axis=0)[:, None]
    terms = [Term(beside_a_source, 0, 0.3, -1), Term(beside_a_source * chosen_by_label[:, None], 0, 1)]
    for table, (weight, pattern, _), share in zip(sources.values(), measured, shares, strict=True):
        spread = SPREAD * np.sqrt(share)
        terms += [Term(table, weight * share, spread, 0), Term(pattern, share, spread, 0)]
    rows, offset, likelihood = seen
    weights = fit_weights(terms, rows, offset + teachers[rows], likelihood)
    tables = {TEACHERS: teachers + weights[0] * beside_a_source}
    for name, n in zip(sources, range(2, len(terms), 2), strict=True):
        tables[name] = weighted(terms[n : n + 2], weights[n : n + 2])
    return tables, dict(zip(sources, weights[2::2].tolist(), strict=True))


def _measure(prior: Floats, table: Floats, spoke: Mask) -> tuple[float, Floats, Floats]:
    """A first weight, what its errors by class add to that, and how far each answer was from the expected."""
    pattern, surprise, classes = np.zeros_like(table), np.zeros_like(table), table.shape[1]
    if not spoke.any():
        return 0.0, pattern, surprise
    said, prior = table[spoke], prior[spoke]
    answers = said.argmax(axis=1)
    named = np.eye(classes)[answers]
    found = fit_confusion(prior, answers, 0.5 * named + 0.5 / classes)
    logs = np.log(found.likelihood)
    logs -= logs.mean(axis=1, keepdims=True)
    usual = (logs * named).sum() / np.square(named - 1 / classes).sum()
    pattern[spoke] = logs - usual * (named - 1 / classes)
    surprise[spoke] = named - prior @ found.matrix
    runner_up = np.partition(said, -2, axis=1)[:, -2]
    return float(max(usual, 0) / max((said.max(axis=1) - runner_up).mean(), 1.0)), pattern, surprise


def _shares(surprises: list[Floats]) -> Floats:
    """1 for a source that errs on its own, and a half each for two that always err together."""
    flat = np.array([one.ravel() for one in surprises])
    products = flat @ flat.T
    sizes = np.sqrt(np.maximum(np.diag(products), 1e-9))
    return np.asarray(1 / np.maximum(np.maximum(products / np.outer(sizes, sizes), 0).sum(axis=1), 1))
