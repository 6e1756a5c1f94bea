"""Fitting the temperature on dev, and measuring the teachers before and after the run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Facts, Store, save_table
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.methods.calibration import fit_temperature, quality, scale
from urc2_tasks.methods.uncertainty import decompose
from urc2_tasks.stages.decide import curated
from urc2_tasks.stages.job import Job, Track
from urc2_tasks.stages.score import Scoring
from urc2_tasks.stages.train import usable
from urc2_tasks.stages.workspace import Run
from urc2_tasks.task import SPLITS

ENSEMBLE = "ensemble"
COLUMNS = ["phase", "subject", "split", "calibrated", "metric", "value", "examples"]

Measure = tuple[str, str, bool, str, float, int]


class CalibrateJob(Job):
    snapshot: str
    decisions: str
    before: Scoring
    after: Scoring
    high_e: float

    @property
    def needs_models(self) -> bool:
        return False

    def execute(self, store: Store, track: Track) -> None:
        store.make(self.output, lambda folder: self._calibrate(store, folder))

    def _calibrate(self, store: Store, folder: Path) -> Facts:
        """Before means the earlier teachers on the earlier labels; after, the refreshed on the curated."""
        given = store.table(self.snapshot)
        phases = [
            ("before", self.before, given),
            ("after", self.after, curated(given, store.table(self.decisions))),
        ]
        measures = []
        for phase, scoring, rows in phases:
            teachers, _ = scoring.load(store, rows, len(self.task.classes))
            mean = teachers.mean(axis=0)
            scored = ~np.isnan(mean).any(axis=1)
            splits = {split: usable(rows, split).to_numpy() & scored for split in SPLITS}
            splits = {split: where for split, where in splits.items() if where.any()}
            found = list(self._landscape(teachers, splits))
            for subject, probabilities in [*zip(scoring.teachers, teachers, strict=True), (ENSEMBLE, mean)]:
                temperature = _temperature(probabilities, rows, splits)
                found += _quality(subject, probabilities, temperature, rows, splits)
            measures += [(phase, *measure) for measure in found]
        # The loops end on the ensemble after the run, which is the one that is published.
        save_table(folder, pd.DataFrame(measures, columns=COLUMNS), "metrics")
        calibrated = scale(mean, temperature or 1.0)
        save_table(folder, given[["example_id"]].assign(teacher_probabilities=list(calibrated))[scored])
        return {"temperature": temperature}

    def _landscape(self, teachers: Floats, splits: dict[str, Mask]) -> Iterator[Measure]:
        measured = decompose(teachers)
        for split, where in splits.items():
            for metric, values in [
                ("mean_total", measured.total),
                ("mean_aleatoric", measured.aleatoric),
                ("mean_epistemic", measured.epistemic),
                ("mean_epistemic_share", measured.share),
                ("high_e_share", measured.epistemic > self.high_e),
            ]:
                yield ENSEMBLE, split, False, metric, float(values[where].mean()), int(where.sum())


def _temperature(probabilities: Floats, rows: pd.DataFrame, splits: dict[str, Mask]) -> float | None:
    dev = splits.get("dev")
    return None if dev is None else fit_temperature(probabilities[dev], rows["label"].to_numpy()[dev])


def _quality(
    subject: str,
    probabilities: Floats,
    temperature: float | None,
    rows: pd.DataFrame,
    splits: dict[str, Mask],
) -> Iterator[Measure]:
    forms = {False: probabilities}
    if temperature is not None:
        forms[True] = scale(probabilities, temperature)
        yield subject, "dev", True, "temperature", temperature, int(splits["dev"].sum())
    for calibrated, form in forms.items():
        for split, where in splits.items():
            for metric, value in quality(form[where], rows["label"].to_numpy()[where]).items():
                yield subject, split, calibrated, metric, value, int(where.sum())


def plan_calibration(run: Run) -> list[Job]:
    job = CalibrateJob(
        title="Calibrate",
        output=run.key("calibration"),
        task=run.dataset.task,
        snapshot=run.key("snapshot"),
        decisions=run.key("decisions"),
        before=run.frozen("scores-before", Scoring),
        after=run.frozen("scores-after", Scoring),
        high_e=run.settings.loop.high_e,
    )
    return [job]
