"""Files that other tools write are read as they were meant, or refused with a command that works."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests import toy
from tests.studio import FORMATS, annotation, export

TEXTS = [f"the parcel number {n} came late" for n in range(200)]


def save(name, labels=None, **columns):
    rows = pd.DataFrame(({} if labels is None else {"label": list(labels)}) | columns, dtype=object)
    rows = rows if "text" in rows else rows.assign(text=[f"{text} ({name})" for text in TEXTS[: len(rows)]])
    Path(name).parent.mkdir(exist_ok=True)
    if name.endswith(".jsonl"):
        rows.to_json(name, orient="records", lines=True)
    else:
        (rows.to_parquet if name.endswith(".parquet") else rows.to_csv)(name, index=False)
    return name


def write(name, content):
    Path(name).write_bytes(content.encode())
    return name


def stored(urc2, column="label", dataset="toy"):
    urc2("export", dataset, "stored.parquet")
    return pd.read_parquet("stored.parquet")[column].fillna("").tolist()


def advised(message, flag):
    """The flag with its value, as the message gives it."""
    return shlex.split(re.search(rf"{flag}(?:'[^']*'|[^\s']*[^\s'.,])?", message)[0])


def voted(urc2, *arguments):
    said = urc2("votes", *arguments[:1], "out.csv", *arguments[1:], "--draws", 0).out
    return said, pd.read_csv("out.csv", dtype=str, keep_default_na=False).set_index("id")["label"].to_dict()


def test_prodigy_suggestions_that_were_not_accepted_are_no_labels(urc2):
    answers = ["accept", "reject", "accept", "ignore"]
    said = urc2("ingest", "toy", save("p.jsonl", ["ok", "ok", "late", "late"], answer=answers)).out
    assert stored(urc2) == ["ok", "", "late", ""]
    assert "2 rejected labels left out" in said
    urc2("export", "toy", "out.csv")
    rows = pd.read_csv("out.csv", keep_default_na=False)
    assert rows["rejected_label"].tolist() == ["", "ok", "", "late"]
    rows.assign(label=["ok", "late", "late", "ok"]).to_csv("curated.csv", index=False)
    urc2("ingest", "again", "curated.csv")
    assert stored(urc2, dataset="again") == ["ok", "late", "late", "ok"]


def test_a_prodigy_reject_of_the_only_suggestion_is_the_other_of_two_classes(urc2):
    file = save("p.jsonl", ["LATE"] * 3, answer=["reject", "accept", "ignore"])
    urc2("ingest", "toy", file, "--labels", "LATE,OTHER")
    assert stored(urc2) == ["OTHER", "LATE", ""]
    urc2("ingest", "three", file, "--labels", "LATE,LOST,OTHER")
    assert stored(urc2, dataset="three") == ["", "LATE", ""]


def test_rejected_assignments_are_no_votes(urc2):
    file = write(
        "batch.csv",
        "id,worker,AssignmentStatus,label,Approve,Reject\n1,W1,Approved,ok,,\n1,W2,Rejected,late,,\n"
        "1,W3,Submitted,late,,careless\n2,W1,Submitted,late,x,\n",
    )
    said, labels = voted(urc2, file)
    assert labels == {"1": "ok", "2": "late"}
    assert "2 rejected assignments left out" in said
    urc2("ingest", "toy", save("rows.csv", ["ok", "late"], id=[1, 2]))
    assert "2 new votes" in urc2("review", "import", "toy", file).out


@pytest.mark.parametrize(
    ("column", "cells"), [("Review status", ["approved", "Rejected", ""]), ("is_valid", [True, False, True])]
)
def test_a_review_status_is_asked_about(urc2, column, cells):
    file = save("rows.csv", "abb", **{column: cells})
    refusal = urc2("ingest", "toy", file, code=2).err
    assert "line 3" in refusal
    urc2("ingest", "toy", file, *advised(refusal, "--column "))
    urc2("ingest", "toy", save("more.csv", "bab", **{column: cells}))
    assert stored(urc2) == ["a", "", "b", "b", "", "b"]
    urc2("ingest", "kept", file, "--column", "status=")
    assert stored(urc2, dataset="kept") == list("abb")


def test_a_status_of_something_else_is_only_pointed_out(urc2):
    said = urc2("ingest", "toy", save("rows.csv", "abb", status=["open", "rejected", "closed"])).out
    assert "'status' is 'rejected' on line 3, and that label is kept" in said
    assert stored(urc2) == list("abb")


def test_a_second_label_column_is_not_passed_over(urc2):
    file = save("rows.csv", "abb", corrected_label=["", "a", ""])
    assert (
        "'label' or in 'corrected_label', which differ on line 3" in urc2("ingest", "toy", file, code=2).err
    )
    said = urc2("ingest", "toy", save("model.csv", "abb", guess=list("aab"), copy=list("ABB"))).out
    assert "Other labels may be in 'guess'." in said
    urc2("ingest", "toy", save("week1.csv", "ab", checked=list("ba")), "--column", "label=checked")
    assert "'checked'" in urc2("ingest", "toy", save("week2.csv", "ab", checked=list("ba")), code=2).err

    urc2("ingest", "toy", save("ids.csv", "ab", id=[1, 2]))
    sheet = write("sheet.csv", "id,voter,label,vote\n1,ann,a,b\n2,ann,b,a\n")
    for command in ("votes", sheet), ("review", "import", "toy", sheet):
        assert "--column label=vote" in urc2(*command, code=2).err
    assert voted(urc2, sheet, "--column", "label=vote")[1] == {"1": "b", "2": "a"}


@pytest.mark.parametrize("cells", [[["ok"], ["late"]], [{"ok": 1, "late": 0}, {"ok": 0, "late": 1}]])
def test_labels_within_lists_and_objects_do_not_pass_for_none(urc2, cells):
    command = "ingest", "toy", save("rows.jsonl", accept=cells), "--labels", "ok,late"
    assert "'accept' holds class names" in urc2(*command, code=2).err
    assert "2 of them unlabelled" in urc2(*command, "--column", "label=").out


def test_every_read_says_which_columns_it_used(urc2):
    toy.write(".")
    rows = "Read rows.csv: id from 'id'; text from 'text'; label from 'label'; split from 'split'."
    assert f"{rows} Other columns: 'supplier'." in urc2("ingest", "toy", "rows.csv").out
    assert rows in urc2("ingest", "toy", "rows.csv", "--replace").out
    votes = "Read v.csv: id from 'id'; voter from 'voter'; label from 'label'."
    toy.write_votes("v.csv", {"hard0": "green", "hard1": "blue"})
    logged = urc2("run", "toy", "--config", "settings.toml", "--replay-votes", "v.csv").err
    assert votes in logged
    assert "Read a.csv: id from 'id'; the probabilities of blue, green, red from 'blue', 'green'," in logged
    assert votes in urc2("votes", "v.csv").out
    assert votes in urc2("review", "import", "toy", "v.csv").out
    assert "id from 'id'; text from 'text'. Other" in urc2("predict", "toy", "rows.csv", "out.csv").err


@pytest.mark.parametrize("index", ["", "Unnamed: 0"])
def test_a_saved_index_gives_the_ids_of_votes(urc2, index):
    file = write("v.csv", f"{index},ann,bo\n0,ok,ok\n1,late,\n4,ok,ok\n")
    assert voted(urc2, file, "--column", "voters=ann,bo")[1] == {"0": "ok", "1": "late", "4": "ok"}
    said, labels = voted(urc2, file, "--column", "voters=ann,bo", "--column", "id=")
    assert list(labels) == ["1", "2", "3"]
    assert "numbered from 1" in said


@pytest.mark.parametrize("flags", [(), ("--labels", "ok,late")])
def test_a_count_of_raters_is_not_taken_for_unanimous_votes(urc2, flags):
    file = write("v.csv", "id,count,ok,late,class\na,3,2,1,ok\nb,3,1,2,late\n")
    assert "33.3% of pairs" in voted(urc2, file, *flags)[0]


def test_a_summary_of_votes_is_not_taken_for_the_votes(urc2):
    file = write("v.csv", "id,ok,late,label\na,2,1,ok\nb,1,2,late\n")
    flag = advised(urc2("votes", file, code=2).err, "--column counts=")
    assert "6 votes" in voted(urc2, file, *flag)[0]
    file = write("v.csv", "id,label,count\na,ok,3\nb,late,3\nc,,0\n")
    flag = advised(urc2("votes", file, code=2).err, "--column count=")
    assert "100.0% of pairs" in voted(urc2, file, *flag)[0]


def test_a_count_that_may_have_a_thousands_separator_is_refused(urc2):
    for content, *flags in [
        ("id;cat;dog\na;1.000;40\n", "--column", "counts=cat,dog"),
        ("id;label;count\na;cat;1.000\na;dog;40\n",),
    ]:
        assert re.search(
            "line 2: .* could be 1 or 1000", urc2("votes", write("v.csv", content), *flags, code=2).err
        )


def test_one_role_takes_one_column(urc2):
    file = save("rows.csv", "ab", answer_a=["x", "y"], answer_b=["z", "w"])
    flags = "--column", "text_pair=answer_a", "--column", "text_pair=answer_b"
    assert "both 'answer_a' and 'answer_b'" in urc2("ingest", "toy", file, *flags, code=2).err


@pytest.mark.parametrize("name", ["rows.tsv", "rows.csv", "rows.xlsx"])
def test_a_file_with_no_header_keeps_its_first_row(urc2, name):
    rows = pd.DataFrame({"label": list("abab"), "text": [f"{text}, {text}" for text in TEXTS[:4]]})
    if name.endswith("xlsx"):
        rows.to_excel(name, header=False, index=False)
    else:
        rows.to_csv(name, header=False, index=False, sep="\t" if name.endswith("tsv") else ";")
    flags = "--column", "label=a", "--column", f"text={rows['text'][0]}"
    assert "seems to have no header" in urc2("ingest", "toy", name, *flags, code=2).err
    assert "pass --no-header" in urc2("ingest", "toy", name, code=2).err
    urc2("ingest", "toy", name, "--no-header", "--column", "label=1", "--column", "text=2")
    assert (
        urc2.labels().sort_values("text_a")[["label", "text_a"]].to_numpy().tolist()
        == rows.to_numpy().tolist()
    )
    assert "4 unchanged" in urc2("ingest", "toy", name, "--no-header", "--replace").out
    assert "Added 3 train" in urc2("ingest", "headed", name, *flags, "--header").out


def test_votes_with_no_header(urc2):
    file = write("v.csv", "1,2,3\n1,7,3\n4,2,5\n4,7,5\n")
    flags = "--no-header", "--column", "id=1", "--column", "voter=2", "--column", "label=3"
    said, labels = voted(urc2, file, *flags)
    assert ("4 votes by 2 voters" in said, labels) == (True, {"1": "3", "4": "5"})
    assert (
        "line 1 is a header" in urc2("votes", write("v.csv", "id,voter,label\n1,2,3\n"), *flags, code=2).err
    )


def test_a_withheld_label_is_no_class(urc2):
    files = save("x_train.jsonl", [0, 1, 1]), save("x_test.jsonl", [-1, -1])
    refusal = urc2("ingest", "toy", *files, code=2).err
    assert "--missing -1" in urc2("ingest", "toy", *files, "--labels", "0,1", code=2).err
    assert "Classes: 0, 1." in urc2("ingest", "toy", *files, *advised(refusal, "--missing ")).out
    assert stored(urc2) == ["0", "1", "1", "", ""]
    assert "that is the class '1'" in urc2("ingest", "toy", files[0], "--missing", "1.0", code=2).err
    assert "only negative" in urc2("ingest", "more", save("more.csv", [0, 1, 2, -100]), code=2).err


@pytest.mark.parametrize(("labels", "marker"), [([-1, 0, 1], "-1"), (["a", "b", "N/A"], "N/A")])
def test_a_marker_that_may_be_a_class_is_pointed_out(urc2, labels, marker):
    file = save("rows.csv", labels)
    assert f"start again with --missing {marker}" in urc2("ingest", "toy", file).out
    assert stored(urc2) == list(map(str, labels))
    assert "1 of them unlabelled" in urc2("ingest", "again", file, "--missing", marker.lower()).out


def test_a_stray_word_among_numbers_is_pointed_out(urc2):
    said = urc2("ingest", "toy", save("rows.csv", [0, 1, "−1", "about 1"]), "--missing", "-1").out
    assert "not numbers, as the others are: 'about 1'." in said
    assert stored(urc2) == ["0", "1", "", "about 1"]


@pytest.mark.parametrize("marker", ["-1", "NA"])
def test_an_abstention_is_no_vote(urc2, marker):
    file = write("v.csv", "id,a,b,c\n1,1,?,?\n2,0,0,?\n3,1,?,1\n".replace("?", marker))
    for role in "voters", "votes":
        flags = "--column", f"{role}=a,b,c"
        refusal = urc2("votes", file, *flags, code=2).err
        said, labels = voted(urc2, file, *flags, *advised(refusal, "--missing "))
        assert ("5 votes" in said, labels) == (True, {"1": "1", "2": "0", "3": "1"})


@pytest.mark.parametrize("separator", ["#", ",", "|", "; "])
def test_a_list_of_classes_is_no_class(urc2, separator):
    file = save("rows.csv", ["ok", "late", f"ok{separator}late", f"late{separator}ok"])
    refusal = urc2("ingest", "toy", file, code=2).err
    assert re.findall(r"line (\d): the label .* names several classes", refusal) == ["4", "5"]
    assert "Classes: late, ok." in urc2("ingest", "toy", file, "--skip-bad").out
    urc2("ingest", "sets", file, *advised(refusal, "--labels "))
    assert len(set(stored(urc2, dataset="sets"))) == 4
    urc2("export", "sets", "out.csv")
    assert "Added 4 train" in urc2("ingest", "again", "out.csv").out
    votes = save("v.csv", ["ok", "late", f"ok{separator}late"], id=[1, 1, 2])
    assert "line 4: the vote" in urc2("votes", votes, code=2).err


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a,b", "a,c", "b,c", "b,d", "c,d"], "names several classes"),
        (["['a']", "['a', 'b']", "[]"], "--multi-label"),
        ([3.7, 4, 1.2], "continuous"),
        (["3,7", "4", "1,2"], "continuous"),
    ],
)
def test_lists_and_ratings_are_classes_only_if_the_user_says_so(urc2, labels, cause):
    refusal = urc2("ingest", "toy", file := save("rows.csv", labels), code=2).err
    assert cause in refusal
    as_typed = ["--labels=as-typed"] if cause == "--multi-label" else advised(refusal, "--labels (?=as)")
    urc2("ingest", "toy", file, *as_typed)
    assert len(set(stored(urc2))) == len(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["FOOD#PRICE", "FOOD#TASTE", "WINE#PRICE", "WINE#TASTE"],
        ["Yes", "Yes, often", "No", "No, never"],
        [1, 2, 5],
    ],
)
def test_paths_phrases_and_stars_are_ordinary_classes(urc2, labels):
    urc2("ingest", "toy", save("rows.csv", labels))
    assert len(set(stored(urc2))) == len(labels)


@pytest.mark.parametrize(
    "names",
    [
        [f"{split}-00000-of-00001.parquet" for split in ("train", "validation", "test")],
        ["sst_train.csv", "sst_dev.csv", "sst_test.csv"],
        ["train/0.csv", "val/0.csv", "test/0.csv"],
    ],
)
def test_files_go_to_the_split_that_their_names_state(urc2, names):
    urc2("ingest", "toy", *(save(name, "ab") for name in names))
    assert stored(urc2, "split") == ["train", "train", "dev", "dev", "test", "test"]


def test_a_later_files_name_counts_too_and_an_unclear_one_is_refused(urc2):
    urc2("ingest", "toy", save("week.csv", "ab"))
    urc2("ingest", "toy", save("TestSet.csv", "ab"))
    assert "2 unchanged" in urc2("ingest", "toy", "TestSet.csv", "--replace").out
    assert "--split dev" in urc2("ingest", "toy", save("dev-tickets.csv", "ab"), code=2).err
    urc2("ingest", "toy", "dev-tickets.csv", "--split", "train")
    urc2("ingest", "toy", save("test.csv", "ab", split=["train", "dev"]))
    assert stored(urc2, "split") == ["train", "train", "test", "test", "train", "train", "train", "dev"]


def test_a_dataset_of_nothing_but_dev_files_is_curated(urc2):
    for name in "dev.csv", "dev.csv", "r2/dev.csv":
        assert "training data despite its name" in urc2("ingest", "toy", save(name, "ab")).out
    assert stored(urc2, "split") == ["train"] * 4


def edited(file, change):
    tasks = json.loads(file.read_bytes())
    for n, task in enumerate(tasks):
        change(n, task["annotations"][0])
    file.write_text(json.dumps(tasks))
    return file


def test_a_taxonomy_is_not_passed_over_for_a_side_control(urc2):
    def add_topic(n, annotation):
        value = {"taxonomy": [[["post", "late"], ["bill"]][n]]}
        annotation["result"].append({"from_name": "topic", "type": "taxonomy", "value": value})
        annotation["result"].append({"from_name": "names", "type": "labels", "value": {"labels": ["PER"]}})

    tasks = (({"text": TEXTS[n]}, annotation(1, sure=sure)) for n, sure in enumerate(["yes", "no"]))
    file = edited(export("json", *tasks), add_topic)
    assert "'sure', 'topic'" in urc2("ingest", "toy", file, code=2).err
    assert "are not read: 'names'" in urc2("ingest", "toy", file, "--column", "label=topic").out
    assert stored(urc2) == ["post / late", "bill"]


def test_an_annotation_that_a_reviewer_rejected_is_no_label(urc2):
    file = export("json", *(({"text": TEXTS[n]}, annotation(1, pet=pet)) for n, pet in enumerate("abb")))
    edited(file, lambda n, one: one.update(last_action="rejected" if n == 2 else "accepted"))
    said = urc2("ingest", "toy", file).out
    assert stored(urc2) == ["a", "b", ""]
    assert "rejected, which are left out: 1" in said


@pytest.mark.parametrize("form", FORMATS)
def test_links_to_uploaded_files_are_no_texts(urc2, form):
    file = export(form, *(({"text": f"/data/upload/4/{pet}.txt"}, annotation(1, pet=pet)) for pet in "ab"))
    refusal = urc2("ingest", "toy", file, code=2).err
    assert "holds links, not texts" in refusal
    assert "Added 2" in urc2("ingest", "toy", file, *advised(refusal, "--column ")).out


@pytest.mark.parametrize("form", FORMATS)
def test_user_1_of_another_label_studio_does_not_correct_the_first(urc2, form):
    def answers(label, *flags, made, saved, users=(1,), code=0):
        given = (annotation(user, label=label, at=saved, made=made) for user in users)
        return urc2("review", "import", "toy", export(form, ({"urc2_id": "1"}, *given)), *flags, code=code)

    urc2("ingest", "toy", save("rows.csv", "abc", id=[1, 2, 3]))
    answers("a", made=1, saved=1)
    assert "1 corrections" in answers("b", made=1, saved=5).out
    refusal = answers("c", made=7, saved=7, users=(1, 2), code=2).err
    answers("c", *advised(refusal, "--voter (?=')"), made=7, saved=7, users=(1, 2))
    votes = (
        urc2.sql("SELECT voter, answer FROM vote_history ORDER BY vote_id").groupby("voter")["answer"].last()
    )
    assert votes.to_dict() == {"Label Studio user 1": "b", "north 1": "c", "north 2": "c"}
    same = advised(refusal, "--voter (?='Label)")
    assert "1 corrections" in answers("c", *same, made=9, saved=9).out
