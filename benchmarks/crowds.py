"""Simulated crowds, in which each voter has a confusion matrix of their own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints

Quirk = Callable[[Floats, np.random.Generator], Floats]
"""Changes the matrices (voters, true classes, answers) of voters who slip evenly."""


def even(matrices: Floats, _: np.random.Generator) -> Floats:
    return matrices


def own(matrices: Floats, random: np.random.Generator) -> Floats:
    """Each row is drawn from a Dirichlet distribution around the even one."""
    rows = random.gamma(5 * matrices)
    return np.asarray(rows / rows.sum(axis=2, keepdims=True))


def swapping(matrices: Floats, _: np.random.Generator) -> Floats:
    """The first voter exchanges the first two classes four times in five."""
    changed = matrices.copy()
    changed[0, :2] = 0.2 * matrices[0, :2] + 0.8 * matrices[0, 1::-1]
    return changed


def leaning(towards: int | None = None) -> Quirk:
    """Each voter gives up to 60% of their votes to one class: this one, or one of their own."""

    def lean(matrices: Floats, random: np.random.Generator) -> Floats:
        voters, classes, _ = matrices.shape
        favourite = random.integers(classes, size=voters) if towards is None else np.full(voters, towards)
        share = random.uniform(0, 0.6, (voters, 1, 1))
        return np.asarray((1 - share) * matrices + share * np.eye(classes)[favourite, None])

    return lean


@dataclass(frozen=True)
class Crowd:
    mix: tuple[float, ...]
    quirk: Quirk = own
    voters: int = 8
    each: int = 3
    """Votes on an example."""
    examples: int = 1000
    skew: float = 0
    """The nth voter is as busy as n to the minus this."""
    accuracy: tuple[float, float] = (0.6, 0.9)

    def draw(self, seed: int) -> tuple[Ints, Votes]:
        """The true classes, and the votes."""
        random, classes = np.random.default_rng(seed), len(self.mix)
        right = random.uniform(*self.accuracy, (self.voters, 1, 1))
        matrices = self.quirk(np.where(np.eye(classes), right, (1 - right) / (classes - 1)), random)
        truth = random.choice(classes, self.examples, p=self.mix)
        waits = random.exponential(np.arange(1, self.voters + 1) ** self.skew, (self.examples, self.voters))
        voter = waits.argsort(axis=1)[:, : self.each].ravel()
        example = np.repeat(np.arange(self.examples), self.each)
        answer = random.multinomial(1, matrices[voter, truth[example]]).argmax(axis=1)
        return truth, Votes(example, voter, answer)


def equal(classes: int) -> tuple[float, ...]:
    return (1 / classes,) * classes


CAREFUL = (0.85, 0.97)
CROWDS = {
    "2 classes": Crowd(equal(2)),
    "4 classes": Crowd(equal(4)),
    "10 classes": Crowd(equal(10)),
    "4 classes, 5,000 examples": Crowd(equal(4), examples=5000),
    "2 classes, few busy voters of 150": Crowd(equal(2), voters=150, skew=1.2),
    "4 classes, few busy voters of 150": Crowd(equal(4), voters=150, skew=1.2),
    "4 classes, one of 4 voters swaps two": Crowd(equal(4), swapping, voters=4),
    "10 classes, one of 4 voters swaps two": Crowd(equal(10), swapping, voters=4),
    "2 classes, each voter leans to one": Crowd(equal(2), leaning(), accuracy=CAREFUL),
    "The same, on 100 examples": Crowd(equal(2), leaning(), examples=100, accuracy=CAREFUL),
    "10 classes, each voter leans to one": Crowd(equal(10), leaning(), voters=30, accuracy=CAREFUL),
    "4 classes, all lean to the same": Crowd(equal(4), leaning(0), accuracy=CAREFUL),
    "A class of 2% among 4": Crowd((0.38, 0.3, 0.3, 0.02), each=5),
    "A class of 5%, all lean away from it": Crowd((0.95, 0.05), leaning(0), each=5, accuracy=CAREFUL),
    "99.5% in one class, all lean to it": Crowd((0.995, 0.005), leaning(0), each=5, accuracy=CAREFUL),
    "99.5% in one class, all lean away": Crowd((0.995, 0.005), leaning(1), each=5, accuracy=CAREFUL),
    "4 classes, no habits": Crowd(equal(4), even, voters=30),
}
