import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from tests.teachers import colours
from tests.tiny_llms import tiny_retriever
from tests.tiny_teachers import COLOURS, tiny_teacher
from urc2_tasks.artifacts import fingerprint, save_table
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.models import embedding
from urc2_tasks.runner import run_lock
from urc2_tasks.runner.local import curate
from urc2_tasks.stages.curate.start import snapshot
from urc2_tasks.stages.prune import prune
from urc2_tasks.stages.scope import to_judge
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.score import Scoring, judging_scores
from urc2_tasks.teachers.spec import Ensemble
from urc2_tasks.teachers.train import plan_training, training_jobs

pytestmark = pytest.mark.models


@pytest.fixture
def space(home):
    return Workspace.open()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return [("model", tiny_teacher(tmp_path_factory.mktemp("base") / "m", "roberta"))]


def folds_of(run):
    """Each row's fold, and the ids that each fold's model trains on."""
    rows, folds = load_snapshot(run), run.frozen("teachers-before", Ensemble).folds["m"]
    held = np.array([fold.holds(run.store, rows) for fold in folds])
    assert (held.sum(axis=0) == 1).all()
    return rows.assign(fold=held.argmax(axis=0)), folds


def test_a_base_model_is_cross_fitted_and_every_row_is_scored_by_its_fold(space, base, caplog):
    table = colours.table()
    table.loc[[0, 9], "label"] = "rare"
    copy = table.iloc[[2]].assign(id="copy", text=table.loc[2, "text"].upper())
    colours.load(space, pd.concat([table, copy]), (*COLOURS, "rare", "absent"))
    run = colours.begin(space, colours.settings(base, "folds=5"))
    colours.score(run)
    assert "rare (2), absent (0)" in caplog.text

    rows, folds = folds_of(run)
    scores, _, unseen = judging_scores(run, rows)
    assert unseen.all()
    assert (rows.groupby(rows["text_a"].str.lower())["fold"].nunique() == 1).all()
    assert rows.loc[rows["label"] == 3, "fold"].nunique() == 2
    assert rows.loc[rows["trusted"], "fold"].nunique() == 5
    for number, fold in enumerate(run.frozen("scores-before", Scoring).folds["m"]):
        mine = (rows["fold"] == number).to_numpy()
        np.testing.assert_array_equal(fold.teacher.trained_on(run.store, rows), ~mine & ~rows["trusted"])
        stored = run.store.table(fold.parts[0]).set_index("text_hash").loc[rows.loc[mine, "text_hash"]]
        np.testing.assert_allclose(scores[0, mine], stored.filter(regex=r"^p\d"), atol=1e-6)
        assert stored["out_of_sample"].all()

    assert not prune(space.ledger, space.store, run.dataset, 1)
    run_lock.release(space, run.id, "cancelled", "enough")
    colours.begin(space, colours.settings(base))
    assert set(prune(space.ledger, space.store, run.dataset, 1)) >= {fold.teacher.artifact for fold in folds}


def test_a_new_round_is_judged_for_free_and_an_old_one_is_not(space, base):
    # With one class in dev, a barely trained teacher does not count as collapsed.
    colours.load(space, colours.table().query("split == 'train' or label == 'red'"))
    curate(space, "toy", colours.settings(base, "routing.policy=paper"), None)
    colours.load(space, colours.table(6, 0, first=100))
    shutil.rmtree(space.store.path("toy/training"))

    run = colours.begin(space, colours.settings(base, "routing.scope=new"))
    assert colours.score(run) == ["Score with m"]
    rows = load_snapshot(run)
    new = rows["id"].str.len() == 4
    np.testing.assert_array_equal(to_judge(run, rows), new)
    np.testing.assert_array_equal(judging_scores(run, rows)[2], new | rows["trusted"])

    for part in run.frozen("scores-before", Scoring).parts["m"]:  # As an earlier version stored them.
        old = run.store.table(part).drop(columns="out_of_sample")
        run.store.remove(part)
        run.store.make(part, lambda folder, old=old: save_table(folder, old))
    np.testing.assert_array_equal(judging_scores(run, rows)[2], new | rows["trusted"])

    run_lock.release(space, run.id, "cancelled", "enough")
    titles = [job.title for job in snapshot(colours.begin(space, colours.settings(base)))]
    assert titles == ["Train m", *(f"Train m, fold {n} of 3" for n in (1, 2, 3))]


def test_one_first_text_for_all_is_split_by_pair(space, base):
    table = colours.table()
    colours.load(space, table.assign(text="the man", text_pair=table["text_pair"] + table["id"]))
    run = colours.begin(space, colours.settings(base))
    snapshot(run)
    assert folds_of(run)[0].query("split == 'train'")["fold"].value_counts().tolist() == [12, 12, 12]


@pytest.mark.parametrize(("train", "policy"), [(1, "belief"), (8, "paper")])
def test_without_folds_the_rows_trained_on_are_flagged(space, base, train, policy):
    colours.load(space, colours.table(train, 4))
    run = colours.begin(space, colours.settings(base, f"routing.policy={policy}"))
    assert colours.score(run) == ["Train m", "Score with m"]
    assert judging_scores(run, load_snapshot(run))[2].tolist() == [False] * train + [True] * 4


def test_a_linear_teacher_judges_dev_by_fold_too_and_embeds_each_text_once(space, tmp_path, monkeypatch):
    embedded, embed = [], embedding.embed_windows

    def counting(encoder, texts, **options):
        embedded.extend(texts)
        return embed(encoder, texts, **options)

    monkeypatch.setattr(embedding, "embed_windows", counting)
    table, teachers = colours.table(), [("embedding", tiny_retriever(tmp_path / "e"))]
    colours.load(space, table)
    run = colours.begin(space, colours.settings(teachers))
    colours.score(run)
    rows = load_snapshot(run)
    judging, _, unseen = judging_scores(run, rows)
    own, _ = run.frozen("scores-before", Scoring).load(run.store, rows, run.dataset.task)
    assert unseen.all()
    np.testing.assert_array_equal(np.abs(judging - own).max(axis=(0, 2)) > 1e-7, rows["trusted"])

    run_lock.release(space, run.id, "cancelled", "enough")
    colours.load(space, more := colours.table(6, 0, first=100))
    assert "Train e" in colours.score(colours.begin(space, colours.settings(teachers)))
    assert sorted(embedded) == sorted(set(pd.concat([table, more])[["text", "text_pair"]].to_numpy().flat))


@pytest.mark.parametrize("policy", ["belief", "paper"])
def test_only_the_belief_trains_on_soft_labels_and_dev_stays_hard(space, base, policy):
    colours.load(space, colours.table(2, 2).assign(label="red"))
    run = colours.begin(space, colours.settings(base, f"routing.policy={policy}"))
    snapshot(run)
    soft = np.array([0.5, 0.25, 0.25])
    rows = load_snapshot(run).assign(soft_label=[soft, None, soft, None])
    planned = plan_training(run, run.frozen("sources", ResolvedModels).members, rows)
    [job] = training_jobs(run, Ensemble(teachers=planned))
    train, dev = (job._rows(run.store.table(key)) for key in (job.training.rows, job.training.dev))
    assert dev.targets is None
    assert train.targets is None if policy == "paper" else train.targets.tolist() == [[*soft], [1, 0, 0]]


def test_a_dry_run_sees_the_split_of_a_real_one_and_writes_none(workspace, urc2, base):
    def written():
        return urc2.sql("SELECT (SELECT COUNT(*) FROM events), (SELECT COUNT(*) FROM run_starts)").iloc[0]

    for table, held_out in [(colours.table(40, 0), 4), (colours.table(0, 6, first=100), 0)]:
        colours.load(workspace, table)
        seen, plans, before = [], [], written().tolist()
        for dry in ("true", "false"):
            assert written().tolist() == before
            run = colours.begin(workspace, colours.settings(base, f"dry_run={dry}"))
            plans.append(fingerprint(snapshot(run)))
            seen.append(load_snapshot(run).drop(columns="revision_id"))
            run_lock.release(workspace, run.id, "cancelled", "enough")
        assert_frame_equal(*seen)
        assert seen[0]["held_out"].sum() == held_out
        assert plans[0] == plans[1] or not held_out
