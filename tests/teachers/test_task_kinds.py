"""Each kind of teacher, trained and scored as its job does, on tasks other than plain classification."""

import json

import numpy as np
import pytest

from tests.models.teacher.fitting import QUICK
from tests.tiny_teachers import COLOURS, WORDS, tiny_teacher
from urc2_tasks.artifacts import Store
from urc2_tasks.config import ScoringSettings, TeacherSettings, TrainingSettings
from urc2_tasks.errors import InputError
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.task import Task
from urc2_tasks.teachers.spec import ScoreRequest, Training, TrainRequest, kind_named

pytestmark = pytest.mark.models

KINDS = ("embedding", "ngrams", "model")


def quiet(done, total):
    pass


def resolved(store, task, kind, source, **entry):
    dataset = Dataset(1, "toy", task, ())
    settings = TeacherSettings(**{kind: source}, **entry)
    return kind_named(kind).resolve(settings, dataset, store, resolve, "utf-8")


def scorer(tmp_path, kind, task, train, dev):
    store = Store(str(tmp_path / "store"))
    teacher = resolved(store, task, kind, kind == "ngrams" or str(tiny_teacher(tmp_path / "base", "bert")))
    recipe = TrainingSettings(**QUICK | {"epochs": 3, "batch_size": 16, "gradient_checkpointing": False})
    training = Training(rows="", dev="", recipe=recipe, max_length=64, device="cpu", seed=0)
    teacher = teacher.with_training(training)

    def fill(folder):
        return teacher.train(TrainRequest(store, task, training, train, dev, folder, quiet, 10)).model_dump()

    def score(texts):
        settings = ScoringSettings(precision="fp32")
        return teacher.score(ScoreRequest(store, task, texts, settings, 64, "cpu", quiet, lambda: texts))[0]

    store.make(teacher.artifact, fill)
    return score


def filler(random, count):
    return [" ".join(random.choice(WORDS[:20], 3)) for _ in range(count)]


def preferences(count, fields, seed=0):
    """The better answer always comes first, which a teacher must not learn."""
    random = np.random.default_rng(seed)
    answers = [[f"{text} {word}" for text in filler(random, count)] for word in ("good", "bad")]
    return LabelledRows([filler(random, count), *answers][-fields:], np.zeros(count, int), np.ones(count))


@pytest.mark.parametrize(("kind", "fields"), [("embedding", 2), ("ngrams", 2), *((one, 3) for one in KINDS)])
def test_a_preference_does_not_depend_on_the_order_of_the_answers(tmp_path, kind, fields):
    task = Task(fields=tuple("qab"[-fields:]), classes=("first", "second", "tie"), kind="preference")
    train = preferences(120, fields)
    score = scorer(tmp_path, kind, task, train, preferences(20, fields, seed=1))
    *prompt, first, second = train.texts
    given, swapped = score(train.texts), score([*prompt, second, first])
    np.testing.assert_allclose(given, swapped[:, [1, 0, 2]], atol=1e-5)
    assert (given.argmax(axis=1) == 0).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_the_third_of_four_fields_is_read(tmp_path, kind):
    def rows(count, seed):
        labels = (random := np.random.default_rng(seed)).integers(3, size=count)
        texts = [filler(random, count), [""] * count, [COLOURS[one] for one in labels], ["a"] * count]
        return LabelledRows(texts, labels, np.ones(count))

    score = scorer(tmp_path, kind, Task(fields=tuple("abcd"), classes=COLOURS), rows(240, 0), rows(20, 1))
    assert (score(rows(30, 2).texts).argmax(axis=1) == rows(30, 2).labels).mean() > 0.9


@pytest.mark.parametrize("kind", ["embedding", "ngrams"])
def test_the_order_of_ordinal_classes_improves_the_chances(tmp_path, kind):
    def rows(count, seed):
        goods = (random := np.random.default_rng(seed)).integers(7, size=count)
        texts = [
            "good " * good + "bad " * (6 - good) + text
            for good, text in zip(goods, filler(random, count), strict=True)
        ]
        return LabelledRows([texts], np.clip(goods + random.integers(-1, 2, count), 0, 6), np.ones(count))

    def nll(task_kind):
        task = Task(fields=("text",), classes=tuple("1234567"), kind=task_kind)
        score = scorer(tmp_path / task_kind, kind, task, rows(80, 0), rows(40, 1))
        return rows(200, 2).nll(np.log(score(rows(200, 2).texts)))

    assert nll("ordinal") < nll("single_label") - 0.03


def test_a_multi_label_task_keeps_only_a_multi_label_head(tmp_path):
    store, folder = Store(str(tmp_path / "store")), tiny_teacher(tmp_path / "base", "bert", COLOURS[::-1])
    task = Task(fields=("text",), classes=COLOURS, kind="multi_label")

    def teacher(problem, **entry):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"problem_type": problem}))
        return resolved(store, task, "model", str(folder), **entry)

    assert teacher(None).head is teacher("single_label_classification").head is None
    assert teacher(None, labels={"red": "red"}).head == (2, 1, 0)
    with pytest.raises(InputError, match="Remove `labels`"):
        teacher("single_label_classification", labels={"red": "red"})
    texts = [["a dog"]]
    request = ScoreRequest(store, task, texts, ScoringSettings(), 64, "cpu", quiet, lambda: texts)
    assert teacher("multi_label_classification").score(request)[0].sum() == pytest.approx(1.5, abs=0.3)
