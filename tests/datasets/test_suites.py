"""A dataset's own suite, at the gates of its rounds and releases, and its own columns in those."""

import json
import subprocess
import sys
from pathlib import Path

import great_expectations.expectations as gxe
import pandas as pd
import pyarrow.parquet as pq
import pytest

import urc2 as api
from tests import toy
from tests.manual.pages import ROOT, blocks
from tests.suites import saved
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.inbox.process import Intake

SUPPLIERS = gxe.ExpectColumnValuesToBeInSet(column="supplier", value_set=["north", "south"])
MORE = "id,text,label,supplier\nm1,one,red,south\nm2,two,blue,west\nm3,three,red,north\n"
RUN = ("run", "toy", "--config", "settings.toml")


def at_least(rows, **more):
    return gxe.ExpectTableRowCountToBeBetween(min_value=rows, **more)


@pytest.fixture
def dataset(urc2):
    toy.write(".")
    urc2("ingest", "toy", "rows.csv")
    Path("more.csv").write_text(MORE)


def configure(urc2, key, *expectations, code=0):
    """Only the ledger has it afterwards."""
    result = urc2(
        "configure", "toy", "--set", f"validation.{key}={saved('s.json', *expectations)}", code=code
    )
    Path("s.json").unlink()
    return result


def test_failing_rows_refuse_a_round_or_are_set_aside(workspace, dataset, urc2, home):
    configure(urc2, "suite", SUPPLIERS)
    cause = "fails expect_column_values_to_be_in_set(column='supplier', value_set=['north', 'south'])"
    assert f"more.csv, line 3: {cause}\nNo row was taken" in urc2("ingest", "toy", "more.csv", code=2).err
    assert len(urc2.labels()) == 38
    urc2("ingest", "toy", "more.csv", "--skip-bad")
    assert {"m1", "m2", "m3"} & set(urc2.labels().index) == {"m1", "m3"}
    [aside] = pd.read_csv(next(home.glob("refused/toy/*.csv"))).itertuples()
    assert (aside.line, aside.cause, json.loads(aside.content)["supplier"]) == (3, cause, "west")

    Path("more.csv").write_text(MORE.replace("m2,two,blue,west\n", "").replace("south", "east"))
    assert f"line 2: {cause}" in urc2("ingest", "toy", "more.csv", "--replace", "--yes", code=2).err
    urc2("configure", "toy", "--set", "validation.suite=")
    assert "validation" not in json.loads(urc2("configure", "toy").out)
    urc2("ingest", "toy", "more.csv", "--replace", "--yes")


def test_a_fault_of_the_whole_round_refuses_it_unless_it_is_a_warning(dataset, urc2):
    configure(urc2, "rounds", SUPPLIERS, at_least(3))
    error = urc2("ingest", "toy", "more.csv", "--skip-bad", code=2).err
    assert "the round fails expect_table_row_count_to_be_between(min_value=3): found 2" in error
    configure(urc2, "rounds", SUPPLIERS.copy(update={"severity": "info"}), at_least(4, severity="warning"))
    said = urc2("ingest", "toy", "more.csv").out
    assert "Info: more.csv, line 3 fails expect_column_values" in said
    assert "Warning: more.csv fails expect_table_row_count" in said
    assert "Added 3 train" in said


def test_the_inbox_takes_a_suite_with_its_settings(home):
    saved("inbox/toy/_suites/ours.json", SUPPLIERS)
    Path("inbox/toy/settings.toml").write_text('[validation]\nsuite = "_suites/ours.json"\n')
    Path("inbox/toy/more.csv").write_text(MORE)
    settings, refused = Intake(Workspace.open(), Inbox("inbox"), 0).take()
    assert (settings.outcome, refused.outcome) == ("accepted", "refused")
    assert "toy/more.csv, line 3: fails expect_column_values_to_be_in_set" in refused.note
    assert next(Path("inbox/_refused/toy").glob("*more.csv")).read_text() == MORE


def test_columns_are_checked_when_a_suite_is_set(dataset, urc2):
    weight = gxe.ExpectColumnMeanToBeBetween(column="weight", min_value=0.5)
    assert (
        "no column 'weight', only id, split, text, label, supplier"
        in configure(urc2, "suite", weight, code=2).err
    )
    assert "validation" not in json.loads(urc2("configure", "toy").out)
    configure(urc2, "releases", weight)
    configure(urc2, "rounds", gxe.ExpectColumnToExist(column="weight"), weight)
    assert "there is no column 'weight'" in urc2("ingest", "toy", "more.csv", code=2).err
    assert "validation.suit: no such" in configure(urc2, "suit", weight, code=2).err


def test_a_failing_release_changes_no_label_and_loses_no_vote(dataset, urc2, home):
    configure(urc2, "suite", SUPPLIERS.copy(update={"description": "<b>Known</b> suppliers"}))
    configure(urc2, "releases", gxe.ExpectColumnValuesToMatchRegex(column="id", regex="^(?!hard0)"))
    urc2("ingest", "toy", "more.csv", "--skip-bad")
    urc2("withdraw", "toy", "more", "--yes")
    before, votes = urc2.labels()["label"], toy.write_votes("votes.csv", dict.fromkeys(toy.ASKED, "green"))
    error = urc2(*RUN, "--replay-votes", votes, code=2).err
    assert "regex='^(?!hard0)'), for the ids hard0" in error
    assert "`urc2 configure`, and run again" in error
    assert urc2.labels()["label"].equals(before)
    assert not list(home.glob("artifacts/toy/releases/**/*.*"))

    configure(urc2, "releases", at_least(99, severity="warning"))
    assert "Warning: the release fails expect_table_row_count" in urc2(*RUN, code=None).err
    assert set(urc2.labels().loc[toy.ASKED, "label"]) == {"green"}
    urc2("report", "toy", "--out", "report.html")
    page = Path("report.html").read_text()
    assert page.count("&lt;b&gt;Known&lt;/b&gt; suppliers") == 2
    assert "(min_value=99): found 38</td><td>not met: warning" in page
    assert '<td>not met: rows set aside</td><td class="number">1<' in page


def test_a_frame_meets_a_suite(home):
    rows, scores = (pd.read_csv(toy.write(".") / name) for name in ("rows.csv", "a.csv"))
    rows.loc[4, "supplier"] = "west"
    with pytest.raises(api.InputError, match=r"^examples, row 5: fails expect_column_values_to_be_in_set"):
        api.curate(rows, probabilities=scores, settings={"validation.suite": saved("s.json", SUPPLIERS)})


def test_a_release_has_the_users_columns_until_they_are_erased(urc2, home):
    rows = pd.read_csv(toy.write(".") / "rows.csv").assign(
        weight=range(38), author=lambda rows: "by " + rows["id"]
    )
    rows["tags"] = [["a"] if split == "dev" else None for split in rows["split"]]
    rows.to_json("rows.jsonl", orient="records", lines=True)
    urc2("ingest", "toy", "rows.jsonl")
    configure(urc2, "suite", gxe.ExpectColumnMaxToBeBetween(column="weight", min_value=37))
    urc2(*RUN, "--set", "review.budget=0")
    folder = home / "artifacts/toy/releases/latest"
    release = pd.read_parquet(folder / "train.parquet").set_index("id")
    assert list(release.columns[-4:]) == ["supplier", "user_weight", "author", "tags"]
    assert release.loc["easy1", ["weight", "user_weight", "author"]].tolist() == [1, 9, "by easy1"]
    assert pq.read_schema(folder / "train.parquet") == pq.read_schema(folder / "dev.parquet")

    urc2("erase", "toy", "easy1", "--yes")
    pd.testing.assert_frame_equal(
        pd.read_parquet(folder / "train.parquet").set_index("id"), release.drop("easy1")
    )


def test_without_a_suite_an_ingest_does_not_load_great_expectations(home):
    command = [sys.executable, "-X", "importtime", "-c", "from urc2_tasks.cli import main; main()"]
    done = subprocess.run(
        [*command, "ingest", "toy", toy.write(".") / "rows.csv"], capture_output=True, text=True
    )
    assert "Added" in done.stdout
    assert " pandas" in done.stderr
    assert "great_expectations" not in done.stderr


def test_the_manuals_suite_works(dataset, urc2):
    exec(blocks(ROOT / "docs/validation.md", "python")[0], {})
    urc2("configure", "toy", "--set", "validation.suite=suite.json")
    assert "Warning: more.csv, line 2, 3, 4 fails" in urc2("ingest", "toy", "more.csv", "--skip-bad").out
