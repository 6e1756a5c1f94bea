"""What each earlier release stored opens whole, and what a later one stored is refused."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests import crowd, toy
from urc2_tasks.ledger.db.migrate import HEAD, _views

HOMES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_this_schema_has_a_home():
    assert HOMES[-1].name == f"{HEAD}.tar.xz", "Run `python -m tests.homes.make`."


@pytest.mark.parametrize("kept", HOMES, ids=lambda path: path.name)
def test_a_kept_home_opens_and_its_waiting_run_goes_on(urc2, kept):
    shutil.unpack_archive(kept, ".")
    for name, as_of in [("run-1", ["--as-of", 1]), ("now", [])]:
        urc2("export", "crowd", "again.parquet", *as_of)
        then = pd.read_parquet(f"{name}.parquet")
        pd.testing.assert_frame_equal(pd.read_parquet("again.parquet")[then.columns], then)
    assert (then["label"] != then["original_label"]).any()
    views = urc2.sql("SELECT name, sql FROM sqlite_master WHERE type = 'view'").set_index("name")["sql"]
    assert views.str.partition(" AS\n")[2].str.strip().to_dict() == {
        name: query.strip() for name, query in _views("sqlite").items()
    }
    assert json.loads(urc2("configure", "crowd").out)["review"]["budget"] == 60

    urc2(*crowd.REPLAY)
    assert urc2.sql("SELECT state FROM run_summary")["state"].tolist() == ["published"] * 2
    assert "replay" in set(urc2.labels("crowd").query("round == 'second'")["decided_by"])
    urc2("report", "crowd", 1, "--out", "report.html")
    assert "Run 1 of crowd" in Path("report.html").read_text()
    urc2("undo", "crowd", 2)
    assert urc2.labels("crowd").loc[then["id"], "label"].tolist() == then["label"].tolist()


def test_newer_settings_and_artifacts_are_refused(urc2, home):
    toy.write(".")
    urc2("ingest", "toy", "rows.csv")
    run = ("run", "toy", "--config", "settings.toml")
    assert "format 2, newer than 1. Upgrade" in urc2(*run, "--set", "format=2", "--set", "new=1", code=2).err
    urc2(*run, code=3)
    manifest = next(home.glob("artifacts/toy/runs/*/snapshot/manifest.json"))
    manifest.write_text('{"format": 2}')
    urc2("review", "import", "toy", toy.write_votes("v.csv", dict.fromkeys(toy.ASKED, "blue")))
    assert "format 2, newer than 1. Upgrade" in urc2(*run, code=1).err
    assert manifest.read_text() == '{"format": 2}'
