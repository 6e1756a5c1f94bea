"""Long texts in which one word decides the class."""

import numpy as np
import pytest
import torch
from scipy.optimize import check_grad

from tests.models.teacher.fitting import fit, probabilities
from tests.models.teacher.test_linear import QUIET, bag_of_words
from tests.tiny_teachers import COLOURS, WORDS, tiny_teacher
from urc2_tasks.core.throughput import encoder_tokens, tokens
from urc2_tasks.methods.logistic import Bags
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.embedding import embed_windows
from urc2_tasks.models.teacher import linear, windows
from urc2_tasks.models.teacher.classifier import loaded
from urc2_tasks.models.teacher.data import LabelledRows

pytestmark = pytest.mark.models


def documents(count, length, place, seed=0):
    random = np.random.default_rng(seed)
    labels, texts = random.integers(3, size=count), random.choice(WORDS[:20], (count, length))
    texts[:, place] = np.array(COLOURS)[labels]
    return LabelledRows([[" ".join(text) for text in texts]], labels, np.ones(count))


def in_eights(texts):
    return [bag_of_words([" ".join(part) for part in np.reshape(text.split(), (-1, 8))]) for text in texts]


@pytest.mark.parametrize("length", [257, 2000, 3040, 3041, 9000, 15_750, 15_800, 10**6])
def test_an_encoders_windows_reach_the_end_and_leave_gaps_only_when_they_are_all_used(length):
    starts, size = windows.passages(length, 250)
    assert (starts[0], starts[-2] + size, starts[-1] + windows.OVERLAP) == (0, length, length)
    assert len(starts) <= windows.MOST_FOR_ENCODERS
    assert (np.diff(starts).max() > size) == (length > 250 * (windows.MOST_FOR_ENCODERS - 1))


def test_an_encoder_reads_the_end_and_a_short_text_as_it_is(tmp_path):
    encoder, start = resolve(str(tiny_teacher(tmp_path, "bert"))), "a dog " * 300
    texts = [f"{start}red", f"{start}blue", "a dog"]
    red, blue, short = embed_windows(encoder, texts, device="cpu", **QUIET)
    assert (red != blue).any(axis=1).tolist() == [False] * (len(red) - 2) + [True] * 2
    assert len(short) == 1


def test_a_linear_teacher_finds_wrong_labels_by_one_window_in_eight(tmp_path):
    train, dev = documents(150, 64, -1), documents(30, 64, -1, seed=1)
    train.labels[:15] = (train.labels[:15] + 1) % 3
    linear.train_linear(in_eights, COLOURS, train, dev, tmp_path, **QUIET)
    chances = linear.score_linear(in_eights, tmp_path, train.texts)[np.arange(150), train.labels]
    assert (np.argsort(chances)[:15] < 15).sum() >= 14
    for other in (documents(30, 64, 0, seed=2), documents(30, 8, 3, seed=3)):
        assert (
            linear.score_linear(in_eights, tmp_path, other.texts).argmax(axis=1) == other.labels
        ).mean() >= 0.9


def test_the_gradient_of_the_pooling_is_right():
    bags, random = Bags(np.array([1, 4, 2])), np.random.default_rng(0)
    weights = random.normal(size=(2, 3))
    error = check_grad(
        lambda logits: (bags.pool(logits.reshape(2, 7))[0] * weights).sum(),
        lambda logits: bags.pool(logits.reshape(2, 7))[1](weights).ravel(),
        random.normal(size=14),
    )
    assert error < 1e-5


def test_a_fine_tuned_model_learns_from_the_last_window(tmp_path):
    base, dev = tiny_teacher(tmp_path / "base", "bert"), documents(20, 21, -1, seed=1)
    options = {"max_length": 8, "epochs": 20, "patience": 30, "gradient_checkpointing": False}
    fit(base, tmp_path / "tuned", documents(96, 21, -1), dev, **options)
    assert (probabilities(tmp_path / "tuned", dev, 8).argmax(axis=1) == dev.labels).mean() >= 0.95


@pytest.mark.parametrize("recomputes", [False, True])
def test_a_row_among_others_gets_the_logits_and_gradients_of_its_own_windows(tmp_path, recomputes):
    with loaded(resolve(str(tiny_teacher(tmp_path, "roberta", COLOURS))), 8, "cpu") as classifier:
        if recomputes:
            classifier.recompute_activations()
        for part in classifier.model.train().modules():
            if isinstance(part, torch.nn.Dropout):
                part.p = 0
        rows = classifier.encoder.encode([["a dog", documents(1, 14, 0).texts[0][0]]])
        inputs = classifier.encoder.pad([rows[1], *rows[1].later], classifier.device)
        each = classifier.model(**inputs).logits
        expected = ((each - each.mean(dim=1, keepdim=True)) * 4).exp().mean(dim=0).log() / 4
        found, weights = classifier.logits(rows)[1], classifier.model.get_input_embeddings().weight
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one[0], weights) for one in (found, expected)))


def test_the_forecast_grows_with_a_text_until_its_windows_are_all_used():
    assert [tokens([["word" * size]], 256) for size in (100, 2000, 10**5)] == [102, 9 * 256, 16 * 256]
    assert [encoder_tokens(["word" * size]) for size in (100, 2000, 10**5)] == [102, 43 * 66, 64 * 258]
