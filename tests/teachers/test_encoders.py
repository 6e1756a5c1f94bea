"""Sentence encoders in whole runs: their windows and their prompts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer

from tests.teachers import colours
from tests.tiny_teachers import WINDOW, tiny_teacher
from urc2_tasks.artifacts import Store, fingerprint, save_table
from urc2_tasks.core.text_hashes import text_hash
from urc2_tasks.models import checkpoint
from urc2_tasks.models.embedding import embed, embed_windows
from urc2_tasks.models.teacher.windows import MOST_FOR_ENCODERS
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

pytestmark = pytest.mark.models

ON_CPU = {"device": "cpu", "progress": lambda done, total: None}
QUIET = ("review.budget=0", "loop.max_iterations=1", "report.enabled=false", "approval.max_share=1")


def encoder(name):
    """Each of its words is one token, and a text gets two more."""
    folder = tiny_teacher(Path(name).resolve(), "roberta")
    AutoTokenizer.from_pretrained(folder, model_max_length=WINDOW).save_pretrained(folder)
    return folder


def ingest(urc2, rows):
    rows.to_csv("rows.csv", index=False)
    urc2("ingest", "toy", "rows.csv")


def run(urc2, folder, *overrides, command="run"):
    chosen = [f'teachers=[{{embedding = "{folder}"}}]', f'label.encoders=["{folder}"]', *QUIET, *overrides]
    return urc2(command, "toy", "--config", "cpu", *(f"--set={one}" for one in chosen))


def with_long_texts():
    rows = colours.table()
    rows.loc[0, "text"] = " ".join(["dog"] * (WINDOW - 2))
    rows.loc[1, "text"] = " ".join(["dog"] * (WINDOW - 1))
    rows.loc[2, "text_pair"] = "a red dog " * 3000
    return rows


def truncated(urc2):
    latest = "run_id = (SELECT MAX(run_id) FROM lane_decisions)"
    return urc2.sql(f"SELECT id FROM lane_decisions WHERE truncated AND {latest} ORDER BY id")["id"].tolist()


def test_only_texts_with_a_part_unread_are_counted_also_from_vectors_that_were_kept(urc2, home):
    ingest(urc2, with_long_texts())
    assert "A teacher read only a part of 1 example, too long" in run(urc2, folder := encoder("plain")).err
    assert truncated(urc2) == ["x2"]
    kept = (store := Store(str(home / "artifacts"))).keys("toy/vectors")
    shutil.rmtree(home / "artifacts/toy/scores")
    assert "a part of 1 example, too long" in run(urc2, folder).err
    assert (truncated(urc2), store.keys("toy/vectors")) == (["x2"], kept)


@pytest.mark.parametrize("columns", [["key"], ["key", "truncated"]])
def test_vectors_from_before_windows_are_kept_for_short_texts_alone(tmp_path, columns):
    texts, store = ["a dog", "a red dog " * 100], Store(str(tmp_path / "store"))
    cache = EmbeddingCache(store, "toy", checkpoint.resolve(str(encoder(tmp_path / "plain"))), "cpu")

    def as_then(folder):
        rows = pd.DataFrame({"key": map(text_hash, texts), "truncated": [False, True]})
        save_table(folder, rows[columns])
        save_table(folder, pd.DataFrame({"vector": list(np.ones((2, 32), np.float32))}), "vectors")

    store.make(f"{cache._prefix}/{fingerprint([text_hash(texts[1])])}", as_then)
    short, long = cache.windows(texts)
    assert (short == 1).all()
    assert np.linalg.norm(long, axis=1) == pytest.approx(np.ones(7), abs=1e-5)
    assert cache.stored(texts)[1] == pytest.approx(embed(cache.encoder, texts, **ON_CPU)[1], abs=1e-5)
    assert not cache.missing(texts)


def test_erasing_a_long_text_blanks_all_its_windows(urc2, home):
    ingest(urc2, with_long_texts())
    run(urc2, encoder("plain"))
    urc2("erase", "toy", "x2", "--yes")
    assert (~kept_vectors(home).any(axis=1)).sum() >= MOST_FOR_ENCODERS


def test_a_labelling_counts_them_too(urc2):
    rows = with_long_texts()
    ingest(urc2, rows.assign(label=rows["label"].where(rows.index > 9, "")))
    assert (
        "a part of 1 example, too long" in run(urc2, encoder("plain"), "label.budget=0", command="label").err
    )
    assert "read whole: 1 example." in Path(urc2("report", "toy").out.strip()).read_text()


def test_an_encoder_that_states_no_window_reads_as_much_as_it_has_positions_for(urc2, tmp_path):
    ingest(urc2, with_long_texts())
    run(urc2, tiny_teacher(tmp_path / "plain", "roberta"))
    assert truncated(urc2) == ["x2"]


def kept_vectors(home):
    parts = [
        pd.read_parquet(file)["vector"] for file in home.glob("artifacts/toy/vectors/**/vectors.parquet")
    ]
    return np.stack(pd.concat(parts).tolist())


def is_kept(home, folder, text):
    vector = SentenceTransformer(str(folder)).encode(text, prompt="", normalize_embeddings=True)
    return bool(np.isclose(kept_vectors(home), vector, atol=1e-5).all(axis=1).any())


def test_an_encoder_gets_its_prompt_which_counts_towards_its_window(urc2, home):
    ingest(urc2, with_long_texts())
    run(urc2, folder := encoder("e5-small-v2"))
    assert (is_kept(home, folder, "query: the man 7"), is_kept(home, folder, "the man 7")) == (True, False)
    fills = with_long_texts().loc[0, "text"]
    assert len(embed_windows(checkpoint.resolve(str(folder)), [fills], **ON_CPU)[0]) > 1


def test_a_head_that_was_fitted_with_no_prompt_keeps_its_own_vectors(urc2, home, monkeypatch):
    def predicted():
        urc2("predict", "toy", "rows.csv", "out.parquet")
        return pd.read_parquet("out.parquet")

    ingest(urc2, colours.table())
    with monkeypatch.context() as earlier:
        earlier.setattr(checkpoint, "prompt_for", lambda *_: "", raising=False)
        run(urc2, folder := encoder("e5-small-v2"))
        before = predicted()
    [spec, *_] = urc2.sql("SELECT spec FROM teacher_versions")["spec"]
    assert list(json.loads(spec)["base"]) == ["source", "revision", "digest", "outputs"]
    pd.testing.assert_frame_equal(predicted(), before)

    run(urc2, folder)
    assert (is_kept(home, folder, "query: the man 7"), is_kept(home, folder, "the man 7")) == (True, True)


@pytest.mark.parametrize(
    ("name", "config", "prompt"),
    [
        ("multilingual-e5-base", {}, "query: "),
        ("models--intfloat--e5-large-v2/snapshots/0a1b", {}, "query: "),
        ("multilingual-e5-large-instruct", {}, "Instruct: Classify the given text\nQuery: "),
        ("nomic-embed-text-v1.5", {}, "classification: "),
        ("e5-small/base5-large", {"prompts": {"query": "for retrieval only: "}}, None),
        ("e5-small-tuned", {"prompts": {"own": "mine: "}, "default_prompt_name": "own"}, None),
    ],
)
def test_the_prompt_comes_from_the_encoders_config_or_else_its_name(tmp_path, name, config, prompt):
    (folder := tmp_path / name).mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "config_sentence_transformers.json").write_text(json.dumps(config))
    assert checkpoint.resolve(str(folder)).model_dump().get("prompt") == prompt
