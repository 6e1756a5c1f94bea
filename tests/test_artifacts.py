import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from urc2_tasks.artifacts import Store, save_table, table_fingerprint
from urc2_tasks.errors import Urc2Error

ROWS = pd.DataFrame({"id": ["007", "b"], "weight": [1.0, 0.3]})


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        return Store(str(tmp_path))
    s3 = request.getfixturevalue("s3")
    return Store(s3.new_prefix(), s3.credentials)


def test_finished_work_is_not_done_again(store):
    first = store.make("a/b", lambda folder: save_table(folder, ROWS))
    assert store.make("a/b", lambda folder: pytest.fail("done twice")) == first
    pd.testing.assert_frame_equal(store.table("a/b"), ROWS)
    with store.folder("a/b") as folder:
        pd.testing.assert_frame_equal(pd.read_parquet(folder / "rows.parquet"), ROWS)


def test_a_failed_attempt_leaves_nothing_to_read(store):
    def crash(folder):
        save_table(folder, ROWS)
        raise RuntimeError("killed")

    with pytest.raises(RuntimeError, match="killed"):
        store.make("a/b", crash)
    assert store.find("a/b") is None
    assert store.finished_under("a") == []


def test_the_first_manifest_wins(store):
    def slow(folder):
        store.make("a/b", lambda other: save_table(other, ROWS))
        save_table(folder, ROWS.head(1))

    store.make("a/b", slow)
    assert len(store.table("a/b")) == 2
    assert len(store.fs.glob(store.path("a/b/*/rows.parquet"))) == 1


def test_a_table_is_keyed_by_its_content(store):
    assert store.put_table("t", ROWS) == store.put_table("t", ROWS.astype({"id": object}))
    assert store.put_table("t", ROWS) != store.put_table("t", ROWS.assign(weight=[1.0, 0.0]))


def test_a_damaged_file_is_never_read(store):
    key = store.put_table("t", ROWS)
    store.fs.pipe_file(store.path(f"{store.get(key).folder}/rows.parquet"), b"PAR1")
    with pytest.raises(Urc2Error, match="checksum"):
        store.table(key)


@pytest.mark.parametrize("size", [0, 3, 10])
def test_a_fingerprint_is_that_of_each_whole_column(monkeypatch, size):
    monkeypatch.setattr("urc2_tasks.artifacts.ROW_GROUP", 3)
    rows = pd.DataFrame({"text": list("abcdéfghij"), "number": np.arange(10) / 3})[:size]
    whole = "".join(json.dumps([name, rows[name].tolist()]) for name in rows)
    assert table_fingerprint(rows) == hashlib.sha256(whole.encode()).hexdigest()[:24]


def test_many_artifacts_are_listed_in_one_request(s3):
    store, calls = Store(s3.new_prefix(), s3.credentials), []
    for n in range(20):
        store.make(f"answers/{n:02}", lambda _folder: {})
    store.make("answers/with-files", lambda folder: (folder / "manifest.json").write_text("{}") and None)
    store.fs.s3.meta.events.register("before-send.s3.ListObjectsV2", count := lambda **_: calls.append(1))
    assert len(store.finished_under("answers")) == 21
    store.fs.s3.meta.events.unregister("before-send.s3.ListObjectsV2", count)
    assert len(calls) == 1
