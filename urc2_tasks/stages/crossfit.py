"""Planning the models that judge a round in place of a teacher that has trained on it."""

import logging

import numpy as np
import pandas as pd

from urc2_tasks.core.label_sets import class_sizes
from urc2_tasks.core.text_hashes import first_texts
from urc2_tasks.core.workspace import Run
from urc2_tasks.errors import some
from urc2_tasks.methods.arrays import Ints
from urc2_tasks.methods.folds import assign_folds
from urc2_tasks.models.copies import copy_groups
from urc2_tasks.models.teacher.ngrams import latent_vectors
from urc2_tasks.stages.scope import to_judge
from urc2_tasks.teachers.resolve import Member, ResolvedModels
from urc2_tasks.teachers.spec import Fold, Teacher
from urc2_tasks.teachers.train import FEW, trained_versions, usable

log = logging.getLogger(__name__)


def plan_folds(run: Run, current: dict[str, Teacher], rows: pd.DataFrame) -> dict[str, list[Fold]]:
    judged = rows[to_judge(run, rows)]
    members = run.frozen("sources", ResolvedModels).members
    members = [member for member in members if current[member.name].trained_on(run.store, judged).any()]
    others = [member for member in members if not member.base.has_own_folds]
    return (_trained_by_fold(run, others, rows) if others else {}) | {
        member.name: [Fold(teacher=current[member.name], rows=_stored(run, rows))]
        for member in members
        if member.base.has_own_folds
    }


def name_rare_classes(run: Run, rows: pd.DataFrame) -> None:
    labels, classes = rows.loc[usable(rows, "train"), "label"], run.dataset.task.classes
    trains = any(member.trainable for member in run.frozen("sources", ResolvedModels).members)
    enough = max(FEW, run.settings.folds) if trains else 1
    counts = class_sizes(run.dataset.task, labels)
    rare = [f"{name} ({count})" for name, count in zip(classes, counts, strict=True) if count < enough]
    if rare and len(labels):
        log.warning("These classes have too few training examples to learn from: %s.", some(rare, len(rare)))


def _trained_by_fold(run: Run, members: list[Member], rows: pd.DataFrame) -> dict[str, list[Fold]]:
    names, train = ", ".join(member.name for member in members), usable(rows, "train").to_numpy()
    groups = _groups(rows, train, run.settings.folds)
    count = min(run.settings.folds, len(np.unique(groups[train])))
    if count < 2:
        log.warning("There are too few distinct texts to cross-fit %s. Its scores are in sample.", names)
        return {}
    log.info("To judge labels that it trains on, %s is cross-fitted in %d folds.", names, count)
    numbers = assign_folds(groups, np.where(train, rows["label"], -1), count, run.settings.seed)
    planned: dict[str, list[Fold]] = {member.name: [] for member in members}
    for number in range(count):
        left_out = _stored(run, rows[numbers == number])
        for name, teacher in trained_versions(run, members, rows[numbers != number]).items():
            planned[name].append(Fold(teacher=teacher, rows=left_out))
    return planned


def _groups(rows: pd.DataFrame, train: np.ndarray, folds: int) -> Ints:
    """Rows whose first texts are the same or near copies stay together, unless they would overfill a fold."""
    codes, texts = pd.factorize(first_texts(rows), sort=True)
    near = copy_groups(texts.tolist(), latent_vectors(texts.tolist()))[codes]
    fitting = (one for one in (near, codes) if np.bincount(one[train]).max() <= train.sum() / folds)
    return next(fitting, pd.factorize(rows["twin"], sort=True)[0])


def _stored(run: Run, rows: pd.DataFrame) -> str:
    return run.store.put_table(f"{run.dataset.name}/folds", rows[["text_hash"]].drop_duplicates())
