"""Predicting from Python: `load_ensemble("dataset").predict(frame)`."""

from urc2_tasks.config import Device
from urc2_tasks.stages.predictor import Predictor
from urc2_tasks.stages.workspace import Workspace


def load_ensemble(dataset: str, device: Device = "auto") -> Predictor:
    """The promoted teachers and the calibrator of the dataset's latest release."""
    return Predictor.latest(Workspace.open(), dataset, device)
