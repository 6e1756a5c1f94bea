"""Exports of other labelling tools, and files with a row or a file for each annotator."""

import json
import re

import pandas as pd
import pytest

from tests.formats.reading import labelled, read_round
from urc2_tasks.errors import InputError
from urc2_tasks.formats import rounds
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.review_sheet import read_votes
from urc2_tasks.formats.vote_file import read_vote_table
from urc2_tasks.task import Task

TEXTS, LABELS = ["Late, but whole", "It came in pieces"], ["fine", "broken"]
PAIRS = list(zip(TEXTS, LABELS, strict=True))
CAST = [(0, "ann", "fine"), (0, "bo", "broken"), (0, "cy", "fine"), (1, "ann", "broken"), (1, "bo", "broken")]


def each(shape):
    return [shape(text, label) for text, label in PAIRS]


def ground_truth(text, label):
    return {"source": text, "job": LABELS.index(label), "job-metadata": {"class-name": label}}


def stored_annotation(text, label):
    result = [{"from_name": "state", "type": "choices", "value": {"choices": [label]}}]
    return {"id": len(text), "result": result, "task": {"id": len(text), "data": {"text": text}}}


RASA = {"entity_synonyms": [{"value": "x"}], "common_examples": each(lambda t, c: {"text": t, "intent": c})}
SINGLE = {
    "doccano.jsonl": each(lambda t, c: {"text": t, "label": [c], "Comments": []}),
    "old_doccano.jsonl": each(lambda t, c: {"id": len(t), "data": t, "label": [c]}),
    "prodigy.jsonl": each(lambda t, c: {"text": t, "accept": [c], "answer": "accept"}),
    "spacy.jsonl": each(lambda t, c: {"text": t, "cats": {one: float(one == c) for one in LABELS}}),
    "output.manifest": each(ground_truth),
    "storage.json": json.dumps(each(stored_annotation)),
    "rasa.json": json.dumps({"rasa_nlu_data": RASA}),
    "fasttext.txt": "".join(each(lambda t, c: f"__label__{c} {t}\r\n")),
    "phrasebank.txt": "".join(each(lambda t, c: f"{t}@{c}\n")),
    "printed.csv": "text,label\n" + "".join(each(lambda t, c: f"\"{t}\",['{c}']\n")),
}


@pytest.mark.parametrize("name", SINGLE)
def test_an_export_needs_no_flag(file, name):
    task, [delivery] = read_round([file(name, SINGLE[name])])
    assert sorted(task.classes) == sorted(LABELS)
    assert [(text, task.classes[n]) for text, n in delivery.rows[["text_a", "label"]].to_numpy()] == PAIRS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "__label__b __label__a one\n__label__a two\n"),
        (
            "a.manifest",
            [
                {"source": str(its), "job": its, "job-metadata": {"class-map": {"0": "a", "1": "b"}}}
                for its in ([1, 0], [0])
            ],
        ),
    ],
)
def test_several_classes_in_an_export_are_a_set(file, name, content):
    assert labelled([file(name, content)], multi_label="|")[1] == ["a|b", "a"]


def by_example(shape):
    return [shape(n, [(who, label) for its, who, label in CAST if its == n]) for n in range(2)]


def argilla(n, votes):
    responses = [{"value": label, "user_id": who} for who, label in votes]
    draft = {"value": "fine", "user_id": "di", "status": "draft"}
    return {"id": n, "fields": {"review": TEXTS[n]}, "responses": {"state": [*responses, draft]}}


def flat_argilla(n, votes):
    users, values = zip(*votes, strict=True)
    return {"id": n, "text": TEXTS[n], "state.responses": values, "state.responses.users": users}


VOTED = {
    "long.csv": "id,text,rater,label\n" + "".join(f'{n},"{TEXTS[n]}",{who},{c}\n' for n, who, c in CAST),
    "mturk.csv": "HITId,WorkerId,AssignmentStatus,Input.review,Answer.state.label,Approve,Reject\n"
    + "".join(f'{n},{who},Approved,"{TEXTS[n]}",{c}\n' for n, who, c in CAST)
    + f'1,di,Rejected,"{TEXTS[1]}",fine\n',
    "toloka.tsv": "INPUT:review\tOUTPUT:state\tASSIGNMENT:task_id\tASSIGNMENT:worker_id\tASSIGNMENT:status\n"
    + "".join(f"{TEXTS[n]}\t{c}\t{n}\t{who}\tAPPROVED\n" for n, who, c in CAST)
    + f"{TEXTS[1]}\tfine\t1\tdi\tREJECTED\n",
    "argilla.json": json.dumps(by_example(argilla)),
    "flat_argilla.jsonl": by_example(flat_argilla),
    "one_hot.csv": "id,text,rater_id,fine,broken\n"
    + "".join(f'{n},"{TEXTS[n]}",{who},{int(c == "fine")},{int(c != "fine")}\n' for n, who, c in CAST),
}


@pytest.mark.parametrize("name", VOTED)
def test_annotators_answers_are_votes_in_a_round_a_sheet_and_the_vote_model(file, name):
    path = file(name, VOTED[name])
    task, [delivery] = read_round([path], labels=LABELS)
    assert delivery.rows[["key", "text_a", "label"]].to_numpy().tolist() == [
        ["0", TEXTS[0], 0],
        ["1", TEXTS[1], 1],
    ]
    assert delivery.votes.to_numpy().tolist() == [["0", 0, 2], ["0", 1, 1], ["1", 1, 2]]
    voted = read_vote_table(path, ReadOptions(labels=LABELS))
    assert (voted.ids, voted.voters, voted.tally.tolist()) == (
        ["0", "1"],
        ["ann", "bo", "cy"],
        [[2, 1], [0, 2]],
    )
    cast = read_votes(path, task)[["key", "voter", "label"]].to_numpy()
    assert [(int(key), who, LABELS[label]) for key, who, label in cast] == CAST


def test_prodigy_sessions_are_matched_by_their_texts(file):
    rows = [{"text": TEXTS[n], "accept": [c], "answer": "accept", "_annotator_id": who} for n, who, c in CAST]
    assert labelled([file("a.jsonl", rows)])[1] == LABELS


def test_an_annotator_column_alone_merges_nothing(file):
    path = file("a.csv", "text,annotator,label\nok,ann,fine\nok,bo,broken\nno,ann,broken\nyes,bo,fine\n")
    assert labelled([path])[1] == ["fine", "broken", "broken", "fine"]
    assert labelled([path], columns={"voter": "annotator"})[1] == [None, "broken", "fine"]


def test_an_intent_that_names_no_class_is_a_column_of_the_users(file):
    assert labelled([file("a.csv", "text,intent\nhello,greet\n")], labels=LABELS)[1] == [None]


def test_a_file_for_each_annotator_is_advised_and_read(file):
    ann, bo = (
        file("ann.csv", "id,text,label\n1,a,x\n2,b,y\n"),
        file("bo.csv", "id,text,label\n2,b,x\n1,a,x\n"),
    )
    with pytest.raises(InputError, match="--column voter=file"):
        read_round([ann, bo])
    assert labelled([ann, bo], columns={"voter": "file"})[1] == ["x", None]


def test_the_sets_of_annotators_give_the_classes_that_half_of_them_chose(file):
    path = file(
        "a.csv", "id,text,worker,label\n1,a,p,x|y\n1,a,q,x|z\n1,a,r,y\n2,b,p,none\n2,b,q,none\n2,b,r,z\n"
    )
    task, found = labelled([path], multi_label="|", no_labels="none")
    assert found == ["x|y", "none"]
    assert "x|z" in task.labels


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,ann,y", "line 4: ann gave another answer"),
        ("1,a,cy,z", "line 4: the label 'z' is not one of"),
        ("1,other,cy,x", "the id '1' is also on line 2, with another text"),
    ],
)
def test_a_bad_vote_is_named_by_its_own_line(file, row, message):
    with pytest.raises(InputError, match=message):
        read_round(
            [file("a.csv", f"id,text,annotator,label\n1,a,ann,x\n1,a,bo,x\n{row}\n")], labels=["x", "y"]
        )


def test_nested_fields_are_named_with_dots_and_found_again(file):
    rows = each(lambda t, c: {"doc": {"parts": [{"body": t}], "lang": "en"}, "gold": {"a.b": {"name": c}}})
    with pytest.raises(InputError, match=re.escape("'doc.parts', 'doc.lang'")):
        read_round([path := file("a.jsonl", rows)])
    frame = pd.DataFrame(rows)
    for source in path, frame, file("a.csv", frame.to_csv(index=False)):
        task, [delivery] = read_round(
            [source], columns={"text": "doc.parts.0.body", "label": "gold.a.b.name"}
        )
        assert delivery.rows["text_a"].tolist() == TEXTS
        assert "gold" not in delivery.rows["extra"][0]
    assert frame["gold"][0] == {"a.b": {"name": "fine"}}
    context, options = rounds.Context(task, [delivery.validation["columns"]]), ReadOptions()
    [later] = rounds.read_round(rounds.read_tables([path], context, options), context, options)[1]
    assert [task.classes[n] for n in later.rows["label"]] == LABELS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "__label__a x\n__label__b y\nno label\n", "line 3: is not of the form __label__CLASS TEXT"),
        ("a.csv", "text,label,,\nx,a,,\ny,b,spilt,\n", "line 3: has values under columns that have no name"),
        ("a.jsonl", [{"text": "x", "cats": {"a": 0.7, "b": 0.3}}], "has '0.7' for 'a', not 0 or 1"),
        ("a.csv", "HITId,WorkerId,Input.x,Answer.p,Answer.q\nh1,w1,x,a,b\n", "--column label=Answer.p"),
    ],
)
def test_what_cannot_be_read_is_named(file, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_round([file(name, content)], Task(fields=("text",), classes=("a", "b")))
