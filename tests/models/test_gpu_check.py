"""`make gpu-check`, as far as it runs with no GPU."""

import gc
import re

import huggingface_hub
import pytest
import torch
import typer

from benchmarks.gpu_check import check

pytestmark = pytest.mark.models


def run(capsys, names=None, **options):
    with pytest.raises(typer.Exit) as ended:
        check.main(names, **options)
    return ended.value.exit_code, *capsys.readouterr()


def test_it_refuses_with_no_gpu_or_an_unknown_part(capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    code, out, err = run(capsys)
    assert (code, out) == (2, "")
    assert "needs a GPU" in err
    assert "--small" in err
    assert "There is no 'speed'" in run(capsys, ["speed"], small=True)[2]


def test_the_small_check_runs_offline_and_goes_on_after_a_failure(capsys, monkeypatch, home):
    def fails(subjects):
        raise RuntimeError("CUDA error\nand a long story")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(gc, "collect", lambda: 0)  # Each job and each measurement has a full collection.
    monkeypatch.setitem(check.PARTS, "tests", fails)
    code, out, err = run(capsys, small=True, teacher=["deberta-v3-large"])
    results = dict(re.findall(r"^\| (\w+) \| (passed|FAILED) ", out, re.MULTILINE))
    assert results == dict.fromkeys(check.PARTS, "passed") | {"tests": "FAILED"}, err
    assert code == 1
    assert "| RuntimeError: CUDA error |" in out
    assert "published: 90 labels" in out
    assert not home.exists()
