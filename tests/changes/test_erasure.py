import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import crowd, topics, toy
from tests.erased import MARKER, SECRET, files_with, holders, plant
from tests.servers import chat
from urc2_tasks.changes import erase
from urc2_tasks.core.text_hashes import text_hash
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.erased_texts import Traces
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.inbox.process import Intake
from urc2_tasks.ledger.db import tables
from urc2_tasks.ledger.review import team
from urc2_tasks.runner.local import curate
from urc2_tasks.stages.curate import publish, refresh, release
from urc2_tasks.task import Task

RUN = ("run", "toy", "--config", "settings.toml")


def _embeds_the_secret(store, key):
    return store.table(key)["key"].isin([text_hash(SECRET), text_hash(SECRET.upper())]).any()


@pytest.mark.models
def test_no_trace_is_left_and_none_comes_back(workspace, urc2, home, monkeypatch):
    rows = topics.ROWS[["id", "text", "label"]].assign(writer="staff")
    rows.loc[len(rows)] = "secret", SECRET, "vehicle", f"{MARKER}@example.org"
    rows.loc[len(rows)] = "copy", SECRET.upper(), "vehicle", "staff"
    inbox = home / "inbox/toy"
    inbox.mkdir(parents=True)
    rows.to_csv(inbox / "a.csv.gz", index=False)
    rows.to_parquet(inbox / "b.parquet")
    rows.assign(label=MARKER).to_json(inbox / "c.jsonl", orient="records", lines=True)
    intake = Intake(workspace, Inbox(str(inbox.parent)), 0)
    assert [one.outcome for one in intake.take()] == ["accepted", "accepted", "refused"]
    rows.assign(label=rows["label"].mask(rows["id"] == "secret", "?")).to_csv("bad.csv", index=False)
    urc2("ingest", "toy", "bad.csv", "--skip-bad")
    votes = rows.assign(label=rows["id"].map(topics.TRUTH).fillna("animal"))[["id", "label"]]
    pd.concat(votes.assign(voter=name) for name in "abc").to_csv("votes.csv", index=False)
    Path("topics.toml").write_text(topics.SETTINGS)
    with chat.running() as server:
        server.model = lambda request: chat.says(f"animal\n{request['messages'][-1]['content']}")
        llm = [
            "llm.backend=openai",
            f"llm.base_url={server.url}",
            f"llm.model={chat.MODEL}",
            "llm.method=samples",
            "llm.demonstrations=2",
        ]
        curate(
            workspace, "toy", topics.settings(*llm, "report.enabled=true", "review.budget=30"), "votes.csv"
        )
        assert any(MARKER in str(request).lower() for request in server.requests)
    with workspace.ledger.write() as connection:
        comments = [
            {"vote_id": n, "comment": f"odd, like {MARKER}"}
            for n in connection.scalars(tables.votes.select())
        ]
        connection.execute(tables.vote_comments.insert(), comments)
    urc2("export", "toy", "before.csv")
    places = " ".join(holders(workspace, home))
    for place in (
        "contents",
        "vote_comments",
        "arrivals",
        "releases/",
        "reports/",
        "training/",
        "llm/",
        "_accepted",
        "_refused",
        " refused/",
    ):
        assert place in places

    stores = [key for key in workspace.store.keys("toy/vectors") if _embeds_the_secret(workspace.store, key)]
    assert len(stores) == 2, "the teacher's, and the retriever's"
    assert "Add --yes" in urc2("erase", "toy", "secret", code=2).err
    with monkeypatch.context() as patch:
        patch.setattr(erase, "scrub_archived", lambda *_: Path("/").read_bytes())
        assert "may still hold it" in urc2("erase", "toy", "secret", "--yes", code=1).err
    assert "contents" not in holders(workspace, home)
    assert "may still be stored" in urc2("explain", "toy", "secret", code=2).err
    said = urc2("erase", "toy", "secret", "--yes").out
    assert holders(workspace, home) == []
    assert not any(_embeds_the_secret(workspace.store, key) for key in stores)
    assert "of sentence-transformers/all-MiniLM-L6-v2" in said
    assert sorted(urc2.sql("SELECT id FROM erased_examples")["id"]) == ["copy", "secret"]
    assert "erased the example" in urc2("explain", "toy", "secret", code=2).err
    assert set(urc2.sql("SELECT comment FROM vote_comments")["comment"]) == {"odd, like [erased]"}
    urc2("export", "toy", "after.csv", "--as-of", 1)
    assert pd.read_csv("after.csv").equals(pd.read_csv("before.csv").iloc[:-2])
    urc2("doctor", "toy", "--deep", "--config", "topics.toml")
    latest = json.loads(workspace.store.read("toy/releases/latest.json"))
    assert sum(latest["rows"].values()) == sum(
        len(pd.read_parquet(one["url"])) for one in latest["files"].values()
    )
    assert "What changed" in next(home.glob("artifacts/toy/reports/*.html")).read_text()
    assert [len(path.read_text().splitlines()) for path in home.glob("inbox/_accepted/toy/*")] == [96, 96]

    rows.assign(id=rows["id"].replace("secret", "disguised")).to_csv(inbox / "again.csv", index=False)
    assert "they were erased: 2" in intake.take()[0].note
    curate(workspace, "toy", topics.settings("review.budget=0"), None)
    assert holders(workspace, home) == []
    assert len(urc2.labels()) == 96


def test_a_refused_row_that_shares_a_word_loses_only_that(urc2, home):
    rows = {
        "id": list("abcd"),
        "text": ["invoice is late", "one", "two", "my invoice"],
        "label": list("xxy?"),
    }
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    urc2("ingest", "toy", "rows.csv", "--labels", "x,y", "--skip-bad")
    urc2("erase", "toy", "a", "--yes")
    [aside] = home.glob("refused/**/*.erased.jsonl")
    assert "my [erased]" in aside.read_text()


@pytest.mark.parametrize("lost", ["*/dev.parquet", "manifest.json"])
def test_the_text_goes_though_a_release_is_damaged(workspace, urc2, home, lost):
    plant(toy.write(".") / "rows.csv", "easy0")
    urc2("ingest", "toy", "rows.csv")
    urc2(*RUN, "--set", "review.budget=0")
    next(home.glob(f"artifacts/toy/releases/1-*/{lost}")).unlink()
    urc2("erase", "toy", "easy0", "--yes")
    assert holders(workspace, home) == []


def test_refused_copies_anywhere_are_scrubbed_and_other_datasets_are_named(workspace, urc2, home):
    plant(toy.write(".") / "rows.csv", "easy0")
    rows = pd.read_csv("rows.csv")
    rows.assign(id="o-" + rows["id"]).to_csv("other.csv", index=False)
    for name, file in [("toy", "rows.csv"), ("other", "other.csv")]:
        urc2("ingest", name, file)
    (home / "inbox/bad name").mkdir(parents=True)
    for name in ("loose.csv", "bad name/rows.csv"):
        rows.to_csv(home / "inbox" / name, index=False)
    assert {one.outcome for one in Intake(workspace, Inbox(str(home / "inbox")), 0).take()} == {"refused"}
    said = urc2("erase", "toy", "easy0", "--yes").out
    assert files_with(home / "inbox") == []
    assert [len(path.read_text().splitlines()) for path in home.glob("inbox/_refused/**/*.jsonl")] == [37, 37]
    assert "The dataset other has the same text, and keeps it: o-easy0" in said


def test_a_short_text_takes_no_other_row_with_it(urc2, home):
    (home / "inbox/toy").mkdir(parents=True)
    (home / "inbox/toy/rows.csv").write_text("id,text,label\na,good,good\nb,fine kettle,good\nc,leaks,bad\n")
    Intake(Workspace.open(), Inbox(str(home / "inbox")), 0).take()
    urc2("erase", "toy", "a", "--yes")
    kept = pd.read_json(next(home.glob("inbox/_accepted/toy/*")), lines=True)
    assert kept[["id", "label"]].to_numpy().tolist() == [["b", "good"], ["c", "bad"]]


def test_guidelines_and_notes_lose_the_quotation(workspace, urc2, home):
    plant(toy.write(".") / "rows.csv", "easy0")
    urc2("ingest", "toy", "rows.csv")
    urc2(*RUN, "--set", "review.budget=0")
    urc2("undo", "toy", 1, "--note", f"because of {MARKER}")
    guidelines = team.DeskSettings(guidelines=f"Red is for questions, as in “{SECRET.upper()}”. Where else?")
    with workspace.ledger.write() as connection:
        team.keep_settings(connection, workspace.dataset("toy"), guidelines, "lead")
    urc2("erase", "toy", "easy0", "--yes")
    assert holders(workspace, home) == []
    kept = urc2.sql("SELECT guidelines FROM desk_settings")["guidelines"]
    assert kept.tolist() == ["Red is for questions, as in “[erased]”. Where else?"]


def test_it_takes_effect_during_a_review_and_the_run_goes_on(workspace, urc2, home):
    crowd.write()
    urc2("ingest", "trial", "crowd.csv")
    urc2("run", "trial", *crowd.RUN[2:], code=3)
    asked, voted = urc2.sql("SELECT id FROM review_queue ORDER BY id")["id"][:2]
    for key in (asked, voted, "x599"):
        plant("crowd.csv", key, f"{SECRET} {key}")
    urc2("ingest", "crowd", "crowd.csv")
    urc2(*crowd.RUN, "--set", "report.enabled=true", code=3)
    urc2("review", "import", "crowd", crowd.answers(".", [voted], "ann"))

    urc2("erase", "crowd", asked, voted, "x599", "--yes")
    assert holders(workspace, home) == []
    assert urc2.sql("SELECT finished FROM erased_examples")["finished"].tolist() == [1, 1, 1]
    urc2(*crowd.REPLAY)
    assert holders(workspace, home) == []
    assert urc2.sql("SELECT state FROM run_summary WHERE dataset = 'crowd'")["state"].tolist() == [
        "published"
    ]
    assert not {asked, voted} & set(urc2.sql("SELECT id FROM decision_log")["id"])
    release = pd.concat(map(pd.read_parquet, home.glob("artifacts/crowd/releases/latest/*.parquet")))
    assert sorted(release["id"]) == sorted(urc2.labels("crowd").query("weight > 0").index)


@pytest.mark.models
def test_a_labelling_goes_on_without_it(urc2, home):
    rows = topics.ROWS.assign(text=topics.ROWS["text"].mask(topics.ROWS["id"] == "food0-1", SECRET))
    topics.load(workspace := Workspace.open(), rows=rows)
    label = ("label", "toy", "--config", "topics.toml", "--set", "label.budget=6", "--set", "label.sure=1")
    urc2(*label, code=3)
    urc2("erase", "toy", "food0-1", "food0-0", "--yes")
    urc2(*label, "--replay-votes", "truth.csv")
    assert holders(workspace, home) == []
    assert "food0-1" not in set(urc2.sql("SELECT id FROM assigned_labels")["id"])
    assert urc2.labels()["label"].count() == len(rows) - 2


@pytest.mark.parametrize(
    ("module", "name"), [(refresh, "settle"), (release, "excluded"), (publish, "write_release")]
)
def test_a_run_at_work_publishes_without_it(workspace, urc2, home, monkeypatch, module, name):
    plant(toy.write(".") / "rows.csv", "hard0")
    urc2("ingest", "toy", "rows.csv")
    real, said = getattr(module, name), []

    def then_erase(*arguments):
        done = real(*arguments)
        said.extend([] if said else [urc2("erase", "toy", "hard0", "--yes").out])
        return done

    monkeypatch.setattr(module, name, then_erase)
    votes = toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue"))
    toy.run(workspace, Path(), "report.enabled=true", replay=votes)
    assert "Run 1 goes on without it" in said[0]
    assert holders(workspace, home) == []
    assert urc2.sql("SELECT finished FROM erased_examples")["finished"].tolist() == [1]
    assert urc2.sql("SELECT relabelled FROM run_summary")["relabelled"].tolist() == [3]
    assert len(pd.read_parquet(home / "artifacts/toy/releases/latest/train.parquet")) == 19


def test_a_later_copy_is_kept_neither_in_a_refused_file_nor_among_bad_rows(urc2, home):
    plant(toy.write(".") / "rows.csv", "easy0")
    urc2("ingest", "toy", "rows.csv")
    urc2("erase", "toy", "easy0", "--yes")
    rows = pd.read_csv("rows.csv")
    rows.assign(label=rows["label"].mask(rows["id"] == "easy0", "pink")).to_csv("bad.csv", index=False)
    urc2("ingest", "toy", "bad.csv", "--skip-bad")
    (home / "inbox").mkdir()
    rows.to_csv(home / "inbox/loose.csv", index=False)
    Intake(Workspace.open(), Inbox(str(home / "inbox")), 0).take()
    assert len([*home.glob("refused/toy/*"), *home.glob("inbox/_refused/*.jsonl")]) == 2
    assert files_with(home) == []


def test_the_first_row_of_a_refused_file_with_no_header_goes_too(urc2, home):
    plant(toy.write(".") / "rows.csv", "hard0")
    urc2("ingest", "toy", "rows.csv")
    (home / "inbox/toy").mkdir(parents=True)
    pd.read_csv("rows.csv")[["text", "id"]].to_csv(home / "inbox/toy/bare.csv", index=False, header=False)
    Intake(Workspace.open(), Inbox(str(home / "inbox")), 0).take()
    urc2("erase", "toy", "hard0", "--yes")
    assert files_with(home) == []


def _through_the_inbox(home, **files):
    (inbox := home / "inbox/toy").mkdir(parents=True)
    for name, rows in files.items():
        write = {"csv": rows.to_csv, "parquet": rows.to_parquet, "xlsx": rows.to_excel}[
            name.partition("_")[2]
        ]
        write(inbox / name.replace("_", "."), index=False)
    outcomes = Intake(Workspace.open(), Inbox(str(inbox.parent)), 0).take()
    assert {one.outcome for one in outcomes} == {"accepted"}
    return inbox.parent / "_accepted/toy"


def test_a_word_that_files_have_of_their_own_gives_nothing_away(urc2, home):
    def rows(start):
        ids = range(start, start + 6)
        texts = {"text": [f"plain one {n}" for n in ids], "label": [n % 2 for n in ids]}
        return pd.DataFrame({"id": ids, **texts, "split": "train", "shipping": "post"})

    first = rows(0)
    first.loc[1, "text"] = f"{MARKER} left her shipping label, in a normal font, on the train"
    kept = _through_the_inbox(home, a_csv=first, b_parquet=rows(10), c_xlsx=rows(20), d_csv=rows(30))
    others = {path: path.read_bytes() for path in kept.iterdir() if "a.csv" not in path.name}
    urc2("erase", "toy", "1", "--yes")
    assert {path: path.read_bytes() for path in others} == others
    [rewritten] = set(kept.iterdir()) - set(others)
    assert pd.read_json(rewritten, lines=True).equals(first.drop(index=1).reset_index(drop=True))


def test_the_llms_answers_on_other_examples_stay():
    erased = pd.DataFrame({"text_a": [f"{MARKER} lost the label"], "text_b": "", "extra": "{}"})
    traces = Traces.of(erased, [("lost the cat", "", "{}")], Task(fields=["text"], classes=["a", "b"]))
    assert not traces.are_in({"texts": ['{"label":"a"}']})
    assert traces.are_in({"texts": [f'{MARKER} says {{"label":"a"}}']})


@pytest.mark.parametrize(
    ("text", "comment", "left"),
    [
        ("王小明住在北京市朝阳区建国路八十八号，很好", "地址是朝阳区建国路八十八号。", "地址是[erased]。"),  # noqa: RUF001
        ("मेरा नाम राजेश शर्मा है", "यह राजेश शर्मा का है", "यह [erased] [erased] का है"),
        ("Ask Bob Li 555-01", "It says ask Bob Li 555-01 here", "It says [erased] here"),
    ],
)
def test_quotations_are_struck_in_any_script(text, comment, left):
    erased = pd.DataFrame({"text_a": [text], "text_b": "", "extra": "{}"})
    assert Traces.of(erased, [], Task(fields=["text"], classes=["a", "b"])).without(comment) == left


def test_a_pair_in_the_other_order_stays_in_the_archive(urc2, home):
    texts = ["A rather long first sentence.", "And a second one, as long.", "Something else."]
    rows = pd.DataFrame({"id": list("cde"), "premise": texts, "hypothesis": [texts[1], texts[0], "Other."]})
    kept = _through_the_inbox(home, a_csv=rows.assign(label=["entailment", "neutral", "contradiction"]))
    urc2("erase", "toy", "c", "--yes")
    assert pd.read_json(next(kept.iterdir()), lines=True)["id"].tolist() == ["d", "e"]


def test_after_texts_have_moved_between_ids_only_the_named_texts_go(workspace, urc2, home):
    toy.write(".")
    rows = pd.read_csv("rows.csv")
    easy = rows.index[rows["id"].isin(toy.CLEAR)]
    rows.loc[easy[6], "text"] = SECRET
    rows.to_csv("rows.csv", index=False)
    urc2("ingest", "toy", "rows.csv")
    rows.loc[easy, "text"] = np.roll(rows.loc[easy, "text"], -1)
    rows.to_csv("rows.csv", index=False)
    urc2("ingest", "toy", "rows.csv", "--replace", "--yes")
    urc2(*RUN, code=3)
    urc2("erase", "toy", "easy6", "--yes")
    urc2(*RUN, "--replay-votes", toy.write_votes("votes.csv", dict.fromkeys(toy.AMBIGUOUS, "red")))
    kept = rows[~rows["id"].isin(["easy5", "easy6"])].set_index("id")["text"].sort_index()
    assert urc2.labels()["text_a"].to_dict() == kept.to_dict()
    gone = rows.loc[easy[[5, 6]], "text"]
    assert not urc2.sql("SELECT text_a FROM contents")["text_a"].isin(gone).any()
