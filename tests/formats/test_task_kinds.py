"""Several texts, chats, sets of classes, ordinal classes and preferences, as rounds bring them."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.reading import labelled, read_round
from urc2_tasks.errors import InputError
from urc2_tasks.formats.predict_input import read_queries
from urc2_tasks.formats.probabilities import read_posteriors
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.source_labels import read_source_labels
from urc2_tasks.task import Task

TAGS = Task(fields=("text",), classes=("bug", "late", "rude"), kind="multi_label", sets=[()])
SETS = ["bug|late", "late", "none", None, "rude"]


def rows_of(labels, **more):
    return [{"id": n, "text": f"text {n}", "label": label, **more} for n, label in enumerate(labels)]


def duels(labels, names=("prompt", "response_a", "response_b")):
    return [{name: f"{name} {n}" for name in names} | {"label": one} for n, one in enumerate(labels)]


def test_texts_are_named_after_their_headings_and_found_again(file):
    first = file("a.csv", "Ticket Title,Reason,Título,label\nt1,r1,,x\nt2,r2,u2,y\n")
    task, [delivery] = read_round([first], columns={"texts": "Ticket Title, Reason, Título"})
    assert task.fields == ("ticket_title", "reason_text", "título")
    assert delivery.rows[task.stored_columns].to_numpy().tolist() == [["t1", "r1", ""], ["t2", "r2", "u2"]]
    later = file("b.csv", "TÍTULO,reason,ticket title,label\nu3,r3,t3,x\n")
    assert read_round([later], task)[1][0].rows[task.stored_columns].iloc[0].tolist() == ["t3", "r3", "u3"]
    assert read_queries(later, task, ReadOptions()).iloc[0].tolist() == ["t3", "r3", "u3"]
    with pytest.raises(InputError, match="no column for título"):
        read_round([file("c.csv", "ticket title,reason,label\nt,r,x\n")], task)


def test_rows_that_differ_in_a_later_text_are_different_examples(file):
    path = file("a.csv", "p,q,r,label\na,b,c,x\na,b,d,x\na,b,d,x\ne,f,g,y\n")
    [delivery] = read_round([path], columns={"texts": "p,q,r"})[1]
    assert (delivery.rows["key"].nunique(), delivery.repeats) == (3, 1)


@pytest.mark.parametrize(
    "chat",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}]},
        {"text": "[{'role': 'user', 'content': 'Hi'}, {'role': 'assistant', 'content': 'Yes?'}]"},
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                {"role": "assistant", "content": "Yes?", "tool_calls": None},
            ]
        },
    ],
)
def test_a_chat_is_one_text(file, chat):
    [delivery] = read_round([file("a.json", json.dumps(chat | {"label": "x"}))], labels=["x", "y"])[1]
    assert delivery.rows["text_a"].tolist() == ["user: Hi\n\nassistant: Yes?"]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["late; bug", "Late;late", "NONE", "", "rude;"], {"multi_label": ";", "no_labels": "none"}),
        (["late|bug", "late", "[]", "NA", "rude"], {"multi_label": ",", "missing": ["NA"]}),
        ([["late", "bug"], ["late"], [], None, ["rude"]], {"multi_label": "|"}),
        (["['late', 'bug']", '["late"]', "[]", "", "('rude',)"], {"multi_label": ","}),
        (["['late' 'bug']", "[late]", "[ ]", "", "{'rude'}"], {"multi_label": "|"}),
        ([{"bug": 1, "late": 1.0}, {"late": True}, {"bug": 0}, None, {"rude": 1}], {"multi_label": "|"}),
    ],
)
def test_sets_are_read_however_they_are_written(file, labels, options):
    path = file("a.jsonl", rows_of(labels))
    task, found = labelled([path], **options)
    assert (task.kind, sorted(task.classes), found) == ("multi_label", list(TAGS.classes), SETS)


def test_a_column_for_each_class_gives_sets(file):
    path = file("a.csv", "text,bug,late,rude\na,1,1,0\nb,0,1.0,\nc,0,0,0\nd,,,\ne,no,FALSE,x\n")
    with pytest.raises(InputError, match="--column label=bug,late,rude"):
        read_round([path], multi_label="|")
    assert labelled([path], multi_label="|", columns={"label": "bug,late,rude"})[1] == SETS
    assert labelled([path], multi_label="|", labels=TAGS.classes)[1] == SETS
    assert labelled([path], TAGS)[1] == SETS
    with pytest.raises(InputError, match="line 3: the label has '2' for 'late', not 0 or 1"):
        read_round([file("b.csv", "text,bug,late,rude\na,1,1,0\nb,0,2,0\n")], TAGS)


def test_lists_of_numbers_in_parquet_get_their_names(tmp_path):
    feature = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": TAGS.classes}}
    about = {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    columns = {"text": list("abcde"), "labels": [[1, 0], [1], [], None, [2]]}
    pq.write_table(pa.table(columns, metadata=about), tmp_path / "a.parquet")
    assert labelled([tmp_path / "a.parquet"], multi_label="|")[1] == SETS


def test_a_class_that_may_mean_none_is_pointed_out(file):
    task, [delivery] = read_round([file("a.jsonl", rows_of(["a|b", "none", []]))], multi_label="|")
    assert [task.labels[n] for n in delivery.rows["label"]] == ["a|b", "none", "(none)"]
    assert "--no-labels none" in delivery.table.notes[-1]


def test_sets_come_as_votes_with_a_round(file):
    path = file("a.csv", "id,text,label,ann,bo\n1,a,bug,late|bug,none\n2,b,rude,rude,\n")
    task, [delivery] = read_round([path], TAGS, columns={"votes": "ann,bo"})
    votes = [(key, task.labels[label], count) for key, label, count in delivery.votes.to_numpy()]
    assert votes == [("1", "bug|late", 1), ("1", "none", 1), ("2", "rude", 1)]
    with pytest.raises(InputError, match="do not say which classes a voter chose together"):
        read_round([path], TAGS, columns={"counts": "ann,bo"})


@pytest.mark.parametrize(
    ("labels", "task", "options", "message"),
    [
        (["bug|none"], TAGS, {}, "line 1: the label 'bug|none' says both none and some"),
        (["bug|slow"], TAGS, {}, "line 1: the label 'bug|slow' is not one of the classes"),
        (["bug,late"], TAGS, {}, "pass --multi-label ,"),
        ([["a,b"], ["c"], ["d"]], None, {"multi_label": ","}, "line 1: the class 'a,b' holds a separator"),
        (["a"], None, {"multi_label": ";", "labels": ["a", "b;c"]}, "'b;c' holds a separator"),
        (["a|drop", "b"], None, {"multi_label": "|"}, "cannot be named 'drop'"),
        ([["a", "b"], ["a"], ["b"]], None, {}, "pass --multi-label"),
        (["a", "b"], None, {"no_labels": "none"}, "goes with --multi-label"),
        (["a", "b"], None, {"multi_label": "|", "ordinal": True}, "exclude each other"),
        (["bug"], TAGS, {"ordinal": True}, "the dataset is multi-label"),
        (["bug"], TAGS, {"no_labels": "late"}, "that is a class"),
        (["a"], Task(fields=("text",), classes=("a", "b")), {"multi_label": "|"}, "has one class for each"),
        (["low", "high"], None, {"ordinal": True}, "--labels high,low"),
        (["first", "second"], None, {"preference": True}, "needs two answers"),
    ],
)
def test_what_does_not_fit_the_kind_is_refused(file, labels, task, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_round([file("a.jsonl", rows_of(labels))], task, **options)


@pytest.mark.parametrize(
    ("labels", "declared", "classes"),
    [
        ([10, 9, 8], (), ("8", "9", "10")),
        ([1, 0.5, -0.5, 0], (), ("-0.5", "0", "0.5", "1")),
        (["high", "low"], ("low", "mid", "high"), ("low", "mid", "high")),
    ],
)
def test_ordinal_classes_are_in_their_order(file, labels, declared, classes):
    task, found = labelled([path := file("a.jsonl", rows_of(labels))], ordinal=True, labels=declared)
    assert (task.kind, task.classes, found) == ("ordinal", classes, list(map(str, labels)))
    with pytest.raises(InputError, match="another order"):
        read_round([path], task, labels=classes[::-1])


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["tie", "second", "first"], {}, ("first", "second", "tie")),
        (["first", "first"], {}, ("first", "second")),
        (["B", "A"], {}, ("A", "B")),
        (["right", "left", "both bad"], {}, ("left", "right", "both bad")),
        (["model_b", "tie (bothbad)", "model_a"], {}, ("model_a", "model_b", "tie (bothbad)")),
        (["response_b", "response_a"], {}, ("response_a", "response_b")),
        (["a", "b"], {"columns": {"texts": "prompt,response_b,response_a"}}, ("b", "a")),
        (["first"], {"labels": ["tie", "second", "first"]}, ("first", "second", "tie")),
        ([0, 1], {"preference": True, "labels": ["1", "0"]}, ("1", "0")),
    ],
)
def test_a_preference_has_the_first_answers_class_first(file, labels, options, classes):
    task, found = labelled([file("a.jsonl", duels(labels))], **options)
    assert (task.kind, task.classes, found) == ("preference", classes, list(map(str, labels)))
    assert task.fields[0] == "prompt"


def test_other_labels_make_no_preference(file):
    for labels, options in (["a", "b", "c"], {}), ([0, 1], {}), (["a", "b"], {"preference": False}):
        assert read_round([file("a.jsonl", duels(labels))], **options)[0].kind == "single_label"
    with pytest.raises(InputError, match="do not say which answer"):
        read_round([file("a.jsonl", duels([0, 1]))], preference=True)


@pytest.mark.parametrize("prompt", [{"prompt": "Why?"}, {}])
def test_chosen_and_rejected_are_shuffled_and_labelled(file, prompt):
    rows = [prompt | {"chosen": f"good {n}", "rejected": f"bad {n}"} for n in range(60)]
    task, [delivery] = read_round([file("a.jsonl", rows)])
    assert (task.kind, task.classes) == ("preference", ("first", "second"))
    assert "chosen" not in task.fields
    is_first_good = delivery.rows[task.text_columns[-2]].str.startswith("good")
    assert (is_first_good == (delivery.rows["label"] == 0)).all()
    assert 15 < is_first_good.sum() < 45
    again = read_round([file("b.jsonl", rows[::-1])], task)[1][0]
    assert again.rows["key"].tolist() == delivery.rows["key"].tolist()[::-1]


def test_each_class_of_a_set_has_its_own_probability(file):
    path = file("p.csv", "id,bug,late,rude\n1,0.9,0.8,0\n2,0,0,0\n")
    assert read_posteriors([path], TAGS)[1].tolist() == [[0.9, 0.8, 0], [0, 0, 0]]
    with pytest.raises(InputError, match=r"line 2: bug is 1\.01, not a probability"):
        read_posteriors([file("p.csv", "id,bug,late,rude\n1,1.01,0,0\n")], TAGS)


def test_another_labeller_answers_with_sets(file):
    found = read_source_labels([file("s.jsonl", rows_of([["late", "bug"], "none", None, "RUDE"]))], TAGS)
    assert found[["id", "label"]].to_numpy().tolist() == [["0", "bug|late"], ["1", "none"], ["3", "rude"]]
