"""Results by class, in SQL and wherever accuracy is the headline."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, precision_recall_fscore_support

from urc2_tasks.stages.curate.analyses import Comparison

CLASSES = np.array(["common", "other", "rare_<b>"])
NO_GOOD = "No teacher is any good on this data."


def curate(urc2, guess):
    """Returns the rows with the teachers' `guess`, and the run's summary, first screen and data card."""
    truth = np.tile(np.repeat([0, 1, 2], [120, 60, 20]), 3)
    rows = pd.DataFrame(
        {"id": range(600), "text": [f"text {n}" for n in range(600)], "label": CLASSES[truth]}
    )
    rows["split"] = np.repeat(["train", "dev", "test"], 200)
    rows.to_csv("rows.csv", index=False)
    scores = pd.DataFrame(0.1 + 0.7 * np.eye(3)[guess(truth)], columns=CLASSES)
    scores.to_csv("a.csv", index_label="id")
    urc2("ingest", "set", "rows.csv")
    settings = 'teachers=[{posteriors="a.csv"}]', "review.budget=0", 'calibration.method="temperature"'
    summary = urc2("run", "set", "--config", "cpu", *(f"--set={one}" for one in settings)).out
    page = Path(urc2("report", "set").out.strip()).read_text()
    urc2("export", "set", "out.csv")
    said = summary, page.partition("<nav>")[0], Path("out.csv.md").read_text()
    return rows.assign(guess=CLASSES[guess(truth)]), page, [" ".join(one.split()) for one in said]


def missing_the_rare(truth):
    return np.where((truth == 2) & (np.arange(600) % 200 >= 183), 0, truth)


def test_a_class_that_the_teachers_miss_is_named_and_counted(workspace, urc2):
    rows, page, said = curate(urc2, missing_the_rare)
    for text, name in zip(said, ["rare_<b>", "rare_&lt;b&gt;", r"rare\_\<b\>"], strict=True):
        assert "accuracy is 91.5%, and its balanced accuracy 71.7%" in text
        assert f"misses most examples of {name} (it finds 3 of 20)." in text
        assert NO_GOOD not in text
    assert "15% (3 of 20)<small>5% to 36%" in page

    test = rows.loc[rows["split"] == "test", ["label", "guess"]].to_numpy().T
    precision, recall, *_ = precision_recall_fscore_support(*test)
    analyses, cells = (urc2.sql(f"SELECT * FROM {view}") for view in ("run_analyses", "class_confusions"))
    assert cells.groupby(["phase", "split", "subject"]).size().tolist() == [4] * 8
    for subject in "a", "ensemble":
        ours = f"split == 'test' and phase == 'after' and subject == '{subject}'"
        found = analyses.query(ours).sort_values("position").set_index("analysis")
        np.testing.assert_allclose(found.loc["class_recall", "value"], recall)
        np.testing.assert_allclose(found.loc["class_precision", "value"], precision)
        assert found.loc["balanced_accuracy", "value"] == pytest.approx(balanced_accuracy_score(*test))
        for one in found.loc[["class_recall", "class_precision"]].itertuples():
            ends = binomtest(int(one.x), int(one.examples)).proportion_ci(method="wilson")
            assert (one.low, one.high) == pytest.approx(ends)
        matrix = cells.query(ours).pivot(index="label", columns="predicted", values="examples")
        np.testing.assert_array_equal(matrix.fillna(0), confusion_matrix(*test))

    urc2("export", "set", "out.csv", "--as-of", "event:1")
    assert "balanced" not in Path("out.csv.md").read_text()


@pytest.mark.parametrize(
    "guess",
    [lambda truth: 0 * truth, lambda truth: np.where(np.arange(600) % 200 >= 193, truth, 0)],
    ids=["no better", "surely better, by little"],
)
def test_teachers_no_better_than_the_commonest_class_are_called_no_good(urc2, guess):
    for text in curate(urc2, guess)[2]:
        assert NO_GOOD in text
        assert "always naming common is right on 60.0%" in text


def test_a_run_that_recorded_no_results_by_class_is_still_shown(urc2, monkeypatch):
    monkeypatch.setattr(Comparison, "_classes", lambda *_: ())
    _, page, said = curate(urc2, missing_the_rare)
    assert "Reliability of the ensemble" in page
    assert not any("alanced accuracy" in text for text in (page, *said))
