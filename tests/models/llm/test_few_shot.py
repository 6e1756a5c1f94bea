import numpy as np
import pandas as pd
import pytest

from tests.tiny_llms import tiny_retriever
from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint, resolve
from urc2_tasks.models.embedding import embed
from urc2_tasks.models.llm.few_shot import MAX_ANCHORS, choose_demonstrations
from urc2_tasks.task import Task, fold

pytestmark = pytest.mark.models

TOPICS = Task(fields=("text",), classes=("pets", "money"))
ABSENT = Checkpoint(source="/no/such/retriever")
POOL = [
    ("My dog barks all night.", 0, 0.99),
    ("my dog  barks all night.", 1, 0.20),
    ("The kitten sleeps on the sofa.", 0, 0.90),
    ("A puppy barked at the postman.", 0, 0.60),
    ("Interest rates rose again.", 1, 0.95),
    ("The bank refused my loan.", 1, 0.70),
]


@pytest.fixture(scope="module")
def retriever(tmp_path_factory):
    return resolve(str(tiny_retriever(tmp_path_factory.mktemp("retriever"))))


def frame(rows):
    table = pd.DataFrame(rows, columns=["text_a", "label", "support"])
    return table.assign(text_b="", twin=table["text_a"].map(fold))


def choose(queries, pool, retriever, task=TOPICS, **settings):
    asked = frame([(text, 0, 0) for text in queries])[["text_a", "text_b", "twin"]]
    shots = choose_demonstrations(
        asked, frame(pool), task, LlmSettings(**settings), retriever, device="cpu", progress=lambda *_: None
    )
    return [[(*shot.texts, shot.label) for shot in row] for row in shots]


def test_embeddings_are_unit_rows_in_the_order_given(retriever):
    seen = []
    vectors = embed(retriever, ["b", "a cat", "b"], device="cpu", progress=lambda *step: seen.append(step))
    alone = embed(retriever, ["b"], device="cpu", progress=lambda *_: None)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(vectors[[0, 2]], alone[[0, 0]], atol=1e-5)
    assert not np.allclose(vectors[0], vectors[1], atol=1e-2)
    assert seen == [(2, 2)]
    assert embed(retriever, [], device="cpu", progress=lambda *_: None).shape == (0, 32)


def test_anchors_come_first_and_then_neighbours_by_meaning():
    anchors = [Anchor(texts=("Cash is tight.",), label="money")]
    real = resolve("sentence-transformers/all-MiniLM-L6-v2")
    queries = ["My dog barks all night.", "My loan application was denied."]
    dog, loan = choose(queries, POOL, real, anchors=anchors, demonstrations=2)
    assert [text for text, _ in dog] == ["Cash is tight.", POOL[3][0], POOL[2][0]]
    assert loan == [("Cash is tight.", "money"), (POOL[5][0], "money"), (POOL[4][0], "money")]


def test_no_shot_duplicates_the_query_or_another_shot(retriever):
    anchors = [Anchor(texts=("INTEREST rates rose again.",), label="money")]
    queries = [text for text, *_ in POOL]
    for query, shots in zip(queries, choose(queries, POOL, retriever, anchors=anchors), strict=True):
        assert sorted(fold(text) for text, _ in shots) == sorted(set(map(fold, queries)) - {fold(query)})
        assert (POOL[1][0], "money") not in shots


def test_the_order_of_the_pool_does_not_matter(retriever):
    pool = [(f"text {number}", number % 2, 0.5) for number in range(20)]
    assert choose(["text"], pool, retriever) == choose(["text"], pool[::-1], retriever)


def test_the_best_supported_examples_stand_in_for_anchors():
    other, best = choose(["Hello.", POOL[0][0]], POOL, ABSENT, demonstrations=0)
    assert other == [(POOL[0][0], "pets"), (POOL[4][0], "money")]
    assert best == [(POOL[2][0], "pets"), (POOL[4][0], "money")]


def test_many_classes_get_a_few_anchors_from_the_commonest():
    task = Task(fields=("text",), classes=tuple(map(str, range(77))))
    pool = [(f"text {label}", label, 0.5) for label in range(77)] + [("another", 76, 0.9)]
    (shots,) = choose(["Hello."], pool, ABSENT, task, demonstrations=0)
    assert len(shots) == MAX_ANCHORS
    assert ("another", "76") in shots


def test_with_nothing_to_retrieve_no_retriever_is_loaded():
    assert choose(["Hello."], [], ABSENT) == [[]]
    assert choose([], POOL, ABSENT) == []


def test_reviewed_examples_are_the_anchors_and_half_of_the_neighbours():
    def on_a_circle(texts, _own):
        angles = np.array(texts, float) / 10
        return np.column_stack([np.cos(angles), np.sin(angles)])

    pool = frame([(str(n), 0, 1 - n / 100) for n in range(12)]).assign(
        reviewed=np.isin(range(12), [0, 7, 8, 9, 10])
    )
    [shots] = choose_demonstrations(
        *(frame([("0", 0, 0)]), pool, TOPICS, LlmSettings(demonstrations=4), ABSENT),
        device="cpu",
        progress=lambda *_: None,
        kept=on_a_circle,
    )
    assert [shot.texts[0] for shot in shots] == ["7", "8", "9", "1", "2"]
