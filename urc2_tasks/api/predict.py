"""The teachers and the calibrator of a release, at work on any texts."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.config import Device, Settings
from urc2_tasks.core.job import Track, log_progress, naming_the_extra, quieten
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.cells import as_text
from urc2_tasks.formats.predict_input import read_queries
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.ledger.results import curations, teachers
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.uncertainty import decompose
from urc2_tasks.stages.curate.calibrate import Calibration
from urc2_tasks.task import Task
from urc2_tasks.teachers.calibrators import Calibrator
from urc2_tasks.teachers.score import PRECISION_SAMPLE
from urc2_tasks.teachers.spec import ScoreRequest, Teacher

USUAL: Mapping[str, str] = MappingProxyType({})
FEW_ROWS = 4 * PRECISION_SAMPLE
"""Up to here, checking a low precision would cost more than it saves."""


@dataclass(frozen=True)
class Predictor:
    run_id: int
    task: Task
    teachers: dict[str, Teacher]
    calibrator: Calibrator
    settings: Settings
    store: Store
    device: Device = "auto"
    track: Track = log_progress

    @classmethod
    def latest(
        cls, workspace: Workspace, name: str, device: Device = "auto", track: Track = log_progress
    ) -> Self:
        dataset = workspace.dataset(name)
        with workspace.ledger.read() as connection:
            release = curations.latest_release(connection, dataset)
            if release is None:
                raise InputError(
                    f"{name} has no release yet, so no teachers to predict with: urc2 run {name}"
                )
            specs = teachers.specs_after(connection, release.run_id)
        settings, store = workspace.run(release.run_id).settings, workspace.store
        # The pool's weights are in the order of the settings.
        members = {entry.title: Teacher.model_validate(specs[entry.title]) for entry in settings.teachers}
        calibrator = Calibration.model_validate(store.get(release.artifact).facts).calibrator
        task = dataset.at_run(release.run_id).task
        return cls(release.run_id, task, members, calibrator, settings, store, device, track)

    def predict(self, frame: pd.DataFrame, columns: Mapping[str, str] = USUAL) -> pd.DataFrame:
        """Each row's id and texts, `label`, `p_<class>`, `aleatoric` and `epistemic`, under its own index.

        In a multi-label task `p_<class>` is each class's own chance, and `label` lists those from 0.5.
        Columns are found as `urc2 ingest` finds them; `columns` names others, such as {"text": "body"}.
        """
        return self._predict(read_queries(frame, self.task, ReadOptions(columns=columns)))

    def predict_file(
        self,
        path: str | Path,
        columns: Mapping[str, str] = USUAL,
        encoding: str = "utf-8",
        no_header: bool | None = None,
    ) -> pd.DataFrame:
        options = ReadOptions(columns=columns, encoding=encoding, no_header=no_header)
        return self._predict(read_queries(Path(path), self.task, options))

    def _predict(self, queries: pd.DataFrame) -> pd.DataFrame:
        stack, classes = self._stack(queries), self.task.classes
        calibrated, measured = (
            self.calibrator.apply(stack),
            decompose(stack, multi_label=self.task.is_multi_label),
        )
        found = pd.DataFrame(calibrated, queries.index, [f"p_{name}" for name in classes])
        if self.task.is_multi_label:
            sets = [sorted(compress(classes, row)) for row in calibrated >= 0.5]
            queries = queries.assign(label=pd.Series(sets, queries.index, object))
        else:
            queries = queries.assign(label=np.array(classes)[calibrated.argmax(axis=1)])
        return pd.concat([queries, found], axis=1).assign(
            aleatoric=measured.aleatoric, epistemic=measured.epistemic
        )

    def _stack(self, queries: pd.DataFrame) -> Floats:
        if queries.empty:
            return np.empty((len(self.teachers), 0, len(self.task.classes)))
        quieten()
        # Those that go by id first: they may refuse the rows, and the models take long.
        order = sorted(self.teachers, key=lambda name: self.teachers[name].reads_texts)
        with naming_the_extra():
            scores = {name: self.teachers[name].score(self._request(name, queries))[0] for name in order}
        stack = np.array([scores[name] for name in self.teachers], float)
        return stack if self.task.is_multi_label else np.asarray(stack / stack.sum(axis=2, keepdims=True))

    def _request(self, name: str, queries: pd.DataFrame) -> ScoreRequest:
        texts, rows = [queries[field].tolist() for field in self.task.fields], len(queries)
        return ScoreRequest(
            *(self.store, self.task, texts, self.settings.scoring, self.settings.max_length, self.device),
            progress=self.track(f"Predict with {name}"),
            sample=lambda: [
                column[:: rows // PRECISION_SAMPLE] if rows > FEW_ROWS else [] for column in texts
            ],
            name=name,
            ids=[as_text(key) or "" for key in queries["id"]] if "id" in queries else None,
        )


def load_ensemble(dataset: str, device: Device = "auto") -> Predictor:
    """The promoted teachers and the calibrator of the dataset's latest release."""
    return Predictor.latest(Workspace.open(), dataset, device)
