import csv
import hashlib
import io
import json

import pandas as pd
import pytest

from tests.formats.reading import read_round
from tests.shared import public
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.table import MAX_TEXT
from urc2_tasks.formats.rounds import refused_rows
from urc2_tasks.presets import NLI
from urc2_tasks.task import Task

SPAM = Task(fields=("text",), classes=("ham", "spam"))


def read(path, task=None, split=None, **options):
    return read_round([path], task, split=split, **options)[1][0]


def test_native_anli():
    path = public("anli/R1/dev.jsonl")
    task, [delivery] = read_round([path], None, split="dev")
    first = delivery.rows.iloc[0]
    assert task == NLI.task
    assert delivery.rows["label"].value_counts().to_dict() == {0: 334, 1: 333, 2: 333}
    assert (first["key"][:8], first["split"], first["label"]) == ("bf628cf5", "dev", 2)
    assert list(json.loads(first["extra"])) == ["model_label", "emturk", "genre", "reason", "tag"]
    assert delivery.table.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert delivery.validation["success"]
    assert "Linguistics" not in json.dumps(delivery.validation)


def test_native_snli_keeps_rows_without_a_gold_label():
    rows = read(public("snli/snli_1.0_dev.jsonl.gz")).rows
    assert (len(rows), (rows["label"] == -1).sum()) == (10_000, 158)


def test_native_sick_brings_its_splits():
    rows = read(public("sick/SICK.txt")).rows
    assert rows["split"].value_counts().to_dict() == {"train": 4439, "dev": 495, "test": 4906}


def test_native_banking77():
    task, [delivery] = read_round([public("banking77/train.csv")])
    assert (task.fields, len(task.classes)) == (("text",), 77)
    assert (len(delivery.rows), delivery.repeats) == (9999, 4)


def test_native_mnli_text_file(file):
    header = "gold_label\tsentence1\tsentence2\tpairID\tlabel1\tlabel2\n"
    rows = read(file("m.txt", header + 'neutral\t"So\tB\t1n\tneutral\t\n-\tC"\tD\t2e\tx\t\n'), NLI.task).rows
    assert rows[["key", "text_a", "label"]].to_numpy().tolist() == [["1n", '"So', 1], ["2e", 'C"', -1]]


def test_an_explicit_split_wins_and_the_column_is_kept(file):
    path = file("r.csv", "text,label,split\na,ham,Validation\nb,spam,TEST\n")
    assert read(path).rows["split"].tolist() == ["dev", "test"]
    rows = read(path, split="train").rows
    assert rows["split"].tolist() == ["train", "train"]
    assert json.loads(rows["extra"][0]) == {"split": "Validation"}


def test_unknown_columns_are_listed_and_can_be_named(file):
    path = file("r.csv", "Survey\n\nNo.;Body;Mood\n1;good;up\n2;bad;down\n")
    with pytest.raises(InputError, match=r"columns are 'No.', 'Body', 'Mood'.*--column text=NAME"):
        read(path)
    with pytest.raises(InputError, match="--column label=NAME"):
        read(path, columns={"text": "body"})
    rows = read(path, columns={"id": "no.", "text": "body", "label": "mood"}).rows
    assert rows[["key", "text_a", "label", "extra"]].to_numpy().tolist()[0] == ["1", "good", 1, "{}"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"txt": "text"}, "no such role"),
        ({"id": "x"}, "no column 'x'"),
        ({"id": "text", "text": "text"}, "two"),
    ],
)
def test_a_wrong_column_flag_is_refused(file, columns, message):
    with pytest.raises(InputError, match=message):
        read(file("r.csv", "text,label\na,ham\n"), SPAM, columns=columns)


def test_files_must_fit_the_task(file):
    with pytest.raises(InputError, match="--column premise=NAME --column hypothesis=NAME"):
        read(file("one.csv", "text,label\na,e\n"), NLI.task)
    with pytest.raises(InputError, match="has a pair of texts"):
        read(file("two.csv", "text,text_pair,label\na,b,ham\n"), SPAM)
    with pytest.raises(InputError, match="differs from the dataset's classes"):
        read(file("r.csv", "text,label\na,ham\n"), SPAM, labels=["ham", "eggs"])


def test_labels_under_an_unknown_heading_are_not_dropped_silently(file):
    path = file("r.csv", "text,verdict\na,ham\nb,spam\n")
    with pytest.raises(InputError, match="--column label=verdict"):
        read(path, SPAM)
    assert read(path, SPAM, columns={"label": ""}).rows["label"].tolist() == [-1, -1]


def test_ids_from_content_are_stable_and_keep_conflicts_and_leaks(file):
    content = (
        "text,label,split,by\na,ham,train,x\na,spam,train,x\na,ham,test,x\na,ham,train,y\na,Ham,train,x\n"
    )
    delivery = read(file("r.csv", content))
    assert (delivery.rows["key"].nunique(), delivery.repeats) == (4, 1)
    alone = read(file("r.jsonl", [{"text": "a", "label": "spam"}]), SPAM)
    assert alone.rows["key"][0] == delivery.rows["key"][1]


def test_the_same_file_twice_adds_nothing(file):
    path = file("r.csv", "id,text,label\n1,a,ham\n2,b,spam\n")
    _, deliveries = read_round([path, path])
    assert [(len(d.rows), d.repeats) for d in deliveries] == [(2, 0), (0, 2)]


def test_one_id_with_two_contents_names_both_places(file):
    paths = [file("a.csv", "id,text,label\n1,a,ham\n"), file("b.csv", "id,text,label\n2,b,ham\n1,a,spam\n")]
    with pytest.raises(InputError, match=r"a.csv, line 2: the id '1' is also on line 3 of .*b.csv.*label"):
        read_round(paths)


FAULTS = [
    ({"text": " "}, "the text is empty"),
    ({"text": ["a"]}, "the text is a list"),
    ({"text": "a" * (MAX_TEXT + 1)}, "longer than 1,000,000"),
    ({"text": "a\0"}, "the text holds a NUL"),
    ({"text": "a\ud83d"}, "surrogate"),
    ({"note": {"deep": "\0"}}, "other columns holds a NUL"),
    ({"note": "\udc00"}, "other columns holds a NUL"),
    ({"id": None}, "the id is empty"),
    ({"label": "eggs"}, "'eggs' is not one of the classes (ham, spam)"),
    ({"label": ["ham", "spam"]}, "names several classes"),
    ({"split": "holdout"}, "'holdout' is not train, dev or test"),
]


@pytest.fixture
def faulty(file):
    good = {"text": r"😀 \u0000 is only spelled out", "label": "ham", "split": "train", "note": r"\u0000"}
    changes = [{}, *(change for change, _ in FAULTS)]
    lines = [json.dumps({"id": n} | good | change) for n, change in enumerate(changes)]
    return file("r.jsonl", "\n".join([*lines, "{oops"]))


def test_bad_rows_refuse_the_file(faulty):
    with pytest.raises(InputError, match=r"(?s)r.jsonl, line 2: the text is empty.*2 more.*--skip-bad"):
        read(faulty, SPAM)


def test_bad_rows_can_be_set_aside(faulty):
    delivery = read(faulty, SPAM, skip_bad=True)
    assert delivery.rows["line"].tolist() == [1]
    assert not delivery.validation["success"]
    aside = list(csv.DictReader(io.StringIO(refused_rows(delivery.table).decode())))
    assert [int(row["line"]) for row in aside] == list(range(2, 14))
    for row, (_, cause) in zip(aside, [*FAULTS, (None, "not valid JSON")], strict=True):
        assert cause in row["cause"]
    assert (json.loads(aside[8]["content"])["label"], aside[-1]["content"]) == ("eggs", "{oops")


def test_every_one_of_many_bad_rows_is_found(file):
    content = "text,label\n" + "".join(f"t{n},{'ham' if n % 2 else 'eggs'}\n" for n in range(3000))
    delivery = read(file("r.csv", content), SPAM, skip_bad=True)
    assert [line for line, _ in delivery.table.broken] == list(range(2, 3002, 2))


def test_a_file_with_no_good_row_is_refused_even_when_skipping(file):
    with pytest.raises(InputError, match="line 2"):
        read(file("r.csv", "text,label\na,eggs\n"), SPAM, skip_bad=True)


def test_parquet_counts_rows_and_gives_strict_json(tmp_path):
    frame = pd.DataFrame({"text": ["a", None], "label": "ham", "score": float("inf")})
    frame.assign(day=pd.Timestamp("2024-05-01").date()).to_parquet(tmp_path / "r.parquet")
    with pytest.raises(InputError, match="row 2: the text is empty"):
        read(tmp_path / "r.parquet", SPAM)
    rows = read(tmp_path / "r.parquet", SPAM, skip_bad=True).rows
    assert json.loads(rows["extra"][0]) == {"score": None, "day": "2024-05-01"}
