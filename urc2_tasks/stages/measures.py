"""The figures that a run records of its teachers: uncertainty, and quality under each calibrator."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.calibration import fit_temperature, quality, scale
from urc2_tasks.methods.uncertainty import decompose
from urc2_tasks.stages.calibrators import ENSEMBLE, SUBJECTS, Method, fit_calibrator, on_dev
from urc2_tasks.stages.train import usable
from urc2_tasks.task import SPLITS

COLUMNS = ["subject", "split", "calibrated", "metric", "value", "examples"]
LEARNED: tuple[Method, ...] = ("histogram", "pool")

Measure = tuple[str, str, bool, str, float, int]


def measure(
    names: Sequence[str], teachers: Floats, rows: pd.DataFrame, high_e: float, seed: int
) -> pd.DataFrame:
    """On the rows that every teacher has scored."""
    scored, labels = ~np.isnan(teachers).any(axis=(0, 2)), rows["label"].to_numpy()
    splits = {split: usable(rows, split).to_numpy() & scored for split in SPLITS}
    splits = {split: where for split, where in splits.items() if where.any()}
    found = list(_landscape(teachers, splits, high_e))
    for subject, probabilities in [*zip(names, teachers, strict=True), (ENSEMBLE, teachers.mean(axis=0))]:
        found += _raw_and_scaled(subject, probabilities, labels, splits)
    if "dev" in splits:
        for method in LEARNED:
            found += _learned(method, teachers, labels, splits, seed)
    return pd.DataFrame(found, columns=COLUMNS)


def _landscape(teachers: Floats, splits: dict[str, Mask], high_e: float) -> Iterator[Measure]:
    measured = decompose(teachers)
    for split, where in splits.items():
        for metric, values in [
            ("mean_total", measured.total),
            ("mean_aleatoric", measured.aleatoric),
            ("mean_epistemic", measured.epistemic),
            ("mean_epistemic_share", measured.share),
            ("high_e_share", measured.epistemic > high_e),
        ]:
            yield ENSEMBLE, split, False, metric, float(values[where].mean()), int(where.sum())


def _raw_and_scaled(
    subject: str, probabilities: Floats, labels: Ints, splits: dict[str, Mask]
) -> Iterator[Measure]:
    forms = {False: probabilities}
    if (dev := splits.get("dev")) is not None:
        temperature = fit_temperature(probabilities[dev], labels[dev])
        forms[True] = scale(probabilities, temperature)
        yield subject, "dev", True, "temperature", temperature, int(dev.sum())
    for calibrated, form in forms.items():
        for split, where in splits.items():
            for metric, value in quality(form[where], labels[where]).items():
                yield subject, split, calibrated, metric, value, int(where.sum())


def _learned(
    method: Method, teachers: Floats, labels: Ints, splits: dict[str, Mask], seed: int
) -> Iterator[Measure]:
    calibrator = fit_calibrator(method, teachers[:, splits["dev"]], labels[splits["dev"]])
    for split, where in splits.items():
        its = teachers[:, where]
        form = on_dev(method, its, labels[where], seed) if split == "dev" else calibrator.apply(its)
        for metric, value in quality(form, labels[where]).items():
            yield SUBJECTS[method], split, True, metric, value, int(where.sum())
