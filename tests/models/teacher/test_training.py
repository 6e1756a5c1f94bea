import json
import random
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

from tests.models.gpu import GPU, NEEDS_GPU
from tests.models.teacher.fitting import DEV, TRAIN, fit, probabilities, weights
from tests.tiny_teachers import ARCHITECTURES, COLOURS, colour_rows, tiny_teacher
from urc2_tasks.errors import InputError
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher.data import LabelledRows

pytestmark = pytest.mark.models

WHOLE_RECIPE = {"epochs": 6, "batch_size": 16, "freeze_embeddings_steps": 3, "patience": 6}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_teacher(tmp_path_factory.mktemp("base"), "roberta")


@pytest.fixture
def train(base, tmp_path):
    numbers = count()

    def run(start=base, **options):
        folder = tmp_path / f"trained-{next(numbers)}"
        return fit(start, folder, **options), folder

    return run


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bf16"),
        pytest.param("cuda", "bf16", marks=NEEDS_GPU),
        pytest.param("cuda", "fp16", marks=NEEDS_GPU),
    ],
)
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "bart"])
def test_a_base_model_learns_a_rule_with_the_whole_recipe(train, tmp_path, architecture, device, precision):
    start = tiny_teacher(tmp_path / "start", architecture)
    result, folder = train(start, train=colour_rows(240), device=device, precision=precision, **WHOLE_RECIPE)
    assert (result.problem, result.precision) == (None, precision)
    assert resolve(str(folder)).outputs == COLOURS
    assert np.mean(probabilities(folder).argmax(axis=1) == DEV.labels) >= 0.95


def test_a_weight_of_zero_equals_removing_the_row(train):
    def with_ignored_rows(rows):
        texts = [
            np.insert(np.array(column, object), [0, 5, 5], "bad " * 40).tolist() for column in rows.texts
        ]
        return LabelledRows(
            texts, np.insert(rows.labels, [0, 5, 5], 1), np.insert(rows.weights, [0, 5, 5], 0)
        )

    (result, folder), (other, other_folder) = (
        train(),
        train(train=with_ignored_rows(TRAIN), dev=with_ignored_rows(DEV)),
    )
    assert result == other
    assert weights(folder) == weights(other_folder)


def test_a_soft_label_is_learnt_whatever_the_order_of_the_classes(train):
    shares = [0.1, 0.6, 0.3]
    rows = LabelledRows(
        [["a dog"] * 5], np.ones(5, int), np.r_[0, np.ones(4)], np.array([[1, 0, 0]] + [shares] * 4)
    )
    _, folder = train(train=rows, dev=colour_rows(0), classes=("b", "c", "a"), epochs=30, label_smoothing=0)
    assert probabilities(folder, rows)[0] == pytest.approx(shares, abs=0.05)


def test_the_heavier_of_two_conflicting_labels_wins_in_proportion(train):
    rows = LabelledRows([["a dog"] * 8], np.array([0, 1] * 4), np.array([1.0, 0.25] * 4))
    _, folder = train(
        train=rows, dev=rows, classes=("good", "bad"), epochs=30, label_smoothing=0, patience=30
    )
    assert probabilities(folder, rows)[0] == pytest.approx([0.8, 0.2], abs=0.03)


def test_early_stopping_saves_the_best_weights(train):
    contrary = replace(DEV, labels=(DEV.labels + 1) % 3, weights=np.linspace(0.3, 1, len(DEV)))
    result, folder = train(train=colour_rows(96), dev=contrary, epochs=20, evaluations_per_epoch=1)
    nlls = [entry["dev_nll"] for entry in result.history]
    assert result.stopped_early
    assert result.steps == result.best_step + 2 * 12
    assert result.dev_nll == min(nlls) == nlls[-3] < nlls[-1] - 0.01
    given = probabilities(folder)[np.arange(len(DEV)), contrary.labels]
    assert -np.log(given) @ contrary.weights / contrary.weights.sum() == pytest.approx(
        result.dev_nll, abs=1e-5
    )


def test_the_untrained_start_is_no_candidate(train):
    good, start = train(train=colour_rows(240), **WHOLE_RECIPE)
    result, _ = train(start, head=(0, 1, 2), train=replace(TRAIN, labels=(TRAIN.labels + 1) % 3))
    assert result.best_step > 0
    assert result.dev_nll > good.dev_nll


def test_without_dev_the_last_weights_are_saved(train):
    result, _ = train(dev=colour_rows(0), epochs=3)
    assert (result.steps, result.best_step, result.dev_nll, result.problem) == (9, 9, None, None)


@pytest.mark.parametrize("outputs", [None, ("blue", "red", "green")])
def test_the_order_of_the_classes_changes_nothing(train, tmp_path, outputs):
    start = tiny_teacher(tmp_path / "start", "deberta-v3", outputs)

    def in_order(classes):
        positions = np.array([classes.index(name) for name in COLOURS])
        rows, dev = (replace(part, labels=positions[part.labels]) for part in (TRAIN, DEV))
        head = outputs and tuple(map(outputs.index, classes))
        result, folder = train(start, head=head, classes=classes, train=rows, dev=dev)
        assert resolve(str(folder)).outputs == classes
        return result, load_file(folder / "model.safetensors")["classifier.weight"][positions].tolist()

    assert in_order(COLOURS) == in_order(("green", "blue", "red"))


@pytest.mark.parametrize("head", [(2, 0, 1), (3, 0, 1)])
def test_a_matched_head_is_kept(train, tmp_path, head):
    start = tiny_teacher(tmp_path / "start", "roberta", "wxyz"[: max(head) + 1])
    _, folder = train(start, head=head, learning_rate=1e-12)
    before = probabilities(start)[:, head]
    np.testing.assert_allclose(probabilities(folder), before / before.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.parametrize("outputs", ["x", "xy", "xyz"])
def test_a_new_head_replaces_one_that_does_not_match(train, tmp_path, outputs):
    start = tiny_teacher(tmp_path / "start", "roberta", outputs, seed=5)
    _, folder = train(start, learning_rate=1e-12)
    old, new = (
        load_file(path / "model.safetensors")["classifier.out_proj.weight"] for path in (start, folder)
    )
    assert resolve(str(folder)).outputs == COLOURS
    assert not torch.allclose(old[0], new, atol=0.01)


def test_a_class_with_no_examples_is_learned_to_be_rare(train):
    result, folder = train(classes=(*COLOURS, "absent"), epochs=6, patience=99)
    assert np.isfinite(result.dev_nll)
    assert probabilities(folder)[:, 3].max() < 0.15


def test_a_half_precision_checkpoint_trains_in_fp32_and_so_does_fp16_on_a_cpu(train, tmp_path):
    start = tiny_teacher(tmp_path / "start", "roberta")
    AutoModel.from_pretrained(start).half().save_pretrained(start)
    result, folder = train(start, precision="fp16")
    assert result.precision == "fp32"
    assert {tensor.dtype for tensor in load_file(folder / "model.safetensors").values()} == {torch.float32}


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_a_seed_fixes_the_weights_whatever_ran_before(train, device):
    _, first = train(device=device)
    _, low_precision = train(device=device, precision="bf16")
    _, other_seed = train(device=device, seed=1)
    torch.rand(3)
    states = torch.get_rng_state(), random.getstate()
    _, again = train(device=device)
    assert weights(first) == weights(again)
    assert weights(first) not in (weights(low_precision), weights(other_seed))
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]


def test_a_fresh_process_trains_the_same_weights(train, base, tmp_path):
    code = "import sys; from tests.models.teacher.test_training import fit; fit(*sys.argv[1:])"
    subprocess.run(
        [sys.executable, "-c", code, base, tmp_path / "fresh"], cwd=Path(__file__).parents[3], check=True
    )
    assert weights(train()[1]) == weights(tmp_path / "fresh")


def test_divergence_is_reported_and_leaves_finite_weights(train):
    result, folder = train(learning_rate=1e30, epochs=3)
    assert "diverged to NaN" in result.problem
    assert result.stopped_early
    assert np.isfinite(probabilities(folder)).all()
    json.dumps(result.model_dump(), allow_nan=False)


def test_collapse_is_reported_unless_dev_has_one_class_too(train):
    rows, dev = (replace(part, labels=np.zeros_like(part.labels)) for part in (TRAIN, DEV))
    assert "answers 'red' on all 30 dev examples" in train(train=rows, evaluations_per_epoch=1)[0].problem
    assert train(train=rows, dev=dev)[0].problem is None


def test_nothing_to_train_on_is_refused(train):
    with pytest.raises(InputError, match="nothing to train on"):
        train(train=replace(TRAIN, weights=np.zeros(len(TRAIN))))
