import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from tests import topics
from tests.servers import chat
from urc2_tasks.ledger import tables
from urc2_tasks.stages.inbox import Inbox
from urc2_tasks.stages.intake import Intake
from urc2_tasks.stages.local import curate
from urc2_tasks.stages.twins import text_hash
from urc2_tasks.stages.upkeep import erase

MARKER = "zxqvortle"
SECRET = f"Where is the dog of Mrs {MARKER.capitalize()} é?"


def holders(workspace, home):
    """The tables and files that have the marker, however they are compressed."""
    found = []
    with workspace.ledger.read() as connection:
        for table in tables.metadata.sorted_tables:
            found += [table.name] * (MARKER in repr(connection.execute(table.select()).all()).lower())
    for path in filter(Path.is_file, home.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if path.suffix == ".parquet":
            content += pd.read_parquet(path).to_json().encode()
        found += [str(path.relative_to(home))] * (MARKER.encode() in content.lower())
    return found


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
        patch.setattr(erase, "scrub_archive", lambda *_: Path("a disk that fails").stat())
        urc2("erase", "toy", "secret", "--yes", code=1)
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
    assert "Sample edits" in next(home.glob("artifacts/toy/reports/*.html")).read_text()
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
