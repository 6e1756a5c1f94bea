import numpy as np
import pytest

from tests.tiny_llms import tiny_llm
from urc2_tasks.config import LlmSettings
from urc2_tasks.models import int8
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.llm import hf_loading, int8_reading
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.task import Task

pytestmark = [pytest.mark.models, pytest.mark.skipif(not int8.is_available(), reason="int8 needs AVX2")]

TASK = Task(fields=("text",), classes=("1", "2", "3"))
TEXTS = [[f"{n} " * (1 + n % 7)] for n in range(32)]


@pytest.fixture(autouse=True)
def _sooner_and_without_bf16(monkeypatch):
    monkeypatch.setattr(hf_loading, "native_low_precisions", lambda device: [])
    for name, value in {"EXACT_PROMPTS": 16, "LEAST_LEFT": 16, "FITTED": 4, "CLOSE_CALL": 0}.items():
        monkeypatch.setattr(int8_reading, name, value)


def read(folder, precision, architecture="t5"):
    how = {"method": "probabilities", "answer_format": "plain", "rotations": 1, "chunk_size": 8}
    checkpoint, settings = (
        resolve(str(tiny_llm(folder, architecture))),
        LlmSettings(**how, precision=precision),
    )
    lane = Adjudicator(checkpoint, TASK, settings, gives_up=False, device="cpu", seed=0)
    return np.array([verdict.probabilities for verdict in lane.judge(TEXTS, [()] * len(TEXTS))])


def drift(folder, architecture="t5"):
    return np.abs(read(folder, "auto", architecture) - read(folder, "fp32", architecture)).max(axis=1)


def test_a_long_job_goes_on_in_int8(tmp_path):
    moved = drift(tmp_path)
    assert not moved[:16].any()
    assert 1e-6 < moved[16:].min() <= moved.max() < 0.02


def test_a_job_that_is_nearly_done_stays_in_fp32(tmp_path, monkeypatch):
    monkeypatch.setattr(int8_reading, "LEAST_LEFT", 17)
    assert not drift(tmp_path).any()


def test_close_calls_are_read_again_in_fp32(tmp_path, monkeypatch):
    best = np.sort(np.log(read(tmp_path, "fp32")))[16:]
    gaps = best[:, -1] - best[:, -2]
    monkeypatch.setattr(int8_reading, "CLOSE_CALL", np.median(gaps))
    monkeypatch.setattr(int8_reading, "MOST_CLOSE_CALLS", 1)
    moved = drift(tmp_path)[16:]
    assert moved[gaps.argmin()] < 1e-6 < moved[gaps.argmax()]


def test_it_stays_in_fp32_if_int8_reads_otherwise_or_the_model_is_causal(tmp_path, monkeypatch):
    assert not drift(tmp_path / "llama", "llama").any()
    monkeypatch.setattr(int8, "LARGEST", 3)
    assert not drift(tmp_path / "t5").any()
