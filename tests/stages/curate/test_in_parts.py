"""A large dataset is worked on in parts, which must change nothing."""

import pandas as pd

from tests import toy
from urc2_tasks.core.releases import describe
from urc2_tasks.datasets.export import labels

SIZES = {
    "artifacts.ROW_GROUP": 8,
    "stages.curate.release.ROW_GROUP": 16,
    "stages.curate.evidence.LONG_STRETCH": 1,
    "ledger.db.database.BATCH": 7,
    "methods.arrays.BLOCK": 6,
    "memory.WORTH_IT": 0,
}


def test_small_parts_give_the_same_labels_and_release(workspace, tmp_path, monkeypatch):
    def results(name):
        toy.load(workspace, tmp_path, name)
        votes = toy.write_votes(tmp_path / "votes.csv", dict.fromkeys(toy.AMBIGUOUS + toy.DISPUTED, "green"))
        [release] = toy.run(workspace, tmp_path, "routing.policy=belief", name=name, replay=votes).published
        files = describe(workspace.store, release.artifact)["files"]
        return {split: pd.read_parquet(file["url"]) for split, file in files.items()} | {
            "labels": labels(workspace, name)
        }

    whole = results("whole")
    for name, size in SIZES.items():
        monkeypatch.setattr(f"urc2_tasks.{name}", size)
    parts = results("parts")
    assert (whole["labels"]["label"] != whole["labels"]["original_label"]).any()
    assert [text.split()[-1] for text in parts["train"]["text"]] == parts["train"]["id"].tolist()
    assert parts.keys() == whole.keys() == {"train", "dev", "test", "labels"}
    for name, table in whole.items():
        pd.testing.assert_frame_equal(parts[name], table)
