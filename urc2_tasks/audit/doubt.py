"""How doubtful each label is, by quick models that never saw it or a near copy of its text."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from urc2_tasks.audit.corpus import Corpus, Doubts
from urc2_tasks.config import ReviewSettings, RoutingSettings
from urc2_tasks.core.label_sets import TaskSets
from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief.decision_rule import Decisions, Rules
from urc2_tasks.methods.belief.evidence import build_evidence
from urc2_tasks.methods.belief.label_noise import class_mix
from urc2_tasks.methods.belief.ordinal import nearness
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.belief.set_policy import build_set_evidence
from urc2_tasks.methods.belief.set_rule import SetDecisions
from urc2_tasks.methods.calibration.pooling import fit_pool
from urc2_tasks.methods.folds import assign_folds
from urc2_tasks.methods.kernel_ridge import Features
from urc2_tasks.methods.logistic import Axes, fit_head, fit_platt
from urc2_tasks.models.teacher import linear, ngrams
from urc2_tasks.models.teacher.data import log_chances

FOLDS, FEWEST, PENALTY = 5, 20, 1.0
RULES = Rules.among(RoutingSettings().model_dump() | ReviewSettings().model_dump())
PART = 50_000
"""A larger set is judged in random parts of this size. More rows teach a linear model little."""
MOST_FOR_NGRAMS = 20
"""Classes. With more, n-grams take longer than all the rest, and are left out if there are embeddings."""


def doubts_of(corpus: Corpus, usable: Mask) -> Doubts:
    """Only `usable` rows teach and are judged. Trusted dev rows show how the labels go wrong."""
    task, rows, sets = corpus.task, corpus.rows, TaskSets(corpus.task)
    found = Doubts(np.full(len(corpus), np.nan), np.full(len(corpus), -1), task)
    labels, usable = rows["label"].to_numpy(), usable & (rows["label"] >= 0).to_numpy()
    if usable.sum() < (1 if corpus.teachers else FEWEST) or len(np.unique(labels[usable])) < 2:
        return found
    trusted = rows["trusted"].to_numpy() & (~rows["trusted"].to_numpy()[usable]).any()
    dev = np.flatnonzero(usable & trusted & (rows["split"] == "dev").to_numpy())[:PART]
    groups, judged = corpus.copies.groups[corpus.twins], np.flatnonzero(usable & ~trusted)
    parts = np.random.default_rng(0).integers(len(judged) // PART + 1, size=groups.max() + 1)[groups[judged]]
    for part in (judged[parts == number] for number in np.unique(parts)):
        both = np.append(part, dev)
        teachers = [one[both] for one in corpus.teachers] or list(_teachers(corpus, both, groups, len(part)))
        ours, theirs = np.split(np.array(teachers, dtype=float), [len(part)], axis=1)
        given, everyone = labels[part], np.ones(len(part), dtype=bool)
        if task.is_multi_label:
            known = build_set_evidence(np.hstack([ours, theirs]), labels[both], np.isin(both, dev), sets)
            chances = expit(known.examples.teachers)
            made: Decisions = SetDecisions(chances, given, Votes(), RULES, sets)
        elif len(dev) < FEWEST:
            made = Decisions(_by_the_models(ours, given), given, Votes(), RULES)
        else:
            near = nearness(len(task.classes)) if task.kind == "ordinal" else None
            known = build_evidence(ours, given, theirs, labels[dev], 0, near)
            known = replace(known, features=Features.of([corpus.space.points[corpus.twins[both]]], 1))
            made = Judgement(known, RULES, everyone).decisions
        found.doubt[part], found.suggested[part] = made.doubt(given), made.suggestions(given)
    return found._replace(task=sets.task)


def _by_the_models(teachers: Floats, labels: Ints) -> Floats:
    """Without dev, the belief can take a labeller's errors for the models' own, and doubt no label.

    A class that takes in errors is swollen by them, so its size speaks for a label only half as much.
    """
    pooled = fit_pool(teachers, labels).apply(teachers) / np.sqrt(class_mix(labels, teachers.shape[2]))
    return np.asarray(pooled / pooled.sum(axis=1, keepdims=True))


def _teachers(corpus: Corpus, rows: Ints, groups: Ints, taught: int) -> Iterator[Floats]:
    """Each one's probabilities for these rows, of which only the first so many teach."""
    task = corpus.task
    classes, labels = len(task.classes), corpus.rows["label"].to_numpy()[rows]
    labels[taught:] = -1
    folds = assign_folds(np.unique(groups[rows], return_inverse=True)[1], labels, FOLDS, 0)
    splits = [((folds != fold) & (labels >= 0), folds == fold) for fold in range(FOLDS)]
    mass, logits = task.indicators(labels).astype(np.float32), np.zeros((len(rows), classes))

    def totals(learnt: Mask) -> Floats | None:
        return np.ones(learnt.sum()) if task.is_multi_label else None

    if corpus.vectors:
        features = linear.features_of(np.hsplit(corpus.space.points[corpus.twins[rows]], corpus.space.fields))
        axes = Axes.of(features)
        for learnt, left_out in splits:
            head = fit_head(features[learnt], mass[learnt], PENALTY, axes, totals(learnt))
            logits[left_out] = features[left_out] @ head[:, :-1].T + head[:, -1]
        yield np.exp(log_chances(logits, task.is_multi_label))
    if not corpus.vectors or classes <= MOST_FOR_NGRAMS:
        texts = [one.iloc[rows].tolist() for one in corpus.fields]
        counts = ngrams.Vocabulary.for_classes(texts, classes).features(texts)
        for learnt, left_out in splits:
            logits[left_out] = counts[left_out] @ ngrams.ridge(counts[learnt], mass[learnt], totals(learnt))
        if task.is_multi_label:
            scale, bias = fit_platt(logits[:taught], mass[:taught], np.ones(taught), 2 * ngrams.USUAL_SCALE)
            yield expit(scale * logits + bias)
        else:
            yield softmax(ngrams.USUAL_SCALE * logits + np.log(mass[:taught].sum(axis=0) + 0.1), axis=1)
