"""The belief policy for multi-label tasks. Its tables hold each cell's log-odds."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, sums_by
from urc2_tasks.methods.belief.cell_model import CellModel, Labellers, Marks, Posterior, Predictor
from urc2_tasks.methods.belief.evidence import TEACHERS, Evidence, EvidenceSet
from urc2_tasks.methods.belief.gate import Edits, Group, Trial, dev_trial, is_as_hard
from urc2_tasks.methods.belief.llm_value import BY_CHANCE
from urc2_tasks.methods.belief.model import LABEL, VOTERS
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.belief.set_rule import LabelSets, SetDecisions
from urc2_tasks.methods.belief.teaching import FEWEST_TO_LEARN, MOST_VOTED
from urc2_tasks.methods.calibration.pooling import as_binary, fit_pool, log_of
from urc2_tasks.methods.kernel_ridge import KernelRidge

FITTED_CELLS = 40_000
"""The model is fitted on about this many each of all cells, of those with votes, and of trusted ones."""
HOPE = 1.5


def build_set_evidence(teachers: Floats, given: Ints, trusted: Mask, sets: LabelSets) -> EvidenceSet:
    """`teachers` is (teachers, rows, classes), out of sample, for the examples and the trusted rows."""
    cells = sets.cells(given)
    rows = slice(None, None, cells.size // FITTED_CELLS + 1)
    pool = fit_pool(as_binary(teachers[:, rows]), cells[rows].ravel().astype(int))
    logits = np.diff(log_of(pool.apply(as_binary(teachers)))).reshape(cells.shape)
    both = Evidence(given, cells.astype(float), {TEACHERS: logits})
    fixed, expected = np.zeros((~trusted).sum(), dtype=bool), np.vstack([logits[~trusted], logits[trusted]])
    return EvidenceSet(both[~trusted], both[trusted], cells.mean(axis=0), expected, fixed)


@dataclass(frozen=True)
class SetJudgement(Judgement):
    sets: LabelSets = field(kw_only=True)

    @cached_property
    def model(self) -> CellModel:
        size, (rows, classes) = len(self.given), self._all.label.shape
        voted = np.unique(self._marks[VOTERS].example)
        parts = np.arange(size), voted, np.arange(size, rows)
        kept = np.unique(np.concatenate([one[:: len(one) * classes // FITTED_CELLS + 1] for one in parts]))
        truth = np.where(kept[:, None] >= size, self._all.label[kept], np.nan)
        predictors = [one._replace(table=one.table[kept]) for one in self._predictors]
        return CellModel.fit(predictors, {name: one.among(kept) for name, one in self._marks.items()}, truth)

    @cached_property
    def decisions(self) -> SetDecisions:
        belief = self._with_votes.applies[: len(self.given)]
        return SetDecisions(belief, self.given, self.votes, self.rules, self.sets)

    @cached_property
    def learner(self) -> KernelRidge | None:
        rows, seen = self._lesson
        if self.known.features is None or len(rows) < FEWEST_TO_LEARN:
            return None
        return KernelRidge(self.known.features, rows, seen, len(self.known.trusted))

    def before_votes(self, rows: Ints) -> Floats:
        return np.asarray(self._before_votes[rows])

    def vote_value(self, standing: Ints, room: Ints) -> Floats:
        _, hits, false_alarms = (one[: len(room)] for one in self._with_votes)
        return self.decisions.cell_value(standing, hits, false_alarms, room)

    def accuracies(self, kind: str) -> Floats:
        """Of each such labeller: the mean of its chances to mark a fairly clear cell, and to leave one."""
        marking = expit(self.model.labellers[kind].logits).mean(axis=2)
        return np.asarray((marking[-2:].mean(axis=0) + 1 - marking[1:3].mean(axis=0)) / 2)

    def gains_of(self, name: str) -> tuple[Floats, Floats] | None:
        """As `llm_gains`, in cells."""
        marks, size = self._marks[name], len(self.given)
        said, labels = marks.marked > 0.5, self._all.label[marks.example] > 0.5
        by_chance = said.mean(axis=0) @ labels.sum(axis=0) if len(said) else 0
        if stats.poisson.sf((said & labels).sum() - 1, by_chance) > BY_CHANCE:
            return None
        # A small trial cannot show that an LLM is very good.
        its = self.model.labellers[name]
        hoped = replace(
            self.model, labellers={**self.model.labellers, "": Labellers(its.lenience, HOPE * its.sharpness)}
        )
        belief, hits, false_alarms = hoped.posterior(self._predictors, self._told | self._heard, "")
        made = SetDecisions(belief, self._all.given, Votes(), self.rules, self.sets)
        gains = made.cell_value(made.given, hits, false_alarms, np.ones(len(belief), dtype=np.int64))
        return gains[:size], gains[size:]

    @cached_property
    def dev_is_alike(self) -> bool:
        sides = np.split(expit(np.hstack([self.known.expected, -self.known.expected])), [len(self.given)])
        return all(map(len, sides)) and is_as_hard(sides[1], sides[0])

    @cached_property
    def by_dev(self) -> dict[Group, Trial]:
        """On cells. To add a class and to take one away are tested apart, and the weaker result counts."""
        trusted, made = self.known.trusted, self.decisions.flips & self.open_to_models[:, None]
        if not (self.dev_is_alike and self._is_tested_on_dev and made.any()):
            return {}
        belief = self._before_votes[len(self.given) :]
        overruled = SetDecisions(belief, trusted.given, Votes(), self.rules, self.sets).flips
        trials = [
            dev_trial(made[self.known.examples.label == had], overruled[trusted.label == had], 1.0)
            for had in (0, 1)
        ]
        return {Group(): min((one for one in trials if one.for_edit), key=lambda one: one.bound)}

    @cached_property
    def machine_edits(self) -> Mask:
        """None that takes a class away which would lose too much of itself."""
        given, edits = self.known.examples.label > 0, self.vouched
        so_far = given if self.earlier_labels is None else self.sets.cells(self.earlier_labels)
        while True:
            after = np.where(edits[:, None], given ^ self.decisions.flips, so_far)
            collapses = after.sum(axis=0) < (1 - self.rules.max_class_loss) * given.sum(axis=0)
            if not (held := edits & (given & self.decisions.flips & collapses).any(axis=1)).any():
                return np.asarray(edits)
            edits = edits & ~held

    @property
    def _unheard(self) -> Edits:
        belief = self._before_votes[: len(self.given)]
        made = SetDecisions(belief, self.given, Votes(), self.rules, self.sets)
        return Edits(self.given, made.favoured, made.sureness)

    @cached_property
    def _tested_on_dev(self) -> Edits:
        return self._unheard

    @property
    def _is_tested_on_dev(self) -> bool:
        """Whether every source says about as much on dev as on the round."""
        ours, theirs = self.known.examples.sources, self.known.trusted.sources
        return all(2 * theirs[name].any(axis=1).mean() >= ours[name].any(axis=1).mean() for name in ours)

    @cached_property
    def _all(self) -> Evidence:
        return self.known.examples + self.known.trusted

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray((self._all.label.sum(axis=0) + 0.5) / (len(self._all) + 1))

    @cached_property
    def _marks(self) -> dict[str, Marks]:
        size, found = len(self.given), {}
        for name, table in self._all.sources.items():
            if name != TEACHERS:
                found[name] = Marks.of_one(rows := np.flatnonzero(table.any(axis=1)), expit(table[rows]))
        votes = (self.votes + replace(self.checks, example=size + self.checks.example)).naming_classes()
        return found | {
            LABEL: Marks.of_one(np.arange(size), self.known.examples.label),
            VOTERS: Marks(votes.example, votes.voter, self.sets.cells(votes.answer).astype(float)),
        }

    @cached_property
    def _lesson(self) -> tuple[Ints, Floats]:
        """The voted and the trusted rows, with the share of votes for each cell, or its truth."""
        size, (example, _, marked) = len(self.given), self._marks[VOTERS]
        voted = np.unique(example[example < size])
        voted, cast = voted[:: len(voted) // MOST_VOTED + 1], np.bincount(example, minlength=len(self._all))
        shares = sums_by(example, marked, len(cast))[voted] / cast[voted, None]
        return np.append(voted, np.arange(size, len(cast))), np.vstack([shares, self.known.trusted.label])

    @cached_property
    def _predictors(self) -> list[Predictor]:
        """The teachers, around each class's usual odds. Then where votes have shown them to be wrong."""
        usual, teachers = logit(self._shares), self._all.teachers
        found = [
            Predictor(np.broadcast_to(usual, teachers.shape), 1, 0.25),
            Predictor(teachers - usual, 1.5, 1),
        ]
        if self.learner:
            rows, seen = self._lesson
            errors = seen - expit(teachers[rows])
            found.append(Predictor(self.learner.predict(errors - errors.mean(axis=0)), 0, 3))
        return found

    @cached_property
    def _told(self) -> dict[str, Marks]:
        """A trusted label counts as a given one here, as the gate asks what the rule would do to it."""
        others = {name: marks for name, marks in self._marks.items() if name != VOTERS}
        return others | {LABEL: Marks.of_one(np.arange(len(self._all)), self._all.label)}

    @property
    def _heard(self) -> dict[str, Marks]:
        return {VOTERS: self._marks[VOTERS]}

    @cached_property
    def _before_votes(self) -> Floats:
        return self.model.posterior(self._predictors, self._told, VOTERS).applies

    @cached_property
    def _with_votes(self) -> Posterior:
        return self.model.posterior(self._predictors, self._told | self._heard, VOTERS)
