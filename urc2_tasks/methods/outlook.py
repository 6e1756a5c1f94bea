"""What more votes would buy, by playing them out in worlds whose truth is known."""

import numpy as np

from urc2_tasks.methods.arrays import Ints
from urc2_tasks.methods.belief import Reliability
from urc2_tasks.methods.estimate import sample_classes
from urc2_tasks.methods.evidence import Ballots
from urc2_tasks.methods.gain import vote_value
from urc2_tasks.methods.policy import Judgement
from urc2_tasks.methods.routing import top
from urc2_tasks.methods.rulings import Rulings

MORE_VOTES, WAVES = 100, 4


class Outlook:
    """The reliabilities and the gate stay as they are, though real votes would also inform them."""

    def __init__(self, judgement: Judgement) -> None:
        self._rules, measured = judgement.rules, judgement.reliability
        self._reliability = Reliability(measured.weights, np.append(measured.attention, np.inf), measured.mix)
        room = np.where(judgement.editable, judgement.rulings.room, 0)
        temptation = measured.temptation(judgement.case.examples)
        value = vote_value(judgement.rulings, judgement.labels, temptation, measured.accuracy, room)
        self._rows = np.sort(top(value + 1e-6 * judgement.doubt, room > 0, MORE_VOTES))
        self._evidence, self._temptation = judgement.case.examples[self._rows], temptation[self._rows]
        self._ballots, self._labels = judgement.ballots.among(self._rows), judgement.labels[self._rows]

    def saved(self, real: Reliability, truth: Ints, random: np.random.Generator) -> int:
        """How many fewer labels are wrong after the votes."""
        truth, ballots = truth[self._rows], self._ballots
        answers = real.temptation(self._evidence) * (1 - np.eye(len(real.mix))[truth])
        answers *= (1 - real.accuracy) / answers.sum(axis=1, keepdims=True)
        answers[np.arange(len(truth)), truth] = real.accuracy
        for waves_left in range(WAVES, 0, -1):
            rulings, labels = self._rule(ballots)
            room = np.minimum(rulings.room, waves_left)
            value = vote_value(rulings, labels, self._temptation, self._reliability.accuracy, room)
            asked = top(value, room > 0, MORE_VOTES // WAVES)
            voter = np.full(len(asked), len(self._reliability.attention) - 1)
            ballots += Ballots(asked, voter, sample_classes(answers[asked], random))
        return int((self._labels != truth).sum() - (self._rule(ballots)[1] != truth).sum())

    def _rule(self, ballots: Ballots) -> tuple[Rulings, Ints]:
        belief = self._reliability.belief(self._evidence, ballots)
        rulings = Rulings(belief, self._evidence.given, ballots, self._rules)
        return rulings, np.where(rulings.answered, rulings.labels, self._labels)
