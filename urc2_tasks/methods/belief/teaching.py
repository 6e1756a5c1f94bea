"""What trusted examples and votes teach about all the others. It is fitted again after every wave.

The teachers have learnt the given labels, errors included. So a model that learns only from trusted examples
and votes joins them, then the other sources do, and the labels' errors are measured against the result.
"""

from dataclasses import dataclass

import numpy as np

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, by_class, normalised
from urc2_tasks.methods.belief.confusion import (
    CLEAR_GAIN,
    Confusion,
    by_groups,
    by_region,
    evidence_of,
    fit_confusion,
)
from urc2_tasks.methods.belief.evidence import (
    GROUPS,
    REGION,
    TEACHERS,
    Evidence,
    EvidenceSet,
    TaughtEvidence,
)
from urc2_tasks.methods.belief.source_weights import weigh_sources
from urc2_tasks.methods.calibration.stacking import Term, fit_weights, weighted
from urc2_tasks.methods.kernel_ridge import KernelRidge

VOTER_ACCURACY = 0.9
"""Taken for granted here. The belief measures it afterwards."""
FEWEST_TO_LEARN, MOST_VOTED = 20, 20_000
SAMPLE = 10_000
COMPLETE = 0.9
"""A source that answers on this share of the round can help to predict its labels."""


def teach(known: EvidenceSet, votes: Votes, trial: Ints) -> TaughtEvidence:
    """`trial` lists the trusted examples that every LLM was asked about, whatever their labels."""
    lesson, size = _Lesson.of(known, votes), len(known.examples)
    given, rows, is_trusted = lesson.all.given, lesson.rows, np.arange(len(lesson.all)) >= size
    others = {name: table for name, table in lesson.all.sources.items() if name != TEACHERS}
    chosen_by_label = is_trusted & ~np.isin(np.arange(len(given)), size + trial)
    label, (learner, terms) = _first_label(known, lesson), _text_terms(known, lesson)
    tables, weights = {TEACHERS: lesson.all.teachers}, dict.fromkeys(others, 0.0)
    for _ in range(2 if learner or others else 1):
        # Votes are asked for where the label is in doubt, so what they show is read beside that label.
        beside = label * ~is_trusted[:, None]
        teachers = lesson.all.teachers
        if learner:
            tables[TEACHERS] = teachers = weighted(terms, fit_weights(terms, rows, beside[rows], lesson.seen))
        if others:
            belief = lesson.informed(normalised(teachers + beside)[0])
            seen = rows, beside[rows], lesson.seen
            tables, weights = weigh_sources(teachers, others, belief, chosen_by_label, seen)
        prior = normalised(np.sum(list(tables.values()), axis=0))[0]
        informed = lesson.informed(prior)[:size]
        noise = fit_confusion(informed, given[:size], np.exp(label[:size]), near=known.nearness)
        label = _likelier_label(known, lesson, informed, noise)
    # Without trusted examples, the models' idea of the truth comes mostly from the labels.
    if len(known.trusted) and (expected := _expected_labels(known, prior @ noise.matrix, others)) is not None:
        tables[REGION] = by_region(prior, expected, noise.matrix) * ~lesson.fixed[:, None]
    if (of_groups := by_groups(informed, given[:size], noise, known.columns)).any():
        tables[GROUPS] = np.vstack([of_groups * ~known.fixed[:, None], np.zeros_like(known.trusted.label)])
    taught = Evidence(given, by_class(label), {name: by_class(table) for name, table in tables.items()})
    return TaughtEvidence(taught[:size], taught[size:], known.mix, weights, learner)


@dataclass(frozen=True)
class _Lesson:
    all: Evidence
    """The examples, then the trusted ones."""
    fixed: Mask
    rows: Ints
    """Those that are voted on or trusted."""
    seen: Floats
    """For these, the likelihood of their votes or their trusted label."""

    @classmethod
    def of(cls, known: EvidenceSet, votes: Votes) -> "_Lesson":
        votes, size, classes = votes.naming_classes(), len(known.examples), len(known.mix)
        voted = np.unique(votes.example)
        odds = np.log(VOTER_ACCURACY / (1 - VOTER_ACCURACY) * (classes - 1))
        of_votes = normalised(odds * votes.among(voted).tally(len(voted), classes))[0]
        rows = np.append(voted, size + np.arange(len(known.trusted)))
        fixed = np.append(known.fixed, np.zeros(len(known.trusted), dtype=bool))
        seen = np.vstack([of_votes, np.eye(classes)[known.trusted.given]])
        return cls(known.examples + known.trusted, fixed, rows, seen)

    def informed(self, prior: Floats) -> Floats:
        """With each row's own votes or trusted label."""
        informed = prior.copy()
        informed[self.rows] = (prior[self.rows] + 1e-9) * self.seen + 1e-12 * prior[self.rows]
        informed[self.rows] /= informed[self.rows].sum(axis=1, keepdims=True)
        return informed


def _likelier_label(known: EvidenceSet, lesson: _Lesson, informed: Floats, noise: Confusion) -> Floats:
    """The table that the run began with, unless the new one clearly predicts the labels better."""
    free = ~known.fixed
    new, old = (
        evidence_of(informed[free], one[free]) for one in (noise.likelihood, np.exp(known.examples.label))
    )
    if new <= old + CLEAR_GAIN:
        return lesson.all.label
    fitted = np.log(np.vstack([noise.likelihood, noise.matrix.T[known.trusted.given]]))
    return np.where(lesson.fixed[:, None], lesson.all.label, fitted)


def _first_label(known: EvidenceSet, lesson: _Lesson) -> Floats:
    """Where a good source differs from the labels, each is at first taken to be wrong half of the time.

    The teachers alone make the labels look nearly flawless, and the fit would hardly move from there.
    """
    given, by_chance, rates = known.examples.given, 1 - known.mix @ known.mix, []
    for name, table in known.examples.sources.items():
        spoke = table.any(axis=1)
        differs = spoke & (table.argmax(axis=1) != given)
        if name != TEACHERS and 0 < differs.sum() < spoke.sum() * by_chance / 2:
            rates.append(differs.mean())
    label = lesson.all.label
    if not rates:
        return label
    blind = np.log(np.median(rates) / 2 / by_chance * known.mix[lesson.all.given, None])
    return np.where(lesson.fixed[:, None], label, np.maximum(label, blind))


def _text_terms(known: EvidenceSet, lesson: _Lesson) -> tuple[KernelRidge | None, list[Term]]:
    """One model learns the classes afresh, and one where the teachers are wrong."""
    if known.features is None or len(lesson.rows) < FEWEST_TO_LEARN:
        return None, []
    voted, trusted = np.split(np.arange(len(lesson.rows)), [len(lesson.rows) - len(known.trusted)])
    kept = np.append(voted[:: len(voted) // MOST_VOTED + 1], trusted)
    rows, seen, classes = lesson.rows[kept], lesson.seen[kept], len(known.mix)
    learner, expected = KernelRidge(known.features, rows, seen, len(trusted)), np.exp(known.expected)
    mean = seen.mean(axis=0)
    afresh, mended = np.hsplit(learner.predict(np.hstack([seen - mean, seen - expected[rows]])), 2)
    return learner, [
        Term(lesson.all.teachers, 1, 0.5, 0),
        Term(known.expected, 0, 0.3),
        Term(afresh + mean, 0, 5, 0),
        Term(mended, 0, 5, 0),
        Term(np.log(np.maximum(expected + mended, 0) + 0.3 / classes), 0, 1, 0),
    ]


def _expected_labels(known: EvidenceSet, implied: Floats, sources: dict[str, Floats]) -> Floats | None:
    """The chance of each given label, if the text or a source clearly predicts it better than `implied`."""
    size = len(known.examples)
    complete = [table for table in sources.values() if table[:size].any(axis=1).mean() >= COMPLETE]
    terms = [Term(np.log(implied), 1, 1), *(Term(table, 0, 1, 0) for table in [known.expected, *complete])]
    rows = np.arange(0, size, size // SAMPLE + 1)
    labels = np.eye(len(known.mix))[known.examples.given[rows]]
    expected = normalised(weighted(terms, fit_weights(terms, rows, 0.0, labels)))[0]
    gain = evidence_of(expected[rows], labels) - evidence_of(implied[rows], labels)
    return expected if gain > CLEAR_GAIN else None
