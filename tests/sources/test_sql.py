"""A query as a round, once and polled."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import psycopg2
import pytest

from tests.airflow_side import without_scheduler
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox
from urc2_tasks.datasets.settings import configure
from urc2_tasks.datasets.sources import sql_source
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table as limits
from urc2_tasks.formats.read import read_table
from urc2_tasks.inbox.poll import poll_all
from urc2_tasks.inbox.schedule import due_runs

ROWS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "text": ["100% :sure", 'née "so",\nthen', "it's fine", "=1+1", "no word"],
        "label": ["good", "bad", "good", "bad", None],
        "split": ["train", "train", "dev", "dev", "train"],
    }
)
QUERY = "SELECT * FROM tickets WHERE text NOT LIKE '%:never%';"
SAME = "SELECT id, split, text_a, label FROM current_labels WHERE dataset = '{}' ORDER BY id"
POLLED = [f"poll.query={json.dumps(QUERY)}", "poll.url_env=URC2_SOURCE_URL"]


class Shop:
    """Someone else's database."""

    def __init__(self, url):
        self.url, self.is_sqlite = url, url.startswith("sqlite")
        self.run("CREATE TABLE tickets (id integer, text text, label text, split text)")
        for row in ROWS.astype(object).where(ROWS.notna(), None).itertuples(index=False):
            self.add(*row)

    def connect(self):
        return closing(sqlite3.connect("shop.db") if self.is_sqlite else psycopg2.connect(self.url))

    def run(self, statement, values=()):
        with self.connect() as connection:
            connection.cursor().execute(statement.replace("?", "?" if self.is_sqlite else "%s"), values)
            connection.commit()

    def add(self, key, text, label, split="train"):
        self.run("INSERT INTO tickets VALUES (?, ?, ?, ?)", (key, text, label, split))


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, home, monkeypatch):
    url = (
        "sqlite:///shop.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )
    monkeypatch.setenv("URC2_SOURCE_URL", url)
    return Shop(url)


def only(kind):
    return pytest.mark.parametrize("shop", [kind], indirect=True)


def arrivals(urc2):
    return urc2.sql("SELECT file, outcome, note FROM inbox_files ORDER BY arrival_id").to_numpy().tolist()


def assert_kept_out(secret, home, *said):
    assert secret not in "".join(said)
    assert not [path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


@only("postgresql")
def test_a_table_gives_the_examples_of_its_csv_and_the_second_poll_only_new_rows(shop, postgres, urc2, home):
    ROWS.to_csv("rows.csv", index=False)
    urc2("ingest", "csv", "rows.csv")
    once = urc2("ingest", "once", "--query", QUERY)
    urc2("configure", "polled", *(f"--set={one}" for one in POLLED))
    urc2("ingest", "polled", "--poll")
    expected = urc2.sql(SAME.format("csv"))
    assert len(expected) == 5
    for name in ("once", "polled"):
        pd.testing.assert_frame_equal(urc2.sql(SAME.format(name)), expected)

    with shop.connect() as slow:
        slow.cursor().execute("INSERT INTO tickets VALUES (6, 'committed late', 'good', 'train')")
        shop.add(7, "committed first", "bad")
        assert "Added 1 train" in urc2("ingest", "polled", "--poll").out
        slow.commit()
    assert "Added 1 train" in urc2("ingest", "polled", "--poll").out
    assert sorted(urc2.labels("polled")["round"].value_counts()) == [1, 1, 5]
    before = len(urc2.sql("SELECT id FROM events")), arrivals(urc2)
    assert "no new rows" in urc2("ingest", "polled", "--poll").out
    assert (len(urc2.sql("SELECT id FROM events")), arrivals(urc2)) == before
    assert [one.dataset for one in due_runs(Workspace.open())] == ["polled"]
    assert_kept_out(postgres.password, home, once.out, once.err)


def test_a_query_cannot_write_and_keeps_the_limits(shop, monkeypatch):
    for query in [
        "DELETE FROM tickets RETURNING *",
        "SELECT 1; COMMIT; DELETE FROM tickets",
        "WITH gone AS (DELETE FROM tickets RETURNING *) SELECT * FROM gone",
        "VACUUM INTO 'copy.db'",
    ]:
        with pytest.raises(InputError, match="read-only"):
            read_table(sql_source(query), [])
    assert len(read_table(sql_source(QUERY), []).rows) == 5
    assert read_table(sql_source("""SELECT key FROM json_each('{"a": 1}')"""), []).rows == [{"key": "a"}]
    with pytest.raises(InputError, match="two columns are named 'id'"):
        read_table(sql_source("SELECT id, id FROM tickets"), [])
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    with pytest.raises(InputError, match="more than 4 rows"):
        read_table(sql_source(QUERY), [])


@only("postgresql")
def test_no_password_is_an_argument_or_in_a_message(shop, postgres, urc2, home, monkeypatch):
    said = (
        urc2("ingest", "a", "--query", QUERY, "--url", shop.url, code=2).err
        + urc2("ingest", "a", shop.url, code=2).err
    )
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    urc2("ingest", "a", "--query", QUERY, "--url", shop.url.replace(f":{postgres.password}", ""))
    refusal = urc2("configure", "a", "--set", f"poll.url_env={shop.url}", code=2).err
    urc2("configure", "a", *(f"--set={one}" for one in POLLED))
    for wrong in (f"{postgres.password}x@", f"x@{postgres.password}@"):
        monkeypatch.setenv("URC2_SOURCE_URL", shop.url.replace(f"{postgres.password}@", wrong))
        said += urc2("ingest", "a", "--poll", code=2).err
    assert "password authentication failed" in said
    assert_kept_out(postgres.password, home, said, refusal)


@only("sqlite")
def test_settings_reach_neither_the_ledger_nor_other_variables(shop, urc2, monkeypatch):
    for setting in ("poll.url_env=URC2_DATABASE_URL", "poll.connection=urc2_ledger"):
        assert "starts with" in urc2("configure", "a", "--set", POLLED[0], "--set", setting, code=2).err
    urc2("configure", "a", *(f"--set={one}" for one in POLLED))
    monkeypatch.setenv("URC2_SOURCE_URL", "sqlite:///home/ledger.db")
    assert "opens the ledger" in urc2("ingest", "a", "--poll", code=2).err


@only("sqlite")
def test_a_failing_source_is_reported_once_and_stops_no_other(shop, urc2, home):
    workspace = Workspace.open()
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT max(id) FROM n"
    configure(workspace, "a", None, [f"poll.query={endless}", POLLED[1], "poll.timeout_seconds=0.05"])
    configure(workspace, "b", None, [*POLLED, "poll.every_minutes=60"])
    for key in (8, 9):
        poll_all(workspace, Inbox(str(home / "inbox")), str)
        shop.add(key, f"not due {key}", "good")
    assert [row[:2] for row in arrivals(urc2)] == [["a/(poll)", "refused"], ["b/(poll)", "accepted"]]
    assert "stopped after 0.05 seconds" in urc2("status").out
    configure(workspace, "a", None, POLLED)
    poll_all(workspace, Inbox(str(home / "inbox")), str)
    assert (len(urc2.labels("a")), len(urc2.labels("b"))) == (7, 5)
    assert "refused" not in urc2("status").out


@only("sqlite")
def test_bad_changed_and_erased_rows(shop, urc2):
    urc2("configure", "a", *(f"--set={one}" for one in POLLED))
    urc2("ingest", "a", "--poll")
    shop.add(6, "six", "goood")
    shop.add(7, "seven", "good")
    assert "'goood'" in urc2("ingest", "a", "--poll", code=2).err
    urc2("configure", "a", "--set", "intake.skip_bad=true")
    assert "Set 1 bad rows aside" in urc2("ingest", "a", "--poll").out
    urc2("erase", "a", "7", "--yes")
    assert "no new rows" in urc2("ingest", "a", "--poll").out
    shop.run("UPDATE tickets SET label = 'good' WHERE id IN (2, 6)")
    done = urc2("ingest", "a", "--poll")
    assert "Added 1 train" in done.out
    assert "another label: 2" in done.err
    assert urc2.labels("a")["label"].dropna().to_dict() == {
        "1": "good",
        "2": "bad",
        "3": "good",
        "4": "bad",
        "6": "good",
    }
    urc2("relabel", "a", "2", "good")
    urc2("ingest", "a", "--poll")
    assert "refused" not in urc2("status").out


@only("postgresql")
def test_an_airflow_connection_serves_the_dag_and_the_command_line(shop, urc2, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_URC2_SOURCE_SHOP", shop.url)
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "airflow"))
    for name, conn_id in [("a", "urc2_source_shop"), ("b", "urc2_source_lost")]:
        urc2("configure", name, "--set", POLLED[0], "--set", f"poll.connection={conn_id}")
    assert without_scheduler.call(tmp_path, without_scheduler.first_tasks, [("urc2_ingest", {})]) == [None]
    assert len(urc2.labels("a")) == 5
    assert arrivals(urc2)[1] == ["b/(poll)", "refused", "Airflow has no Connection urc2_source_lost."]
    assert (
        "5 rows were known" in urc2("ingest", "a", "--query", QUERY, "--connection", "urc2_source_shop").out
    )
