"""Teachers' probabilities, kept by teacher version and text so that no run scores a text twice."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Device, ScoringSettings
from urc2_tasks.core.job import Job, Track
from urc2_tasks.core.text_hashes import places, with_hashes
from urc2_tasks.core.workspace import Run
from urc2_tasks.memory import give_back
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.task import Task
from urc2_tasks.teachers.spec import Ensemble, Fold, ScoreRequest, Teacher, probability_columns

log = logging.getLogger(__name__)

PRECISION_SAMPLE = 256


class ScoreJob(Job):
    teacher: Teacher
    shard: str
    first_shard: str
    precision_key: str
    """Whichever shard starts first settles the precision for all of them, on a sample of the first."""
    settings: ScoringSettings
    max_length: int
    device: Device
    by_fold: bool = False
    total: int = 0
    """The rows of all the shards."""

    @property
    def model_key(self) -> str:
        return self.precision_key

    @property
    def needs_models(self) -> bool:
        return self.teacher.needs_torch

    def fill(self, store: Store, track: Track, folder: Path) -> Facts:
        def sample() -> list[list[str]]:
            first = store.table(self.first_shard)
            return self.texts(first.sample(min(PRECISION_SAMPLE, len(first)), random_state=0))

        rows = with_hashes(store.table(self.shard))
        unseen = self.teacher.out_of_sample(store, rows)
        request = ScoreRequest(
            *(store, self.task, self.texts(rows), self.settings, self.max_length, self.device),
            *(track(self.title), sample, self.precision_key, self.by_fold),
            total=self.total,
        )
        probabilities, truncated = self.teacher.score(request)
        table = pd.DataFrame(probabilities, columns=probability_columns(len(self.task.classes)))
        save_table(
            folder, table.assign(text_hash=rows["text_hash"], truncated=truncated, out_of_sample=unseen)
        )
        return chosen.facts if (chosen := store.find(self.precision_key)) else {"precision": "fp32"}


class FoldScores(Fold):
    parts: list[str]


class Scoring(BaseModel):
    """Where an ensemble's scores for a run's examples are, once the jobs are done."""

    teachers: dict[str, Teacher]
    parts: dict[str, list[str]]
    jobs: list[ScoreJob]
    folds: dict[str, list[FoldScores]] = {}

    def load(self, store: Store, rows: pd.DataFrame, task: Task) -> tuple[Floats, Mask]:
        """Probabilities (teachers, rows, classes), NaN where there are none, and the rows that were cut."""
        return self.with_flags(store, rows, task)[:2]

    def with_flags(
        self, store: Store, rows: pd.DataFrame, task: Task, *, by_fold: bool = False
    ) -> tuple[Floats, Mask, Mask]:
        """The same, and the rows that are out of sample. `by_fold` puts folds in their teacher's place."""
        stack = np.empty((len(self.teachers), len(rows), len(task.classes)))
        truncated, unseen = np.zeros(len(rows), dtype=bool), np.ones(len(rows), dtype=bool)
        for layer, (name, teacher) in zip(stack, self.teachers.items(), strict=True):
            if by_fold and name in self.folds:
                table = pd.concat([_left_out(store, fold) for fold in self.folds[name]])
            else:
                table = _stored(store, self.parts[name])
            key = "text_hash" if teacher.reads_texts else "id"
            found = table.drop(columns=key).reset_index(drop=True).reindex(places(rows[key], table[key]))
            layer[:] = found[probability_columns(len(task.classes))]
            if "truncated" in found:
                truncated |= found["truncated"].isin([True]).to_numpy()
            unseen &= _out_of_sample(store, teacher, rows, found)
            size = len(table)
            del table, found
            give_back(size)
        if not task.is_multi_label:
            stack /= stack.sum(axis=2, keepdims=True)
        return stack, truncated, unseen


def judging_scores(run: Run, rows: pd.DataFrame) -> tuple[Floats, Mask, Mask]:
    """For rows of the snapshot: the probabilities (teachers, rows, classes) by which their labels are judged,
    which rows were cut, and which were scored by no teacher that trained on their text or a duplicate."""
    scoring = run.frozen("scores-before", Scoring)
    return scoring.with_flags(run.store, rows, run.dataset.task, by_fold=True)


def plan_scores(run: Run) -> list[Job]:
    ensemble = run.frozen("teachers-before", Ensemble)
    for title, teacher in ensemble.models().items():
        if problem := teacher.problem(run.store):
            log.warning("The teacher %s did not train well: %s", title, problem)
    return list(run.freeze("scores-before", lambda: plan_scoring(run, ensemble), Scoring).jobs)


def plan_scoring(run: Run, ensemble: Ensemble, texts: pd.DataFrame | None = None) -> Scoring:
    """By default for all the texts of the snapshot."""
    if texts is None:
        texts = distinct_texts(run) if ensemble.reads_texts else pd.DataFrame()
    plan = Scoring(teachers=ensemble.teachers, parts={}, jobs=[])
    for name, teacher in ensemble.teachers.items():
        plan.parts[name] = (
            _plan(run, plan, name, teacher, texts) if teacher.reads_texts else [teacher.base.digest]
        )
    for name, title, fold in ensemble.titled_folds():
        its = texts[fold.holds(run.store, texts)]
        parts = _plan(run, plan, title, fold.teacher, its, by_fold=fold.teacher.has_own_folds)
        plan.folds.setdefault(name, []).append(FoldScores(teacher=fold.teacher, rows=fold.rows, parts=parts))
    return plan


def distinct_texts(run: Run) -> pd.DataFrame:
    rows = run.store.table(run.key("snapshot"), columns=["example_id", "revision_id", "text_hash"])
    rows = rows[~rows["example_id"].isin(run.erased()) & ~rows["text_hash"].duplicated()]
    return pd.concat([rows[["text_hash"]], run.texts(rows["revision_id"])], axis=1)


def unscored(run: Run, teacher: Teacher, texts: pd.DataFrame) -> pd.DataFrame:
    return _without(run.store, texts, run.store.finished_under(_prefix(run, teacher)))


def _prefix(run: Run, teacher: Teacher, *, by_fold: bool = False) -> str:
    settings, variant = run.settings, [*["by fold"] * by_fold, *teacher.scores_version]
    version = fingerprint(teacher, settings.max_length, settings.scoring.precision, *variant)
    return f"{run.dataset.name}/scores/{version}"


def _plan(
    run: Run, plan: Scoring, title: str, teacher: Teacher, texts: pd.DataFrame, *, by_fold: bool = False
) -> list[str]:
    """Add jobs for the texts that this teacher has yet to score, and return all the parts of its scores."""
    settings, prefix = run.settings, _prefix(run, teacher, by_fold=by_fold)
    parts = run.store.finished_under(prefix)
    texts, size = _without(run.store, texts, parts), settings.scoring.shard_size
    shards = [
        run.store.put_table(f"{run.dataset.name}/texts", texts.iloc[start : start + size])
        for start in range(0, len(texts), size)
    ]
    for number, shard in enumerate(shards, 1):
        job = ScoreJob(
            title=f"Score with {title}" + (f", shard {number} of {len(shards)}" if len(shards) > 1 else ""),
            output=f"{prefix}/{shard.rpartition('/')[2]}",
            task=run.dataset.task,
            teacher=teacher,
            shard=shard,
            first_shard=shards[0],
            precision_key=run.key(f"precision-{prefix.rpartition('/')[2]}"),
            settings=settings.scoring,
            max_length=settings.max_length,
            device=settings.device,
            by_fold=by_fold,
            total=len(texts),
        )
        plan.jobs.append(job)
        parts.append(job.output)
    return parts


def _without(store: Store, texts: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    for part in parts:
        texts = texts[places(texts["text_hash"], store.table(part, columns=["text_hash"])["text_hash"]) < 0]
    return texts


def _stored(store: Store, parts: list[str]) -> pd.DataFrame:
    return pd.concat([store.table(part) for part in parts])


def _left_out(store: Store, fold: FoldScores) -> pd.DataFrame:
    table = _stored(store, fold.parts)
    return table[fold.holds(store, table)]


def _out_of_sample(store: Store, teacher: Teacher, rows: pd.DataFrame, found: pd.DataFrame) -> Mask:
    """Probability files carry no flag, nor do scores that were stored before there was one."""
    if "out_of_sample" in found and found["out_of_sample"].notna().all():
        return found["out_of_sample"].to_numpy(bool)
    return teacher.out_of_sample(store, rows)
