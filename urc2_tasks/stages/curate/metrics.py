"""The figures that a run records of its teachers: uncertainty, and quality under each calibrator."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.calibration.pooling import as_binary
from urc2_tasks.methods.calibration.temperature import fit_temperature, quality, scale
from urc2_tasks.methods.uncertainty import decompose
from urc2_tasks.task import SPLITS, Task
from urc2_tasks.teachers.calibrators import ENSEMBLE, SUBJECTS, Method, fit_calibrator, on_dev
from urc2_tasks.teachers.train import usable

COLUMNS = ["subject", "split", "calibrated", "metric", "value", "examples"]
LEARNED: tuple[Method, ...] = ("histogram", "pool")
MOST_CELLS = 200_000
"""Of a larger multi-label split, evenly spaced examples are measured."""

Measure = tuple[str, str, bool, str, float, int]


def measure(
    names: Sequence[str], teachers: Floats, rows: pd.DataFrame, high_e: float, seed: int
) -> pd.DataFrame:
    return Phase(names, teachers, rows, high_e, seed).metrics


class Phase:
    """Teachers beside labels, before or after a run, on the rows that every teacher has scored."""

    def __init__(
        self,
        names: Sequence[str],
        teachers: Floats,
        rows: pd.DataFrame,
        high_e: float,
        seed: int,
        task: Task | None = None,
    ) -> None:
        """Of a multi-label `task`, each cell becomes a row with two classes."""
        self.examples = rows
        if task and task.is_multi_label:
            teachers, rows = _as_cells(teachers, rows, task)
        self.teachers, self.rows, self.seed = teachers, rows, seed
        self.labels: Ints = rows["label"].to_numpy()
        self.uncertainty = decompose(teachers)
        self.scored = np.asarray(~np.isnan(teachers).any(axis=(0, 2)))
        splits = {split: usable(rows, split).to_numpy() & self.scored for split in SPLITS}
        self.splits = {split: where for split, where in splits.items() if where.any()}
        self.forms: dict[str, dict[tuple[str, bool], Floats]] = {s: {} for s in self.splits if s != "train"}
        """The probabilities on dev and test, by subject and whether they are calibrated."""
        found = list(self._landscape(high_e))
        for subject, probabilities in [*zip(names, teachers, strict=True), (ENSEMBLE, teachers.mean(axis=0))]:
            found += self._raw_and_scaled(subject, probabilities)
        for method in LEARNED if "dev" in self.splits else ():
            found += self._learned(method)
        self.metrics = pd.DataFrame(found, columns=COLUMNS)

    def released(self, split: str, method: Method) -> Floats:
        """Under that calibrator, or the mean where there is no dev set to fit one on."""
        forms = self.forms[split]
        return forms.get((SUBJECTS[method], method != "mean"), forms[ENSEMBLE, False])

    def predictions(self, split: str, method: Method) -> dict[str, Ints]:
        """The class that each teacher names, and the ensemble as released."""
        raw = {subject: form for (subject, calibrated), form in self.forms[split].items() if not calibrated}
        forms = raw | {ENSEMBLE: self.released(split, method)}
        return {subject: form.argmax(axis=1) for subject, form in forms.items()}

    def _landscape(self, high_e: float) -> Iterator[Measure]:
        measured = self.uncertainty
        for split, where in self.splits.items():
            for metric, values in [
                ("mean_total", measured.total),
                ("mean_aleatoric", measured.aleatoric),
                ("mean_epistemic", measured.epistemic),
                ("mean_epistemic_share", measured.share),
                ("high_e_share", measured.epistemic > high_e),
            ]:
                yield ENSEMBLE, split, False, metric, float(values[where].mean()), int(where.sum())

    def _raw_and_scaled(self, subject: str, probabilities: Floats) -> Iterator[Measure]:
        forms = {False: probabilities}
        if (dev := self.splits.get("dev")) is not None:
            temperature = fit_temperature(probabilities[dev], self.labels[dev])
            forms[True] = scale(probabilities, temperature)
            yield subject, "dev", True, "temperature", temperature, int(dev.sum())
        for calibrated, form in forms.items():
            for split, where in self.splits.items():
                yield from self._quality(subject, split, calibrated, form[where])

    def _learned(self, method: Method) -> Iterator[Measure]:
        dev = self.splits["dev"]
        calibrator = fit_calibrator(method, self.teachers[:, dev], self.labels[dev])
        for split, where in self.splits.items():
            its = self.teachers[:, where]
            form = (
                on_dev(method, its, self.labels[dev], self.seed) if split == "dev" else calibrator.apply(its)
            )
            yield from self._quality(SUBJECTS[method], split, True, form)

    def _quality(self, subject: str, split: str, calibrated: bool, form: Floats) -> Iterator[Measure]:
        if split in self.forms:
            self.forms[split][subject, calibrated] = form
        for metric, value in quality(form, self.labels[self.splits[split]]).items():
            yield subject, split, calibrated, metric, value, len(form)


def _as_cells(teachers: Floats, rows: pd.DataFrame, task: Task) -> tuple[Floats, pd.DataFrame]:
    splits, classes = rows.groupby("split")["split"], len(task.classes)
    kept = np.flatnonzero(splits.cumcount() % (splits.transform("size") * classes // MOST_CELLS + 1) == 0)
    cells = rows[["example_id", "round", "split", "weight", "leaked", "trusted"]].iloc[kept.repeat(classes)]
    labels = task.indicators(rows["label"].iloc[kept]).ravel().astype(int)
    return as_binary(teachers[:, kept]), cells.assign(label=labels).reset_index(drop=True)
