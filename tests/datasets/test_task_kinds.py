"""Sets of classes and several texts, into the ledger and out again."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.studio import FORMATS, annotation, export
from urc2_tasks.changes.base import perform
from urc2_tasks.changes.replace import Replace
from urc2_tasks.datasets import export as exports
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.datasets.review_files import import_votes
from urc2_tasks.formats.label_studio.write import labelling_config
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.review_sheet import write_review_sheet

SETS = ReadOptions(multi_label=";", no_labels="nothing")
TAGGED = "id,text,label\n1,one,late;bug\n2,two,rude\n3,three,nothing\n4,four,\n"
LABELS = {"1": "bug|late", "2": "rude", "3": "nothing", "4": ""}


def write(name, content):
    Path(name).write_text(content)
    return Path(name)


def labels(workspace, name="tags"):
    return exports.labels(workspace, name).set_index("id")["label"].fillna("").to_dict()


def votes(urc2):
    return urc2.sql("SELECT id, answer FROM vote_history ORDER BY vote_id").to_numpy().tolist()


def test_later_rounds_and_replacements_bring_new_sets(workspace):
    ingest(workspace, "tags", [write("a.csv", TAGGED)], SETS)
    later = write("b.csv", "id,text,label\n5,five,bug;rude;slow\n5b,bad,\n6,,late;rude\n7,seven,rude;bug\n")
    ingest(workspace, "tags", [later], ReadOptions(skip_bad=True))
    assert workspace.dataset("tags").task.labels[3:] == ("nothing", "bug|late", "bug|rude")
    corrected = write("a.csv", TAGGED.replace("two,rude", "two,rude;late;bug") + "8,eight,late;rude\n")
    assert "1 added, 1 with another label" in perform(workspace, "tags", Replace([corrected])).lines[0]
    assert labels(workspace) == LABELS | {"2": "bug|late|rude", "5b": "", "7": "bug|rude", "8": "late|rude"}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv", "xlsx"])
def test_an_export_of_sets_ingests_again(urc2, suffix):
    urc2("ingest", "tags", write("a.csv", TAGGED), "--multi-label", ";", "--no-labels", "nothing")
    urc2("export", "tags", out := f"out.{suffix}")
    lists = [["bug", "late"], ["rude"], [], None]
    if suffix == "parquet":
        table = pq.read_table(out)
        assert table["label"].to_pylist() == table["original_label"].to_pylist() == lists
        assert table["label"].type == pa.list_(pa.string())
    elif suffix == "jsonl":
        assert [json.loads(line)["label"] for line in Path(out).read_text().splitlines()] == lists
    elif suffix == "csv":
        assert pd.read_csv(out)["label"].fillna("").tolist() == list(LABELS.values())
    assert "4 rows were known already, so nothing changed" in urc2("ingest", "tags", out).out
    urc2("ingest", "copy", out, "--multi-label", "|", "--no-labels", "nothing")
    assert urc2.labels("copy")["label"].fillna("").to_dict() == LABELS


def test_three_texts_named_like_our_columns_come_back_and_ingest_again(urc2):
    rows = write("a.csv", "id,Question,reason,outcome,grade\n1,q1,r1,o1,good\n2,q2,,o2,poor\n")
    urc2("ingest", "qa", rows, "--column", "texts=Question,reason,outcome", "--column", "label=grade")
    urc2("ingest", "qa", write("b.csv", "id,outcome,reason,question,grade\n3,o3,r3,q3,good\n"))
    urc2("export", "qa", "out.csv")
    found = pd.read_csv("out.csv", keep_default_na=False)[
        ["question", "reason_text", "outcome_text", "label"]
    ]
    assert found.to_numpy().tolist()[1:] == [["q2", "", "o2", "poor"], ["q3", "r3", "o3", "good"]]
    assert "nothing changed" in urc2("ingest", "qa", "out.csv").out
    changed = write("c.csv", "id,outcome,reason,question,grade\n3,other,r3,q3,good\n")
    assert "with another text" in urc2("ingest", "qa", changed, code=2).err


def test_a_sheet_takes_sets_as_votes(workspace, urc2):
    task = ingest(workspace, "tags", [write("a.csv", TAGGED)], SETS).dataset.task
    write_review_sheet(Path("sheet.csv"), pd.DataFrame({"id": list("1234"), "text": ""}), task, "ann")
    sheet = pd.read_csv("sheet.csv")
    assert sheet["allowed_labels"][0].startswith("any of bug, late, rude, with ; between them / nothing")
    sheet = sheet.drop(columns="text").assign(label=["Rude; late", "nothing", "keep hard", "late|bug"])
    sheet.to_csv("sheet.csv", index=False)
    assert [import_votes(workspace, "tags", Path("sheet.csv"), None)[0].new for _ in range(2)] == [4, 0]
    assert votes(urc2) == [["1", "late|rude"], ["2", "nothing"], ["3", "keep-hard"], ["4", "bug|late"]]


@pytest.mark.parametrize("form", FORMATS)
def test_label_studio_takes_and_gives_several_choices(urc2, form):
    round_ = export(
        form,
        (
            {"text": "one"},
            *(annotation(n, tags=its) for n, its in enumerate([["a", "b"], ["b", "a"], "c"], 1)),
        ),
        ({"text": "two"}, annotation(1, tags="c")),
        ({"text": "three"}, annotation(1)),
        ({"text": "four"},),
    )
    assert "--multi-label" in urc2("ingest", "tags", round_, code=2).err
    assert "Took 3 votes" in urc2("ingest", "tags", round_, "--multi-label", "|").out
    assert urc2.labels("tags")["label"].fillna("").tolist() == ["a|b", "c", "none", ""]
    answers = [("1", "one", ["c", "a"]), ("2", "two", "none"), ("3", "three", "drop")]
    tasks = [({"urc2_id": key, "text": text}, annotation(1, label=its)) for key, text, its in answers]
    urc2("review", "import", "tags", export(form, *tasks))
    assert votes(urc2) == [["1", "a|c"], ["2", "none"], ["3", "drop"]]


def test_the_labelling_config_of_sets_allows_several_choices(workspace):
    task = ingest(workspace, "tags", [write("a.csv", TAGGED)], SETS).dataset.task
    choices = ElementTree.fromstring(labelling_config(task)).find("Choices")
    assert choices.get("choice") == "multiple"
    assert [one.get("value") for one in choices] == ["bug", "late", "rude", "nothing", "keep-hard", "drop"]


def test_the_vote_model_weighs_voters_class_by_class(urc2):
    truths = ["a|b", "a", "none", "b"] * 10
    rows = [(n, who, its) for n, its in enumerate(truths) for who in ("ann", "bo")]
    rows += [(n, "cy", "a|b") for n in range(len(truths))]
    pd.DataFrame(rows, columns=["id", "voter", "label"]).to_csv("votes.csv", index=False)
    flags = "--multi-label", "|", "--no-labels", "none", "--voters", "voters.csv"
    assert "120 votes by 3 voters on 40 examples" in urc2("votes", "votes.csv", "out.csv", *flags).out
    assert pd.read_csv("out.csv")["label"].tolist() == truths
    reliability = pd.read_csv("voters.csv").set_index(["voter", "class"])["reliability"]
    assert reliability["cy"].max() < 0.65 < 0.9 < reliability["ann"].min()
