"""Another labeller's files under [[sources]]."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import crowd
from tests.runner.test_repair import truncate
from urc2_tasks.config.sources import MEASURES
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.profiles import load_settings
from urc2_tasks.stages.curate.sources.label_files import LabelFiles


def add(*names):
    entries = "".join(f'[[sources]]\nname = "{name}"\nlabels = "{name}.csv"\n' for name in names)
    Path("crowd.toml").write_text(Path("crowd.toml").read_text() + entries)


def test_each_is_weighed_by_what_it_is_worth(urc2):
    rows = crowd.load(urc2, misled=0.15)
    pd.concat([rows["truth"], pd.Series({"stray": "red"})]).rename("label").to_csv(
        "old.csv", index_label="id"
    )
    rows.assign(label=np.roll(rows["truth"], 1))["label"].to_csv("noise.csv")
    add("old", "noise")
    said = urc2(*crowd.REPLAY, "--set", "approval.max_share=1").err
    assert "The source old labels 600 of 600 examples" in said
    assert "1 of its ids are not in the dataset, and are ignored: stray" in said
    weights = urc2.sql("SELECT * FROM source_reliability").set_index("measure")["value"]
    assert weights["old"] > 0.3 > abs(weights["noise"])
    assert set(weights.index) - {"old", "noise"} <= set(MEASURES)
    fixed, broken = crowd.fixed_and_broken(urc2, rows)
    assert fixed - broken > 0.8 * (rows["label"] != rows["truth"]).sum()


def test_a_run_keeps_the_labels_that_it_began_with_and_a_repair_reads_them_again(urc2, home):
    crowd.load(urc2, train=60, dev=30)
    Path("rule.csv").write_text(content := "id,label,confidence\nx1,GREEN,\nx0,blue,0.7\nx2,?,\n")
    add("rule")
    urc2(*crowd.RUN, "--set", "intake.missing=?", code=3)
    Path("rule.csv").write_text("id,label\nx0,red\n")
    [source] = LabelFiles.of(Workspace.open().run(1), None)
    expected = [[0.15, 0.15, 0.7], [0, 1, 0], [np.nan] * 3, [np.nan] * 3]
    np.testing.assert_allclose(source.probabilities(pd.DataFrame({"id": ["x0", "x1", "x2", "x3"]})), expected)

    Path("rule.csv").write_text(content)
    assert len(truncate(home / "artifacts/crowd/posteriors", "*.parquet")) == 3
    assert "Making it again" in urc2(*crowd.REPLAY).err
    assert "rule" in set(urc2.sql("SELECT measure FROM source_reliability")["measure"])


def test_a_file_for_other_examples_is_refused_and_the_papers_policy_uses_none(urc2):
    crowd.load(urc2, train=60, dev=30)
    add("rule")
    assert "The source rule: " in urc2(*crowd.RUN, code=2).err
    Path("rule.csv").write_text("id,label\n0,red\n")
    assert "has a label for no example. Its files have ids such as '0'" in urc2(*crowd.RUN, code=2).err
    said = urc2(*crowd.RUN, "--set", "routing.policy=paper", code=3).err
    assert "uses only [llm], and leaves out these [[sources]]: rule" in said


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ('{name = "A", labels = "a.csv"}, {name = "a", labels = "b.csv"}', "'a' is taken"),
        ('{name = "e5-small-v2", labels = "a.csv"}', "is taken"),
        ('{name = "llm", llm = {}}', "is taken"),
        ('{name = "a"}', "exactly one of labels, llm"),
        ('{name = "a", labels = "a.csv", llm = {}}', "exactly one of labels, llm"),
        ('{labels = "a.csv"}', "sources.0.name"),
        ('{name = "a", label = "a.csv"}', "Did you mean 'sources.0.labels'"),
    ],
)
def test_wrong_entries(entries, cause):
    overrides = ['teachers=[{embedding = "intfloat/e5-small-v2"}]', f"sources=[{entries}]"]
    with pytest.raises(InputError, match=cause):
        load_settings("cpu", overrides, preset=None)


def test_paths_start_at_the_file_and_an_llm_inherits_only_the_task(tmp_path):
    (path := tmp_path / "s.toml").write_text(
        'profile = "cpu"\n[llm]\ninstruction = "Sort it."\napi_key_env = "A_API_KEY"\nmax_total_tokens = 9\n'
        'guidelines = false\n[[sources]]\nname = "rule"\nlabels = "r.csv"\n'
        '[[sources]]\nname = "other"\nllm = {model = "./m", guidelines = true}\n'
    )
    rule, other = (settings := load_settings(str(path), [], preset=None)).sources
    assert (rule.labels, other.llm.model) == ((str(tmp_path / "r.csv"),), str(tmp_path / "m"))
    assert (other.llm.instruction, other.llm.guidelines) == ("Sort it.", True)
    assert (other.llm.api_key_env, other.llm.max_total_tokens) == ("", None)
    assert type(settings).model_validate(settings.model_dump(mode="json")) == settings
    stored = load_settings("cpu", [], preset=None).model_dump()
    assert {*stored, *stored["llm"]}.isdisjoint(["sources", "guidelines", "reasons", "fix_value", "min_gain"])
