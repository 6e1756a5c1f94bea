import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge

from urc2_tasks.models.teacher import ngrams
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.models.teacher.folds import Folds

WORDS = {
    "arabic": (["بطاقة", "تحويل", "قرض"], ["اليوم", "أريد", "كيف", "لماذا", "من", "إلى"], " "),
    "chinese": (["银行卡", "转账", "贷款"], ["今天", "我要", "怎么", "为什么", "请问", "谢谢"], ""),
}


def rows(script, size, seed=0, shuffled=False):
    random, (topics, filler, space) = np.random.default_rng(seed), WORDS[script]
    labels = random.integers(3, size=size)
    texts = [space.join(random.permutation([topics[label], *random.choice(filler, 5)])) for label in labels]
    return LabelledRows([texts], random.permutation(labels) if shuffled else labels, np.ones(size))


def trained(folder, train, dev):
    return ngrams.train_ngrams("abc", train, dev, folder, progress=lambda done, total: None)


@pytest.mark.parametrize("script", WORDS)
def test_it_learns_any_script_and_saves_no_text(tmp_path, script):
    test = rows(script, 100, seed=2)
    assert trained(tmp_path, rows(script, 200), rows(script, 30, seed=1)).dev_nll < 0.2
    assert (ngrams.score_ngrams(tmp_path, test.texts).argmax(axis=1) == test.labels).mean() > 0.97
    with np.load(tmp_path / ngrams.FILE_NAME) as saved:
        assert {saved[name].dtype.kind for name in saved} <= set("iuf")


def test_it_does_not_vouch_for_labels_that_it_trained_on(tmp_path):
    train = rows("arabic", 300, shuffled=True)
    train.texts[0][:] = [f"{text} {n * 7919:x} {n * 7919:x}x" for n, text in enumerate(train.texts[0])]
    trained(tmp_path, train, rows("arabic", 0))
    assert (ngrams.score_ngrams(tmp_path, train.texts).argmax(axis=1) == train.labels).mean() < 0.42


def test_its_counts_and_its_fit_are_scikit_learns():
    train = rows("arabic", 80)
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), alternate_sign=False, norm=None)
    assert (ngrams._counts(train.texts) != hasher.transform(train.texts[0])).nnz == 0
    features, targets = ngrams.Vocabulary.of(train.texts, 500).features(train.texts), np.eye(3)[train.labels]
    expected = Ridge(fit_intercept=False).fit(features.toarray(), targets - targets.mean(axis=0)).coef_.T
    assert ngrams.ridge(features, targets) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("texts", [["a"], ["", ""], ["x", "y", "z"]])
def test_next_to_nothing_still_gives_probabilities_and_vectors(tmp_path, texts):
    train = LabelledRows([texts, texts], np.arange(len(texts)), np.ones(len(texts)))
    trained(tmp_path, train, train)
    assert ngrams.score_ngrams(tmp_path, [["new"], [""]]).sum() == pytest.approx(1)
    assert np.isfinite(ngrams.latent_vectors(texts, 8)).all()


def test_near_copies_do_not_vouch_for_each_other_in_train_or_from_dev(tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(f"{n:x}" for n in random.integers(2**20, size=12)) for _ in range(200)]
    labels, copies = random.integers(3, size=200), [f"{text[:20]}{text[21:]}!" for text in texts]
    train = LabelledRows([texts + copies[:100]], np.append(labels, labels[:100]), np.ones(300))
    trained(tmp_path, train, LabelledRows([copies[100:]], labels[100:], np.ones(100)))
    with np.load(tmp_path / ngrams.FILE_NAME) as saved:
        folds = Folds.load(saved)
    assert (folds.heads(texts) == folds.heads(copies)).all()
    assert np.bincount(folds.heads(texts)).max() < 60
    assert (ngrams.score_ngrams(tmp_path, [copies]).argmax(axis=1) == labels).mean() < 0.45
