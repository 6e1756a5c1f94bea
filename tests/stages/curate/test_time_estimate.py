import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import pytest

from tests.stages.curate.test_llm_lane import jobs_for
from tests.teachers import colours
from tests.tiny_llms import tiny_llm
from tests.tiny_teachers import tiny_teacher
from urc2_tasks.core import throughput
from urc2_tasks.core.job import log_progress
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.runner import worker
from urc2_tasks.stages.curate import time_estimate
from urc2_tasks.stages.curate.llm.run_llm import llms_of
from urc2_tasks.stages.curate.start import snapshot
from urc2_tasks.stages.snapshot import load_snapshot

pytestmark = pytest.mark.models


@pytest.fixture
def begin(home, tmp_path, monkeypatch):
    """Loading is free, and each progress report comes a second after the last."""
    monkeypatch.setattr(throughput, "LOADING", 0)
    monkeypatch.setattr(throughput, "time", SimpleNamespace(monotonic=count().__next__))
    colours.load(space := Workspace.open(), colours.table(16, 4))
    teachers = [("model", tiny_teacher(tmp_path / "m", "roberta"))]

    def run(*overrides):
        snapshot(begun := colours.begin(space, colours.settings(teachers, *overrides)))
        return begun

    return run


def test_the_forecast_goes_from_the_size_to_measured_rates_and_leaves_out_what_is_done(begin):
    run = begin("folds=2", "training.batch_size=4", "scoring.token_budget=1")
    rows = load_snapshot(run)
    every, train = (throughput.tokens([one["text_a"], one["text_b"]]) for one in (rows, rows[:16]))
    forward = 2 * 2 * (4 * 32**2 + 2 * 32 * 64) / throughput.NOMINAL["cpu"]
    assert time_estimate.model_seconds(run) == pytest.approx(
        {
            "training": 6 * forward * train,
            "scoring": 2 * forward * every,
            "refresh": forward * (3 * train + every),
        }
    )
    colours.score(run)
    # Four steps, and twenty rows scored one at a time.
    assert time_estimate.model_seconds(run) == pytest.approx(
        {"training": 0, "scoring": 0, "refresh": 24}, rel=0.05
    )


def test_a_local_llm_is_timed_once_it_has_answered(begin, tmp_path):
    llm = ["llm.backend=transformers", f"llm.model={tiny_llm(tmp_path / 't5', 't5')}", "llm.demonstrations=0"]
    run = begin(*llm, "llm.chunk_size=1", "llm.max_new_tokens=2")
    [ours], rows = llms_of(run), load_snapshot(run).assign(support=1.0)
    assert 0 < time_estimate.llm_seconds(ours, 1000) < 0.01
    [job] = jobs_for(run, rows, rows["example_id"][:3])
    worker.execute(job, run.store, log_progress)
    assert time_estimate.llm_seconds(
        ours, run.store.table(job.output)["prompt_tokens"].sum()
    ) == pytest.approx(3)


def test_the_forecast_loads_no_torch():
    code = "import sys, urc2_tasks.stages.curate.time_estimate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
