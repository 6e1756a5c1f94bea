"""The audit of a file or a frame."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import urc2 as package
from tests import messy
from urc2_tasks.audit import doubt
from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.methods import neighbour_search
from urc2_tasks.models import space
from urc2_tasks.task import Task

QUICK = ("--encoder", "none")


def of(found, issue):
    return found[found["issue"] == issue].set_index("id")


def issues_in(*texts):
    rows = messy.rows().drop(index=list(messy.FAULTS))[["text", "label"]]
    added = pd.DataFrame({"text": texts, "label": "food"}, [f"new{n}" for n in range(len(texts))])
    found = package.audit(pd.concat([rows, added]).rename_axis(None), encoder="none")
    return found[found["id"].isin(added.index)]


@pytest.mark.models
def test_one_command_finds_every_kind_and_writes_a_table_and_a_page(urc2, home):
    rows = messy.rows()
    rows.drop(columns="truth").to_csv("messy.csv")
    pd.DataFrame({"id": ["t"], "text": [rows["text"]["x10"][:-1]], "label": "food"}).to_csv(
        "test.csv", index=False
    )
    said = urc2("audit", "messy.csv", "test.csv").out
    found, page = pd.read_csv("messy-audit.csv"), Path("messy-audit.html").read_text()
    assert list(found)[:7] == ["id", "issue", "score", "label", "suggested_label", "related_id", "text"]
    for key, (_, issue) in messy.FAULTS.items():
        assert key in of(found, issue).index, key
    assert set(of(found, "junk").index) <= {*messy.FAULTS, "markup"}
    assert of(found, "duplicate")["related_id"].to_dict() == {"x0": "copy", "copy": "x0"}
    assert of(found, "near_duplicate").loc["typo", "related_id"] == "x2"
    assert of(found, "leak").loc["x10", "related_id"] == "t"
    wrong, labels = rows.index[rows["label"] != rows["truth"]], of(found, "label")
    assert labels.index[: len(wrong)].isin(wrong).mean() > 0.9
    assert (labels["suggested_label"].reindex(wrong) == rows["truth"][wrong]).mean() > 0.9
    assert not labels.index.isin([*of(found, "junk").index, *of(found, "outlier").index]).any()
    assert "south" in said
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert not (home / "ledger.db").exists()


def test_a_file_with_no_ids_keeps_its_repeats_and_is_never_written_over(urc2):
    Path("a.csv").write_text("text;label\nfine;yes\n=1+1 is bad;no\nfine;yes\n")
    assert "No label was judged" in urc2("audit", "a.csv", *QUICK, "--out", "found.jsonl").out
    found = pd.read_json("found.jsonl", lines=True, dtype=False)
    assert found[["id", "issue", "related_id"]].to_numpy().tolist() == [
        ["2", "duplicate", "4"],
        ["4", "duplicate", "2"],
    ]
    assert "being audited" in urc2("audit", "a.csv", "--out", "a.csv", "--overwrite", code=2).err
    assert "b.csv" in urc2("audit", "b.csv", code=2).err


def test_a_frame_takes_the_users_embeddings_and_probabilities():
    rows = messy.rows()
    scores = pd.get_dummies(rows["truth"]) * 0.85 + 0.05
    vectors = np.random.default_rng(0).normal(size=(len(rows), 16))
    found = package.audit(rows.drop(columns="truth"), embeddings=vectors, probabilities=scores)
    strays = found.loc[found["issue"].isin(["junk", "outlier"]), "id"]
    wrong = rows[rows["label"] != rows["truth"]].drop(index=strays, errors="ignore")
    assert of(found, "label")["suggested_label"].head(len(wrong)).to_dict() == wrong["truth"].to_dict()
    with pytest.raises(package.InputError, match="a row for each of the 250"):
        package.audit(rows.drop(columns="truth"), embeddings=vectors[1:])


def test_personal_data_must_pass_its_check_digits():
    texts = {
        "card 4111 1111 1111 1111": "a card number",
        "card 4111 1111 1111 1112": None,
        "pay DE89 3704 0044 0532 0130 00 NOW": "a bank account",
        "call +44 20 7946 0958": "a phone number",
        "on 2026-01-31 at 10:30 it cost 1,299.00, version 10.0.0.1": None,
    }
    found = of(issues_in(*texts), "personal_data")["detail"]
    assert [found.get(f"new{n}") for n in range(len(texts))] == list(texts.values())


def test_accents_emoji_and_short_answers_are_no_junk():
    assert of(issues_in("I saw the café « été » in SÃO PAULO", "👍", "no", "the soup <3"), "junk").empty


def test_texts_that_an_export_cut_at_one_length_are_truncated():
    long = [f"{n} {' '.join(messy.ENDINGS[n:] + messy.OPENINGS)}"[:100] for n in range(4)]
    assert set(of(issues_in(*long), "truncated")["detail"]) == {"cut at 100 characters"}
    assert of(issues_in(long[0]), "truncated").empty


def test_near_copies_do_not_vouch_for_each_others_label():
    rows = messy.rows().drop(index=list(messy.FAULTS)).reset_index()
    text = "Grandmother zealously baked a juicy pizza with a salad for the weekend"
    copies = pd.DataFrame({"id": "c", "text": [f"{text} {n}" for n in range(8)], "label": "vehicle"})
    rows = pd.concat([rows, copies], ignore_index=True).assign(split="train", trusted=False)
    task = Task(fields=("text",), classes=("animal", "food", "vehicle"))
    corpus = Corpus(task, rows.assign(text_a=rows["text"], label=rows["label"].map(task.class_index)))
    assert doubt.doubts_of(corpus, np.ones(len(rows), dtype=bool)).doubt[-8:].min() > 0.8


def test_a_large_set_is_searched_by_cells_and_judged_in_parts(monkeypatch):
    for module, name, value in [
        *((neighbour_search, "EXACT_PAIRS", 0), (neighbour_search, "CELL", 40)),
        *((doubt, "PART", 130), (space, "MANY", 100), (space, "NARROW", 64)),
    ]:
        monkeypatch.setattr(module, name, value)
    rows = messy.rows()
    found = package.audit(rows.drop(columns="truth"), encoder="none")
    assert of(found, "near_duplicate").loc["typo", "related_id"] == "x2"
    assert rows.index[rows["label"] != rows["truth"]].isin(of(found, "label").index).mean() > 0.8


@pytest.mark.parametrize(
    "texts",
    [
        {"text": ["one", "two"]},
        {"text": ["same"] * 60},
        {"text": ["one", "two"] + [""] * 58},
        {"text": [str(n) for n in range(60)]},
        {"text": [f"今日は{'晴雨曇雪'[n % 4]}れ{chr(0x4E00 + n)}です" for n in range(60)]},
        {"text": ["<" * 5000 + "a@" * 5000 + f" {n}" for n in range(60)]},
        {"text": [f"question {n // 3}" for n in range(60)], "text_pair": ["yes", "no", "42"] * 20},
    ],
    ids=["two", "all alike", "mostly empty", "numbers", "no spaces", "long", "pairs"],
)
@pytest.mark.parametrize("dev", [0, 25])
def test_odd_sets_get_findings_that_are_sound(texts, dev):
    rows = pd.DataFrame(texts)
    rows["label"] = np.resize(["a", "b"], len(rows))
    rows["split"] = np.where(rows.index < min(dev, len(rows) - 1), "dev", "train")
    found = package.audit(rows, encoder="none")
    assert found["score"].between(0, 1).all()
    assert not found.duplicated(["id", "issue"]).any()
    assert set(of(found, "duplicate").index) <= set(
        rows.index[rows.duplicated(list(texts), keep=False)].astype(str)
    )
