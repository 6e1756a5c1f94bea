import numpy as np
import pytest
import torch
from torch import nn

from tests.tiny_teachers import ARCHITECTURES, COLOURS, WORDS, tiny_teacher
from urc2_tasks.config import ScoringSettings
from urc2_tasks.models import int8
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher import score as scoring
from urc2_tasks.models.teacher.classifier import Classifier

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2"),
]

RANDOM = np.random.default_rng(0)
TEXTS = [[" ".join(RANDOM.choice(WORDS, RANDOM.integers(1, 6))) for _ in range(120)] for _ in range(2)]
MANY = scoring.INT8_LEAST_ROWS


@pytest.fixture(autouse=True)
def _narrow_and_without_bf16(monkeypatch):
    monkeypatch.setattr(scoring, "INT8_LEAST_WIDTH", 32)
    monkeypatch.setattr(scoring, "native_low_precisions", lambda device: [])


def load(folder, architecture="roberta", bias=(0, 0.5, 1), gain=1, multi_label=False):
    checkpoint = resolve(str(tiny_teacher(folder, architecture, COLOURS)))
    classifier = Classifier(checkpoint, 32, torch.device("cpu"), multi_label=multi_label)
    classifier._output_layer().bias.data = torch.tensor(bias, dtype=torch.float32)
    classifier._output_layer().weight.data *= gain
    return classifier


def score(classifier, precision, texts=TEXTS, budget=256, sample=TEXTS):
    return scoring.score(classifier, (2, 0, 1), texts, precision, budget, lambda *_: None, sample)[0]


def choose(classifier, total=MANY, **settings):
    return scoring.choose_precision(classifier, TEXTS, ScoringSettings(**settings), total)


def test_a_layer_stays_close_with_outlying_channels_and_with_inputs_unlike_the_sample():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(128, 48), torch.randn(900, 128)
    inputs[:, 5] = 300 + 20 * inputs[:, 5]
    inputs[:, 6] = 0
    inputs[800:] *= 50
    quick = int8.quantised(layer, [layer], lambda: layer(inputs[:700]))
    with torch.no_grad():
        for rows in (inputs[700:800], inputs[800:]):
            error = (quick(rows) - layer(rows)).norm() / (layer(rows) - layer(rows).mean(dim=0)).norm()
            assert 1e-4 < error < 0.03


def test_the_largest_products_do_not_overflow():
    torch.manual_seed(0)
    carried = torch.randn(64, 64).triu(1) + torch.eye(64)
    weights = int8._rounded(63 * torch.randn(16, 64).sign(), carried)
    levels = torch.full((4, 64), 255, dtype=torch.uint8)
    assert torch.equal(int8._Product(weights, torch.ones(16))(levels), levels.float() @ weights.T)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "bert"])
def test_scores_are_close_to_fp32_and_do_not_follow_the_batch(tmp_path, architecture):
    classifier = load(tmp_path, architecture)
    exact, found = score(classifier, "fp32"), score(classifier, "int8")
    assert 1e-5 < np.abs(found - exact).max() < 0.01
    alone = score(load(tmp_path, architecture), "int8", [column[100:] for column in TEXTS], budget=1)
    np.testing.assert_allclose(alone, found[100:], atol=1e-6)
    np.testing.assert_array_equal(score(classifier, "fp32"), exact)


@pytest.mark.parametrize("multi_label", [False, True])
def test_close_calls_and_no_others_are_scored_again_in_fp32(tmp_path, multi_label):
    classifier = load(tmp_path, gain=10, bias=(0, 0, 0), multi_label=multi_label)
    rows = classifier.encoder.encode(TEXTS)
    usual = scoring.predict(classifier, rows, "fp32", 256).mean(axis=0)
    classifier._output_layer().bias.data -= torch.tensor(usual)
    logits = np.sort(scoring.predict(classifier, rows, "fp32", 256))
    gaps = np.abs(logits).min(axis=1) if multi_label else logits[:, -1] - logits[:, -2]
    drift = np.abs(score(classifier, "int8") - score(classifier, "fp32")).max(axis=1)
    assert drift[gaps < scoring.CLOSE_CALL / 2].max() < 1e-5 < drift[gaps > 2 * scoring.CLOSE_CALL].min()


def test_long_texts_and_none_are_scored_with_no_sample(tmp_path):
    classifier, texts = load(tmp_path), [["dog cat " * 50, "", "a"], ["red"] * 3]
    found = score(classifier, "int8", texts, sample=[[], []])
    np.testing.assert_allclose(found, score(classifier, "fp32", texts), atol=0.01)
    assert score(classifier, "int8", [[], []], sample=()).shape == (0, 3)


def test_auto_takes_int8_only_for_many_rows_that_match(tmp_path, monkeypatch):
    classifier = load(tmp_path, bias=(0, 0, 2))
    assert (choose(classifier), choose(classifier, MANY - 1)) == ("int8", "fp32")
    monkeypatch.setattr(int8, "LARGEST", 3)
    assert choose(load(tmp_path, bias=(0, 0, 2), gain=3)) == "fp32"


def test_auto_leaves_deberta_and_narrow_models_in_fp32(tmp_path, monkeypatch):
    assert choose(load(tmp_path / "deberta", "deberta-v3", bias=(0, 0, 2))) == "fp32"
    monkeypatch.setattr(scoring, "INT8_LEAST_WIDTH", 33)
    assert choose(load(tmp_path / "roberta", bias=(0, 0, 2))) == "fp32"


def test_auto_keeps_fp32_where_most_rows_are_close_calls(tmp_path):
    assert choose(load(tmp_path, bias=(0, 0, 0), gain=0.01)) == "fp32"


def test_int8_means_fp32_for_another_architecture_or_processor(tmp_path, monkeypatch):
    assert choose(load(tmp_path / "bart", "bart"), precision="int8") == "fp32"
    classifier = load(tmp_path / "roberta")
    assert choose(classifier, 1, precision="int8") == "int8"
    monkeypatch.setattr(int8, "is_available", lambda: False)
    assert choose(classifier) == "fp32"
    np.testing.assert_array_equal(score(classifier, "int8"), score(classifier, "fp32"))
