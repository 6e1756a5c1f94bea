"""The inbox, as a folder and as a prefix in an object store."""

import gzip
import io
import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from tests import toy
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets import inbox_folder as inbox_module
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.errors import Urc2Error
from urc2_tasks.formats.read import is_truncated
from urc2_tasks.inbox.process import Intake

ROWS = [{"id": f"r{n}", "text": f"text {n}", "label": toy.CLASSES[n % 3]} for n in range(6)]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
CSV = pd.DataFrame(ROWS).to_csv(index=False).encode()


def parquet():
    pd.DataFrame(ROWS).to_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture(params=["folder", "s3"])
def intake(request, home, monkeypatch):
    workspace, inbox = Workspace.open(), Inbox(str(home / "inbox"))
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        inbox, workspace.store.credentials = Inbox(s3.new_prefix(), s3.credentials), s3.credentials
    age(monkeypatch, 31)
    return Intake(workspace, inbox)


def age(monkeypatch, seconds):
    monkeypatch.setattr(inbox_module.InboxFile, "quiet_for", lambda drop: seconds)


def outcomes(intake):
    return {arrival.file: arrival.outcome for arrival in intake.take()}


def files(intake):
    root = intake.inbox.fs._strip_protocol(intake.inbox.url())
    return {
        path.removeprefix(f"{root}/"): intake.inbox.fs.cat_file(path) for path in intake.inbox.fs.find(root)
    }


def test_good_files_go_in_and_a_bad_one_is_set_aside_with_its_reason(intake, urc2):
    bad = b"id,text,label\nb1,fine,red\nb2,,red\n"
    drops = {
        "toy/a [1].jsonl": JSONL,
        "toy/bad.csv": bad,
        "toy/Dev/d.csv": CSV.replace(b"\nr", b"\nd"),
        "stray.csv": CSV,
    }
    for name, content in (drops | {"toy/week 2/x.csv": CSV.replace(b"\nr", b"\nx")}).items():
        intake.inbox.write(name, content)
    assert len(intake.news()) == 5
    refused = [name for name, outcome in outcomes(intake).items() if outcome == "refused"]
    assert refused == ["stray.csv", "toy/bad.csv"]
    assert urc2.labels().groupby(["round", "split"]).size().to_dict() == {
        ("a [1]", "train"): 6,
        ("d", "dev"): 6,
        ("week 2", "train"): 6,
    }
    after = files(intake)
    assert all(name.startswith(("_accepted/", "_refused/")) for name in after)
    assert after["_refused/toy/3-bad.csv"] == bad
    assert b"toy/bad.csv, line 3" in after["_refused/toy/3-bad.csv.reason.txt"]
    assert "The inbox refused toy/bad.csv" in urc2("status", "toy").out
    assert (intake.news(), intake.take()) == ([], [])


def test_settings_come_first_and_stay_with_the_dataset(intake, urc2):
    intake.inbox.write("toy/a.csv", CSV.replace(b"text,", b"body,") + b"r9,,red\n")
    intake.inbox.write("toy/_scores/p.csv", b"not a round")
    intake.inbox.write(
        "toy/settings.toml",
        b'teachers = [{posteriors = "_scores/p.csv"}]\n'
        b'[intake]\ncolumns = {text = "body"}\nskip_bad = true\n',
    )
    assert outcomes(intake) == {"toy/settings.toml": "accepted", "toy/a.csv": "accepted"}
    assert len(urc2.labels()) == 6
    assert [
        name for name, content in files(intake).items() if name.startswith("_refused") and b"r9" in content
    ]
    assert tuple(settings_for(intake.workspace, "toy").teachers[0].posteriors) == (
        intake.inbox.url("toy/_scores/p.csv"),
    )
    assert settings_for(intake.workspace, "other").teachers[0].embedding


def test_rounds_wait_while_their_settings_stand_refused(intake, urc2):
    intake.inbox.write("toy/dev/a.csv", b"id,text,label\nd1,one,red\nd2,two,blue\n")
    intake.inbox.write("toy/week 1/b.csv", CSV)
    intake.inbox.write("toy/settings.toml", b"[review]\nbudgt = 1\n")
    assert list(outcomes(intake).values()) == ["refused", "waiting", "waiting"]
    intake.inbox.write("toy/settings.toml", b'teachers = [{model = "_models/later"}]\n')
    intake.inbox.write("toy/week 1/settings.toml", b"seed = 1\n")
    intake.take()
    assert len(urc2.labels()) == 8
    assert settings_for(intake.workspace, "toy").teachers[0].model == intake.inbox.url("toy/_models/later")


def test_links_and_files_from_the_future_are_taken(home, tmp_path):
    intake = Intake(Workspace.open(), Inbox(str(home / "inbox")), settle_seconds=0)
    intake.inbox.write("one/a.csv", CSV)
    os.utime(home / "inbox/one/a.csv", (time.time() + 9000,) * 2)
    (tmp_path / "elsewhere.csv").write_bytes(CSV)
    (home / "inbox/one/b.csv").symlink_to(tmp_path / "elsewhere.csv")
    assert outcomes(intake) == {"one/a.csv": "accepted", "one/b.csv": "accepted"}
    assert (intake.inbox.delivered(), (tmp_path / "elsewhere.csv").read_bytes()) == ([], CSV)


def test_a_half_copied_file_waits_until_it_is_whole(intake, urc2, monkeypatch):
    intake.inbox.write("toy/a.jsonl", JSONL[:100])
    for name in ("toy/b.jsonl.part", "toy/.b.jsonl.Xy12", "toy/~$b.csv", "toy/.DS_Store"):
        intake.inbox.write(name, JSONL[:10])
    age(monkeypatch, 29)
    assert (intake.news(), intake.take()) == ([], [])
    age(monkeypatch, 3000)
    assert outcomes(intake) == {"toy/a.jsonl": "waiting"}
    assert intake.news() == []
    intake.inbox.write("toy/a.jsonl", JSONL)
    assert outcomes(intake) == {"toy/a.jsonl": "accepted"}
    assert len(urc2.labels()) == 6
    assert urc2.sql("SELECT outcome FROM inbox_files")["outcome"].tolist() == ["accepted"]


def test_a_file_that_stays_cut_short_is_refused_in_the_end(intake, monkeypatch):
    intake.inbox.write("toy/a.jsonl", JSONL[:200])
    age(monkeypatch, 3601)
    assert outcomes(intake) == {"toy/a.jsonl": "refused"}


def test_a_copy_that_stalls_at_the_end_of_a_line_is_seen_by_its_open_file(home, urc2):
    intake = Intake(Workspace.open(), Inbox(str(home / "inbox")), settle_seconds=0.01)
    intake.inbox.write("toy/a.jsonl", b"")
    lines = JSONL.splitlines(keepends=True)
    with (home / "inbox/toy/a.jsonl").open("wb", buffering=0) as copying:
        copying.writelines(lines[:3])
        time.sleep(0.05)
        assert outcomes(intake) == {"toy/a.jsonl": "waiting"}
        copying.writelines(lines[3:])
    time.sleep(0.05)
    assert outcomes(intake) == {"toy/a.jsonl": "accepted"}
    assert len(urc2.labels()) == 6


def test_a_crash_before_the_move_loses_and_doubles_nothing(intake, urc2):
    class Full(Inbox):
        def move(self, drop, name):
            raise OSError("no space left")

    full = Full.__new__(Full)
    vars(full).update(vars(intake.inbox))
    for name in ("one/a.csv", "two/a.csv"):
        intake.inbox.write(name, CSV)
    with pytest.raises(Urc2Error, match=r"two/a\.csv: no space left"):
        replace(intake, inbox=full).take()
    intake.take()
    assert intake.inbox.delivered() == []
    assert len(urc2.sql("SELECT * FROM label_history")) == 12


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSONL),
        ("a.jsonl", b"\xef\xbb\xbf" + JSONL.replace(b"\n", b"\r\n").rstrip()),
        ("a.json", json.dumps(ROWS, indent=1).encode()),
        ("a.json", json.dumps({"data": ROWS}, indent=1).encode()),
        ("a.CSV", CSV),
        ("a.CSV", CSV.rstrip()),
        ("a.csv.gz", gzip.compress(CSV)),
        ("a.parquet", parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_shows_unless_it_falls_at_the_end_of_a_row(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content)
    assert not is_truncated(path)
    for size in range(0, len(content), 1 + len(content) // 400):
        path.write_bytes(content[:size])
        at_row_end = name.endswith(("jsonl", "CSV")) and content[:size].endswith(
            (b"\n", b"\r", b"}", b",red", b",green", b",blue")
        )
        assert at_row_end or is_truncated(path), content[:size]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", b"not json"),
        ("a.json", b'[{"a": 1},\n]'),
        ("a.jsonl", b'{"a": \n' + JSONL),
        ("a.parquet", CSV),
        ("a.csv.gz", CSV),
        ("a.pdf", b"%PDF-1.7"),
    ],
)
def test_a_file_that_is_simply_wrong_does_not_wait(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert not is_truncated(tmp_path / name)


def test_a_name_or_a_folder_gives_the_split(intake, urc2):
    for n, name in enumerate(["dev.csv", "validation/a.csv", "week.csv", "ab-test.csv"]):
        intake.inbox.write(f"toy/{name}", CSV.replace(b"\nr", b"\n%d" % n))
    notes = {arrival.file: arrival.note for arrival in intake.take()}
    assert urc2.labels().groupby("round")["split"].first().to_dict() == {
        "dev": "dev",
        "a": "dev",
        "week": "train",
    }
    assert "a folder named train, dev or test" in notes["toy/ab-test.csv"]
    assert notes["toy/week.csv"].startswith(
        "Read week.csv: id from 'id'; text from 'text'; label from 'label'."
    )


def test_settings_name_a_marker_and_a_missing_header(intake, urc2):
    intake.inbox.write(
        "toy/settings.toml", b"[intake]\nmissing = -1\nno_header = true\ncolumns = {text = 1, label = 2}\n"
    )
    intake.inbox.write("toy/a.csv", b"one,0\ntwo,1\nthree,-1\n")
    intake.take()
    assert urc2.labels().set_index("text_a")["label"].fillna(9).to_dict() == {"one": 0, "two": 1, "three": 9}


def by_text(urc2):
    return urc2.labels().set_index("text_a")["label"].astype(str).to_dict()


WHOLE = b"id,text,label\na,one,1\nb,two,2\nc,three,12\nd,four,2\n"
LABELLED = {"one": "1", "two": "2", "three": "12", "four": "2"}


@pytest.mark.parametrize("flags", ["intake.labels=['1','2','12']", "intake.columns={id=''}"])
def test_a_whole_file_replaces_its_cut_off_start(intake, urc2, flags):
    urc2("configure", "toy", "--set", flags)
    intake.inbox.write("toy/week/a.csv", WHOLE[: WHOLE.index(b"12") + 1])
    intake.inbox.write("toy/week/b.csv", b"id,text,label\nz,other,1\n")
    intake.take()
    assert by_text(urc2)["three"] == "1"
    for name in "a.csv", "again.csv":
        intake.inbox.write(f"toy/week/{name}", WHOLE)
        assert set(outcomes(intake).values()) == {"accepted"}
        assert (by_text(urc2), len(urc2.labels())) == (LABELLED | {"other": "1"}, 5)


def test_a_class_that_a_cut_made_goes_again(intake, urc2, monkeypatch):
    age(monkeypatch, 3601)
    intake.inbox.write("toy/a.csv", CSV[:-3])
    intake.take()
    intake.inbox.write("toy/a.csv", CSV)
    intake.take()
    assert by_text(urc2) == {row["text"]: row["label"] for row in ROWS}
    assert set(intake.workspace.dataset("toy").task.classes) == set(toy.CLASSES)


def test_the_whole_file_waits_while_a_run_holds_its_start(home, urc2, monkeypatch):
    age(monkeypatch, 3601)
    intake = Intake(Workspace.open(), Inbox(str(home / "inbox")))
    toy.load(intake.workspace, ".")
    whole = b"id,label,text\nhard9,red,a text that goes on\nhard8,red,the last\n"
    for name in "ab":
        with Path(f"{name}.csv").open("a") as file:
            file.write("0.9,0.05,0.05,hard9\n")
    intake.inbox.write("toy/a.csv", whole[:30])
    intake.take()
    urc2("run", "toy", "--config", "settings.toml", code=3)
    intake.inbox.write("toy/a.csv", whole)
    assert outcomes(intake) == {"toy/a.csv": "waiting"}
    urc2("cancel", "toy")
    assert outcomes(intake) == {"toy/a.csv": "accepted"}
    assert urc2.labels().query("round == 'a'")["text_a"].tolist() == ["the last", "a text that goes on"]


@pytest.mark.parametrize("stall", [WHOLE.index(b"12") + 1, WHOLE.index(b"d,four")])
def test_a_stalled_copy_that_goes_on_in_the_archive_is_fetched_back(home, urc2, monkeypatch, stall):
    age(monkeypatch, 31)
    monkeypatch.setattr(Inbox, "being_written", lambda _: set())  # The writer is on another machine.
    intake = Intake(Workspace.open(), Inbox(str(home / "inbox")))
    intake.inbox.write("toy/a.csv", b"")
    with (home / "inbox/toy/a.csv").open("wb", buffering=0) as copying:
        copying.write(WHOLE[:stall])
        assert outcomes(intake) == {"toy/a.csv": "accepted"}
        time.sleep(0.05)
        copying.write(WHOLE[stall:])
    intake.take()
    for archived in (home / "inbox/_accepted").rglob("*.csv"):
        archived.touch()  # As if it had been written in the second in which it was taken.
    assert (by_text(urc2), intake.take()) == (LABELLED, [])
