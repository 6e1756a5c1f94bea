import pytest

from urc2_tasks.errors import InputError
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.source_labels import read_source_labels
from urc2_tasks.presets import NLI

EXPECTED = [["007", 0, 0.8], ["b", 2, 1.0]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,label,confidence\n007,entailment,0.8\nb,contradiction,\nc,,0.3\n"),
        (
            "a.csv",
            "\ufeffAnswers of May\r\n\r\nID;Prediction;Probability\r\n007;ENT ;0,8\r\nb;2.0;1\r\nc;-1;\r\n",
        ),
        ("a.tsv.gz", "uid\tlabel\tconfidence\n007\te\t80%\nb\tc\tskip\nb\tCON\t1\nb\tskip\t\n"),
        ("a.jsonl", [{"id": "007", "label": 0, "confidence": 0.8}, {"id": "b", "label": 2}, {"id": "c"}]),
    ],
)
def test_files_as_people_save_them(file, name, content):
    found = read_source_labels([file(name, content)], NLI.task, ReadOptions(missing=["Skip"]))
    assert found.to_numpy().tolist() == EXPECTED


def test_several_files_may_repeat_an_answer_and_not_contradict_it(file):
    first, second = file("a.csv", "id,label\na,e\n"), file("b.csv", "id,label\nb,n\na,entailment\n")
    assert read_source_labels([first, second], NLI.task)["id"].tolist() == ["a", "b"]
    with pytest.raises(InputError, match=r"c.csv, line 2: the id 'a' has another answer in .*a.csv, line 2"):
        read_source_labels([first, file("c.csv", "id,label\na,n\n")], NLI.task)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,label\na,e\nb,abstain\n", "line 3: the label 'abstain' is not one of"),
        ("id,label\n,e\n", "line 2: the id is empty"),
        ("id,label,confidence\na,e,85\n", "line 2: the confidence '85' is not from 0 to 1"),
        ("id,label,confidence\na,e,high\n", "the confidence 'high'"),
        ("id,label,confidence\na,e,0.5\na,e,0.6\n", "has another answer"),
        ("id,label,prediction\na,e,n\n", "either of 'label' and 'prediction'"),
        ("id,text\na,e\n", "found no label column"),
        ("text,label\na,e\n", "found no id column"),
        ("id,label\na,\n", "no row has a label"),
    ],
)
def test_what_is_refused(file, content, cause):
    with pytest.raises(InputError, match=cause):
        read_source_labels([file("a.csv", content)], NLI.task)
