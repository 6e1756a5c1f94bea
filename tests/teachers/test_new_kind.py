"""A kind of teacher is one file where the registry looks, and nothing else is edited."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import toy
from tests.manual.pages import forget_kinds
from urc2_tasks.artifacts import Store
from urc2_tasks.errors import DamagedError
from urc2_tasks.runner import worker
from urc2_tasks.teachers import kinds, spec

KIND = '''
"""Naive Bayes on character n-grams."""

import json
from collections import Counter

import numpy as np
from pydantic import PositiveInt
from scipy.special import softmax

from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.teacher.data import TrainingResult
from urc2_tasks.teachers.spec import Teacher


class Bayes(Teacher):
    setting = PositiveInt

    length: int

    @classmethod
    def resolve(cls, entry, dataset, store, pin, encoding):
        base = Checkpoint(source="n-grams")
        return cls(dataset=dataset.name, kind=entry.kind, base=base, length=entry.source)

    def train(self, request):
        counts = [Counter() for _ in request.task.classes]
        for text, label in zip(request.train.texts[0], request.train.labels):
            counts[label].update(self._grams(text))
        (request.folder / "counts.json").write_text(json.dumps(counts))
        return TrainingResult(
            steps=1, best_step=1, dev_nll=None, history=[], precision="fp32", stopped_early=False
        )

    def score(self, request):
        with request.store.folder(self.artifact) as folder:
            counts = json.loads((folder / "counts.json").read_text())

        def log_likelihood(text, seen):
            return sum(np.log((seen.get(gram, 0) + 1) / sum(seen.values())) for gram in self._grams(text))

        logits = [[log_likelihood(text, seen) for seen in counts] for text in request.texts[0]]
        return softmax(logits, axis=1), False

    def training_seconds(self, run, texts):
        return 600.0

    def check(self, store, task, settings, *, trains):
        if self.length > 9:
            raise ValueError("no word is that long")

    def _grams(self, text):
        return [text[start : start + self.length] for start in range(len(text) - self.length + 1)]
'''
WORKER = """
import sys, urc2_tasks.teachers.kinds
from urc2_tasks.runner import worker

urc2_tasks.teachers.kinds.__path__.append("added")
sys.exit(worker.main(sys.argv[1]) or "torch" in sys.modules)
"""
SETTINGS = """
profile = "cpu"
teachers = [{bayes = 4}]
folds = 2
review.budget = 0
loop.max_iterations = 1
report.enabled = false
"""


@contextmanager
def added_kind():
    """The checkout stays as it is: the package of kinds gets a second folder."""
    Path("added").mkdir()
    Path("added/bayes.py").write_text(KIND)
    kinds.__path__.append(str(Path("added").resolve()))
    try:
        forget_kinds()
        yield
    finally:
        kinds.__path__.pop()
        sys.modules.pop(f"{kinds.__name__}.bayes", None)
        forget_kinds()


def test_a_kind_in_one_new_file_curates_in_job_processes_and_predicts(urc2, home, monkeypatch):
    def execute(job, store, track):
        """One fold's two jobs get processes of their own, as under Airflow."""
        assert not job.needs_models
        if job.title.endswith("fold 1 of 2"):
            subprocess.run([sys.executable, "-c", WORKER, worker.save_job(store, "jobs", job)], check=True)
        else:
            job.execute(store, track)

    monkeypatch.setattr(worker, "execute", execute)
    Path("settings.toml").write_text(SETTINGS)
    Path("new.csv").write_text("text\nthe green cat\none blue bird\n")
    colours = np.tile(toy.CLASSES, 40)
    rows = pd.DataFrame(
        {"text": [f"a {colour} dog {n}" for n, colour in enumerate(colours)], "label": colours}
    )
    rows.loc[0, "label"] = "blue"
    rows.assign(id=rows.index, split=["train"] * 90 + ["dev"] * 30).to_csv("rows.csv", index=False)
    urc2("ingest", "toy", "rows.csv", "--labels", ",".join(toy.CLASSES))
    run = ("run", "toy", "--config", "settings.toml")
    assert "teachers.0.bayes: no such setting" in urc2(*run, code=2).err

    with added_kind():
        assert "bayes: Input should be greater" in urc2(*run, "--set=teachers.0.bayes=-1", code=2).err
        assert "no word is that long" in urc2("doctor", *run[1:], "--set=teachers.0.bayes=10", code=1).out
        assert "training 30 min" in urc2(*run).err
        urc2("predict", "toy", "new.csv", "out.csv")
    assert len(list(home.glob("artifacts/jobs/*.json"))) == 2
    judged = urc2.sql("SELECT id, out_of_sample FROM lane_decisions")
    assert judged["out_of_sample"].all()
    released = pd.read_parquet(home / "artifacts/toy/releases/latest/train.parquet").set_index("id")
    believed = np.stack(released["teacher_probabilities"][list(map(str, range(90)))]).argmax(axis=1)
    assert believed.tolist() == [0, 1, 2] * 30
    versions = urc2.sql("SELECT kind, spec FROM teacher_versions")
    assert {(kind, json.loads(its)["length"]) for kind, its in versions.to_numpy()} == {("bayes", 4)}
    assert pd.read_csv("out.csv")["label"].tolist() == ["green", "blue"]
    assert "no teachers of the kind 'bayes'" in urc2("predict", "toy", "new.csv", "other.csv", code=2).err


@pytest.mark.parametrize(
    ("kind", "head", "fingerprint"),
    [
        ("model", [2, 0, 1], "1ab159216d63d4dc57a32d88"),
        ("embedding", None, "27b2accbee48ce4eae916e37"),
        ("posteriors", None, "fb72e0755bd3e8bf1d707bf9"),
    ],
)
def test_a_stored_spec_keeps_its_form_and_its_fingerprint(kind, head, fingerprint):
    base = {"source": "some/model", "revision": None, "digest": "0a1b", "outputs": []}
    stored = {"dataset": "toy", "kind": kind, "base": base, "head": head, "training": None}
    teacher = spec.Teacher.model_validate(stored)
    assert (teacher.model_dump(mode="json"), teacher.fingerprint) == (stored, fingerprint)


def test_a_job_file_of_another_release_asks_to_be_planned_again(home):
    Store(str(home / "artifacts")).write("job.json", json.dumps({"kind": "CanvassJob", "job": {}}))
    command = [sys.executable, "-m", "urc2_tasks.runner.worker", "job.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "from another release" in done.stdout) == (DamagedError.job_code, True)
