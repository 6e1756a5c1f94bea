"""Hugging Face datasets: as the library writes them, and as people lay out a repository."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

from tests.servers import hub
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table as limits
from urc2_tasks.formats.read import ReadOptions, read_table
from urc2_tasks.formats.readers.hub import HuggingFace

NAMES = ["yes", "no", "maybe"]
CARD = """---
dataset_info:
  features:
  - name: text
    dtype: string
  - name: label
    dtype:
      class_label:
        names:
          0: yes
          '1': no
          '2': maybe
{}---
# Reviews
"""
SAME = "SELECT id, split, text_a, label FROM current_labels WHERE dataset = '{}' ORDER BY id"


def rows(split, labels=(0, 1, 2, 0)):
    keys = [f"{split}{n}" for n in range(len(labels))]
    return pd.DataFrame({"id": keys, "text": [f'"{key}", née\nthere' for key in keys], "label": labels})


SPLITS = {"train": rows("a", (0, 1, 2, -1, 1)), "validation": rows("b"), "test": rows("c")}


def lay_out(files, root="reviews"):
    for name, content in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif name.endswith(".parquet"):
            content.to_parquet(path)
        else:
            text = (
                content.to_csv(index=False)
                if ".csv" in name
                else content.to_json(orient="records", lines=True)
            )
            path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return Path(root)


def as_csv():
    whole = pd.concat([its.assign(split=name) for name, its in SPLITS.items()], ignore_index=True)
    return whole.assign(label=whole["label"].map(dict(enumerate(NAMES))))


def read(source, *columns, **options):
    table = read_table(source, ["id", "text", "label"], ReadOptions(**options))
    return [tuple(row.get(name) for name in columns) for row in table.rows]


def test_a_saved_dataset_gives_the_examples_of_its_csv(urc2):
    import datasets

    label = datasets.ClassLabel(names=NAMES)
    parts = {
        name: datasets.Dataset.from_pandas(its).cast_column("label", label) for name, its in SPLITS.items()
    }
    datasets.DatasetDict(parts).save_to_disk("reviews", num_shards={"train": 2})
    parts["test"].map(lambda row: row, cache_file_name="reviews/train/cache-1.arrow")
    as_csv().to_csv("reviews.csv", index=False)
    assert (
        "Added 5 train, 4 dev, 4 test to round reviews; 1 of them unlabelled"
        in urc2("ingest", "hub", "reviews").out
    )
    urc2("ingest", "csv", "reviews.csv", "--labels", ",".join(NAMES))
    found = urc2.sql(SAME.format("hub"))
    assert len(found) == 13
    pd.testing.assert_frame_equal(found, urc2.sql(SAME.format("csv")))
    assert "13 rows were known already" in urc2("ingest", "csv", "reviews").out
    assert read(Path("reviews/validation"), "label") == [("yes",), ("no",), ("maybe",), ("yes",)]

    features = datasets.Features(text=datasets.Value("string"), labels=datasets.List(label))
    several = datasets.Dataset.from_dict({"text": [*"abcd"], "labels": [[1, 0], [], [-1], [1]]}, features)
    several.save_to_disk("saved")
    several.to_parquet("repository/data/train-00000-of-00001.parquet")
    for folder in ("saved", "repository"):
        assert "yes, no, maybe" in urc2("ingest", folder, folder, "--multi-label", "|").out
        assert sorted(urc2.labels(folder)["label"].fillna("")) == ["", "no", "none", "no|yes"]
    Path("reviews/train/data-00001-of-00002.arrow").unlink()
    assert "lacks the file" in urc2("ingest", "hub", "reviews", code=2).err


@pytest.mark.parametrize(
    ("pattern", "configs"),
    [
        ("data/{}-00000-of-00001.parquet", ""),
        ("{}.csv", ""),
        ("my_{}.jsonl.gz", ""),
        ("data/{}/part.jsonl", ""),
        (
            "x/{}x.csv",
            "configs:\n- config_name: default\n  data_files:\n"
            + "".join(f"  - split: {name}\n    path: ./x/{name}*\n" for name in SPLITS),
        ),
        ("x/{}.csv", "configs:\n- config_name: one\n  data_dir: x\n"),
    ],
)
def test_a_repository_has_its_splits_and_class_names(home, pattern, configs):
    files = {pattern.format(name): its for name, its in SPLITS.items()}
    folder = lay_out(files | {"README.md": CARD.format(configs), "notes.json": "{}", ".cache/train.csv": "x"})
    expected = as_csv().replace("validation", "dev").fillna("").astype(object).replace("", None)
    assert sorted(read(folder, *expected.columns)) == sorted(expected.itertuples(index=False))


@pytest.mark.parametrize("declared", [True, False])
def test_several_subsets_need_a_choice(home, declared):
    configs = "configs:\n" + "".join(f"- config_name: {one}\n  data_files: {one}/*\n" for one in ("de", "en"))
    files = {
        "de/train.csv": rows("de"),
        "en/train.csv": rows("en"),
        "README.md": CARD.format(configs * declared),
    }
    with pytest.raises(InputError, match=r"subsets de, en\. .* --subset de"):
        read(folder := lay_out(files))
    assert read(HuggingFace(folder, "en"), "id") == [(key,) for key in rows("en")["id"]]


def test_splits_are_chosen_and_ids_that_start_again_are_told_apart(urc2):
    names = ("train", "validation_matched", "unsupervised")
    files = {f"data/{name}-00000-of-00001.parquet": rows(name).assign(id=range(4)) for name in names}
    lay_out(files | {"README.md": CARD.format("")})
    assert "--from-split unsupervised --split train" in urc2("ingest", "a", "reviews").out
    assert urc2.labels("a").loc[["0", "validation_matched-0"], "split"].tolist() == ["train", "dev"]
    assert "--from-split NAME" in urc2("ingest", "b", "reviews", "--split", "dev", code=2).err
    assert "Added 4 train" in urc2("ingest", "b", "reviews", "--from-split", "validation_matched").out


def test_the_limits_hold_for_all_files_together_and_faults_name_their_file(home, monkeypatch):
    folder = lay_out({f"{name}.jsonl": its for name, its in SPLITS.items()})
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_ROWS", 12)
        with pytest.raises(InputError, match="more than 12 rows"):
            read(folder)
    lay_out({"test.jsonl": '{"text": "a"}\n{"text"\n'})
    [(row, cause)] = read_table(folder, []).broken
    assert (row, cause.endswith("(test.jsonl, line 2)")) == (11, True)
    for name, content, words in [
        ("test.jsonl", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("README.md", "---\nconfigs: [{config_name: a, data_files: ../*.csv}]\n---", "lacks the file"),
        ("README.md", "---\nconfigs: [\n---", "YAML"),
    ]:
        with pytest.raises(InputError, match=words):
            read(lay_out({name: content}))


def test_a_name_on_the_hub(urc2, tmp_path, monkeypatch):
    files = {f"data/{name}-00000-of-00001.parquet": its for name, its in SPLITS.items()}
    lay_out(files | {"README.md": CARD.format("")}, "hub/datasets/acme/reviews")
    with hub.running(tmp_path / "hub") as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        said = urc2("ingest", "a", "hf://datasets/acme/reviews").out
        assert "no dataset acme/other" in urc2("ingest", "a", "hf://datasets/acme/other", code=2).err
    assert hub.COMMIT in said
    assert "Classes: yes, no, maybe.\nAdded 5 train, 4 dev, 4 test to round reviews" in said
    assert "hf://datasets/acme/reviews" in urc2("ingest", "a", "acme/reviews", code=2).err
