from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests.models.teacher.fitting import fit, probabilities
from tests.models.teacher.test_linear import QUIET, bag_of_words
from tests.tiny_teachers import tiny_teacher
from urc2_tasks.methods.logistic import Axes, fit_head
from urc2_tasks.models.teacher import linear, ngrams
from urc2_tasks.models.teacher.data import LabelledRows

pytestmark = pytest.mark.models

CLASSES = ("red", "green", "blue", "once", "never")
LINEAR_KINDS = {
    "embedding": (partial(linear.train_linear, bag_of_words), partial(linear.score_linear, bag_of_words)),
    "ngrams": (ngrams.train_ngrams, ngrams.score_ngrams),
}


def tagged(size, seed=0):
    random = np.random.default_rng(seed)
    targets = (random.random((size, 5)) < [0.6, 0.5, 0.2, 0, 0]).astype(float)
    targets[:1, 3] = 1
    texts = [" ".join([*np.compress(row[:3], CLASSES), f"w{random.integers(500)}"]) for row in targets]
    return LabelledRows([texts], np.full(size, 999), np.ones(size), targets, multi_label=True)


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_each_class_gets_its_own_chance_however_rare(tmp_path, kind):
    (train, score), dev = LINEAR_KINDS[kind], tagged(60, seed=1)
    result = train(CLASSES, tagged(200), dev, tmp_path, **QUIET)
    chances = score(tmp_path, dev.texts)
    assert result.problem is None
    assert ((chances > 0.5) == dev.targets)[:, :3].mean() > 0.98
    assert 0 < chances[:, 3:].min() <= chances[:, 3:].mean() < 0.02
    assert result.dev_nll == pytest.approx(log_loss(dev.targets.ravel(), chances.ravel()), abs=1e-4)


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_one_row_and_no_dev_still_give_chances(tmp_path, kind):
    train, score = LINEAR_KINDS[kind]
    train(CLASSES, tagged(1), tagged(0), tmp_path, **QUIET)
    chances = score(tmp_path, [[*tagged(1).texts[0], "new"]])
    assert ((chances > 0) & (chances < 1)).all()


def test_the_regression_of_each_class_is_scikit_learns():
    rows, weights = tagged(150), np.linspace(0.2, 2, 150)
    features = bag_of_words(rows.texts[0])
    head = fit_head(features, rows.targets * weights[:, None], 1.0, Axes.of(features), weights)
    expected = LogisticRegression(tol=1e-8).fit(features, rows.targets[:, 0], weights)
    assert head[0] == pytest.approx([*expected.coef_[0], *expected.intercept_], abs=0.02)


def test_a_fine_tuned_model_learns_each_class_alone(tmp_path):
    base, dev = tiny_teacher(tmp_path / "base", "bert"), tagged(40, seed=1)
    result = fit(base, tmp_path / "tuned", tagged(160), dev, classes=CLASSES, epochs=4, learning_rate=1e-2)
    chances = probabilities(tmp_path / "tuned", dev)
    assert result.problem is None
    assert ((chances > 0.5) == dev.targets).mean() > 0.95
    assert chances[:, 4].max() < 0.02
    assert result.dev_nll == pytest.approx(log_loss(dev.targets.ravel(), chances.ravel()), abs=1e-4)
