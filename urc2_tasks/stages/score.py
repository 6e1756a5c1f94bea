"""Teachers' probabilities, kept by teacher version and text so that no run scores a text twice."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Device, ScoringSettings
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.stages.job import Job, Track
from urc2_tasks.stages.shipping import at_hand
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.stages.sources import probability_columns
from urc2_tasks.stages.teacher import Ensemble, Teacher
from urc2_tasks.stages.workspace import Run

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

    def execute(self, store: Store, track: Track) -> None:
        store.make(self.output, lambda folder: self._score(store, track, folder))

    def _score(self, store: Store, track: Track, folder: Path) -> Facts:
        rows = store.table(self.shard)
        method = self._with_linear_head if self.teacher.kind == "embedding" else self._with_classifier
        probabilities, truncated, facts = method(store, track, self.texts(rows))
        table = pd.DataFrame(probabilities, columns=probability_columns(len(self.task.classes)))
        save_table(folder, table.assign(text_hash=rows["text_hash"], truncated=truncated))
        return facts

    def _with_linear_head(
        self, store: Store, track: Track, texts: list[list[str]]
    ) -> tuple[Floats, Mask, Facts]:
        from urc2_tasks.models.linear import score_linear

        with store.folder(self.teacher.artifact) as head, at_hand(store, self.teacher.base) as encoder:
            scores = score_linear(encoder, head, texts, device=self.device, progress=track(self.title))
        return scores, np.zeros(len(scores), dtype=bool), {"precision": "fp32"}

    def _with_classifier(
        self, store: Store, track: Track, texts: list[list[str]]
    ) -> tuple[Floats, Mask, Facts]:
        from urc2_tasks.models.scoring import choose_precision, score

        with self.teacher.classifier(store, len(self.task.classes)) as (checkpoint, head):

            def choose(_folder: Path) -> Facts:
                first = store.table(self.first_shard)
                sample = self.texts(first.sample(min(PRECISION_SAMPLE, len(first)), random_state=0))
                chosen = choose_precision(
                    checkpoint, sample, settings=self.settings, max_length=self.max_length, device=self.device
                )
                return {"precision": chosen}

            facts = store.make(self.precision_key, choose).facts
            scores, truncated = score(
                *(checkpoint, head, texts),
                precision=facts["precision"],
                token_budget=self.settings.token_budget,
                max_length=self.max_length,
                device=self.device,
                progress=track(self.title),
            )
        return scores, truncated, facts


class Scoring(BaseModel):
    """Where an ensemble's scores for a run's examples are, once the jobs are done."""

    teachers: dict[str, Teacher]
    parts: dict[str, list[str]]
    jobs: list[ScoreJob]

    def load(self, store: Store, rows: pd.DataFrame, classes: int) -> tuple[Floats, Mask]:
        """Probabilities (teachers, rows, classes), NaN where there are none, and the rows that were cut."""
        stack = np.empty((len(self.teachers), len(rows), classes))
        truncated = np.zeros(len(rows), dtype=bool)
        for layer, (name, teacher) in zip(stack, self.teachers.items(), strict=True):
            key = "id" if teacher.kind == "posteriors" else "text_hash"
            table = pd.concat([store.table(part) for part in self.parts[name]]).drop_duplicates(key)
            layer[:] = table.set_index(key)[probability_columns(classes)].reindex(rows[key])
            if "truncated" in table:
                truncated |= rows[key].isin(table.loc[table["truncated"], key]).to_numpy()
        return stack / stack.sum(axis=2, keepdims=True), truncated


def plan_scores(run: Run) -> list[Job]:
    ensemble = run.frozen("teachers-before", Ensemble)
    for name, teacher in ensemble.teachers.items():
        if problem := teacher.problem(run.store):
            log.warning("The teacher %s did not train well: %s", name, problem)
    return list(run.freeze("scores-before", lambda: plan_scoring(run, ensemble), Scoring).jobs)


def plan_scoring(run: Run, ensemble: Ensemble) -> Scoring:
    texts = load_snapshot(run)[["text_hash", "text_a", "text_b"]].drop_duplicates("text_hash")
    settings = run.settings
    plan = Scoring(teachers=ensemble.teachers, parts={}, jobs=[])
    for name, teacher in ensemble.teachers.items():
        if teacher.kind == "posteriors":
            plan.parts[name] = [teacher.base.digest]
            continue
        version = fingerprint(teacher, settings.max_length, settings.scoring.precision)
        prefix = f"{run.dataset.name}/scores/{version}"
        plan.parts[name] = run.store.finished_under(prefix)
        shards = _shards(run, texts, plan.parts[name])
        for number, shard in enumerate(shards, 1):
            job = ScoreJob(
                title=f"Score with {name}"
                + (f", shard {number} of {len(shards)}" if len(shards) > 1 else ""),
                output=f"{prefix}/{shard.rpartition('/')[2]}",
                task=run.dataset.task,
                teacher=teacher,
                shard=shard,
                first_shard=shards[0],
                precision_key=run.key(f"precision-{version}"),
                settings=settings.scoring,
                max_length=settings.max_length,
                device=settings.device,
            )
            plan.jobs.append(job)
            plan.parts[name].append(job.output)
    return plan


def _shards(run: Run, texts: pd.DataFrame, scored: list[str]) -> list[str]:
    for part in scored:
        texts = texts[~texts["text_hash"].isin(run.store.table(part, columns=["text_hash"])["text_hash"])]
    size = run.settings.scoring.shard_size
    return [
        run.store.put_table(f"{run.dataset.name}/texts", texts.iloc[start : start + size])
        for start in range(0, len(texts), size)
    ]
