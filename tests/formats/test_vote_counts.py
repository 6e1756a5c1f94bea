import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.reading import read_round
from tests.shared import public
from urc2_tasks.errors import InputError
from urc2_tasks.formats.columns import find_vote_columns
from urc2_tasks.formats.read import read_table
from urc2_tasks.formats.vote_counts import count_votes
from urc2_tasks.presets import NLI
from urc2_tasks.task import Task

PETS = Task(fields=("text",), classes=("cat", "dog", "fish, small"))


def count(path, task=NLI.task, labels=(), **chosen):
    table = read_table(path, ["id"])
    return count_votes(table, find_vote_columns(table, chosen), task, labels)


@pytest.mark.parametrize(
    "row",
    [
        {"annotator_labels": ["entailment", "C", " contradiction ", "-", "", None]},
        {"annotator_labels": [0, 2, 2.0, -1]},
        {"label_counter": {"c": 2, "e": 1, "n": 0}},
        {"label_counter": {"c": 1, "CON": 1.0, "e": "1", "n": None}},
        {"label_count": [1, 0, 2]},
        {"label1": "e", "Label2": "c", "label3": "c", "label4": "", "label5": None},
        {"annotator_labels": '["e", "c", "c"]'},
        {"annotator_labels": "['e', 'c', 'c']"},
        {"annotator_labels": "['e' 'c'\n 'c']"},
        {"annotator_labels": "[e, c, c]"},
        {"annotator_labels": "e; c; c;"},
        {"annotator_labels": "e|c|c"},
        {"Annotator Labels": "e|c|c"},
        {"label_counter": "Counter({'c': 2, 'e': 1})"},
        {"label_counter": "e: 1, c: 2"},
        {"label_count": "[1 0 2]"},
        {"label_count": "[1. 0. 2.]"},
    ],
)
def test_every_spelling_gives_the_same_tally(file, row):
    assert count(file("v.jsonl", [row])) == ([{0: 1, 2: 2}], [])


def test_parquet_maps_and_structs(tmp_path):
    counts = {"e": 1, "c": 2}
    columns = {"map": pa.array([counts], pa.map_(pa.string(), pa.int32())), "struct": [counts | {"n": None}]}
    pq.write_table(pa.table(columns), tmp_path / "v.parquet")
    for name in columns:
        assert count(tmp_path / "v.parquet", votes=name) == ([{0: 1, 2: 2}], [])


def test_named_columns(file):
    path = file("v.csv", 'id,ann,bo,dog,cat\n1,dog,"fish, small",3,\n')
    assert count(path, PETS, votes="ann, bo")[0] == [{1: 1, 2: 1}]
    assert count(path, PETS, votes="bo")[0] == [{2: 1}]
    assert count(path, PETS, counts="dog,cat")[0] == [{1: 3}]
    with pytest.raises(InputError, match="no column 'cy'"):
        count(path, PETS, votes="ann,cy")


@pytest.mark.parametrize("row", [{"label1": "animal", "label2": "pet"}, {"label_count": 2}, {"votes": 17}])
def test_lookalike_columns_hold_no_votes(file, row):
    assert count(file("v.jsonl", [row]), PETS) == ([{}], [])


def test_numbers_that_are_classes_are_counts_only_on_request(file):
    path = file("v.jsonl", [{"v": [2, 0, 1]}, {"v": [30, 70, 0]}])
    tallies, [(line, cause)] = count(path, votes="v")
    assert (tallies, line) == ([{0: 1, 1: 1, 2: 1}, {}], 2)
    assert "--column counts=v" in cause
    assert count(path, counts="v") == ([{0: 2, 2: 1}, {0: 30, 1: 70}], [])


def test_the_order_of_bare_counts_is_never_guessed(file):
    path = file("v.jsonl", [{"v": [5, 0, 1]}])
    with pytest.raises(InputError, match="same order with --labels"):
        count(path, PETS, votes="v")
    assert count(path, PETS, ["dog", "fish, small", "cat"], votes="v")[0] == [{1: 5, 0: 1}]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"annotator_labels": ["e", "nuetral"]}, "the vote 'nuetral' is not one of the classes"),
        ({"annotator_labels": [["e", "n"]]}, "a list or an object"),
        ({"annotator_labels": "['e', 'n'"}, "neither a list"),
        ({"label_counter": {"e": 0.3}}, "not a whole number"),
        ({"label_counter": {"e": -1}}, "not a whole number"),
        ({"label_counter": {"e": 10**12}}, "not a whole number"),
        ({"label_count": [1, 2]}, "2 counts of votes for 3 classes"),
    ],
)
def test_bad_votes_are_named_by_line(file, row, cause):
    tallies, [(line, found)] = count(file("v.jsonl", [{"id": 1}, row]))
    assert (tallies, line) == ([{}, {}], 2)
    assert cause in found


def test_a_misspelt_vote_makes_no_class_and_can_be_set_aside(file):
    rows = [("cat", ["cat", "dog"]), ("dog", ["dgo"]), ("dog", [])]
    path = file("r.jsonl", [{"id": n, "text": "t", "label": a, "v": b} for n, (a, b) in enumerate(rows)])
    with pytest.raises(InputError, match=r"line 2: the vote 'dgo'"):
        read_round([path], columns={"votes": "v"})
    task, [delivery] = read_round([path], columns={"votes": "v"}, skip_bad=True)
    assert (task.classes, delivery.rows["key"].tolist()) == (("cat", "dog"), ["0", "2"])
    assert delivery.votes.to_numpy().tolist() == [["0", 0, 1], ["0", 1, 1]]


def test_votes_without_labels_give_the_classes(file):
    path = file("r.jsonl", [{"text": "t", "annotator_labels": ["dog", "cat", "dog"]}])
    task, [delivery] = read_round([path])
    assert (task.classes, delivery.rows["label"].tolist()) == (("cat", "dog"), [-1])
    assert json.loads(delivery.rows["extra"][0]) == {"annotator_labels": ["dog", "cat", "dog"]}


def test_native_chaosnli():
    path = public("chaosnli/chaosNLI_snli.jsonl")
    task, [delivery] = read_round([path])
    assert task == NLI.task
    assert delivery.rows["text_b"][0] == "Two kids at a ballgame wash their hands."
    assert delivery.rows["label"].min() == 0
    counts = delivery.votes.pivot(index="key", columns="label", values="votes").fillna(0)
    given = [json.loads(line)["label_count"] for line in path.read_text().splitlines()]
    assert counts.loc[delivery.rows["key"]].to_numpy().tolist() == given
