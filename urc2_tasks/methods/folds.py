"""Folds for cross-fitting that keep groups whole and spread each class."""

import numpy as np

from urc2_tasks.methods.arrays import Ints


def assign_folds(groups: Ints, labels: Ints, folds: int, seed: int) -> Ints:
    """Each row's fold. `groups` count from 0, and a row that is not trained on has the label -1.

    Groups are dealt in turn, those with the rarest class first, so two examples of a class are never both
    kept from one model unless they share a group or a still rarer class.
    """
    sizes, trained = np.bincount(groups), labels >= 0
    counts = np.bincount(labels[trained])
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    rarest = np.full(len(sizes), len(counts))
    np.minimum.at(rarest, groups[trained], rarity[labels[trained]])
    order = np.lexsort((np.random.default_rng(seed).permutation(len(sizes)), -sizes, rarest))
    return np.argsort(order)[groups] % folds
