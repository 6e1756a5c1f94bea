"""Making one calibrated probability of several teachers'."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from urc2_tasks.config import Settings
from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.calibration.binning import apply_bins, binned_out_of_fold, fit_bins
from urc2_tasks.methods.calibration.pooling import Pool, as_binary, fit_pool, pooled_out_of_fold
from urc2_tasks.methods.calibration.temperature import fit_temperature, scale

Method = Literal["mean", "temperature", "histogram", "pool"]

ENSEMBLE = "ensemble"
SUBJECTS: dict[Method, str] = {
    "mean": ENSEMBLE,
    "temperature": ENSEMBLE,
    "histogram": "ensemble_binned",
    "pool": "ensemble_pooled",
}
"""Under which subject each is measured."""


class Calibrator(BaseModel):
    method: Method = "mean"
    temperature: float = 1.0
    bins: list[list[float]] = []
    weights: list[float] = []
    bias: list[float] = []
    multi_label: bool = Field(False, exclude_if=lambda is_so: not is_so)
    """Then it treats each cell as an example with two classes."""

    def apply(self, teachers: Floats) -> Floats:
        """`teachers` is (teachers, examples, classes), with no gaps."""
        if self.multi_label:
            return self._apply(as_binary(teachers))[:, 1].reshape(teachers.shape[1:])
        return self._apply(teachers)

    def _apply(self, teachers: Floats) -> Floats:
        if self.method == "pool":
            return Pool(np.array(self.weights), np.array(self.bias)).apply(teachers)
        if self.method == "histogram":
            return apply_bins(np.array(self.bins), teachers.mean(axis=0))
        return scale(teachers.mean(axis=0), self.temperature)


def chosen_method(settings: Settings) -> Method:
    if settings.calibration.method != "auto":
        return settings.calibration.method
    return settings.policy.calibrator


def fit_calibrator(method: Method, teachers: Floats, labels: Ints) -> Calibrator:
    """With no examples to fit on, it is the mean."""
    if method == "mean" or not len(labels):
        return Calibrator()
    if method == "pool":
        pool = fit_pool(teachers, labels)
        return Calibrator(method=method, weights=pool.weights.tolist(), bias=pool.bias.tolist())
    if method == "histogram":
        return Calibrator(method=method, bins=fit_bins(teachers.mean(axis=0), labels).tolist())
    return Calibrator(method=method, temperature=fit_temperature(teachers.mean(axis=0), labels))


def on_dev(method: Method, teachers: Floats, labels: Ints, seed: int) -> Floats:
    """What a calibrator gives on the rows that it is fitted on. One that could overfit is cross-validated."""
    if method == "pool":
        return pooled_out_of_fold(teachers, labels, seed)
    if method == "histogram":
        return binned_out_of_fold(teachers.mean(axis=0), labels, seed)
    return fit_calibrator(method, teachers, labels).apply(teachers)
