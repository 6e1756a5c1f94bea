"""What a vote is worth: the wrong labels that it is expected to save."""

import numpy as np

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.rulings import Rulings


def vote_value(rulings: Rulings, standing: Ints, temptation: Floats, accuracy: float, room: Ints) -> Floats:
    """The best gain per vote of asking up to `room` times, for as long as the votes name one other class.

    `standing` is the label that an example has without them. Looking only one vote ahead would find nothing
    to gain wherever it takes two to change a label.
    """
    rows, slips = np.arange(len(standing)), temptation.copy()
    slips[rows, standing] = 0
    slips *= (1 - accuracy) / slips.sum(axis=1, keepdims=True)
    right, stakes = rulings.belief[rows, standing], rulings.stakes
    value, cost = np.zeros(len(rows)), np.ones(len(rows))
    for votes in range(1, int(room.max(initial=0)) + 1):
        gain = np.maximum(stakes * accuracy**votes - stakes[rows, standing, None] * slips**votes, 0)
        gain[rows, standing] = 0
        value = np.where(votes <= room, np.maximum(value, gain.sum(axis=1) / cost), value)
        cost += (1 - right) * accuracy**votes + right * (slips**votes).sum(axis=1)
    return value
