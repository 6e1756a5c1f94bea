"""What a run achieved, against the truth that it never saw."""

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

from benchmarks.planted.product import read_view
from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.calibration.temperature import fit_temperature, quality, scale
from urc2_tasks.stages.snapshot import load_snapshot
from urc2_tasks.teachers.score import Scoring, judging_scores

CLEANLAB_SCORES = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")

Figures = dict[str, float]


def ranking(run: Run, truth: "pd.Series[str]") -> Figures:
    """Average precision on the judged rows. cleanlab's score is the best of its three, in hindsight."""
    judged = read_view(run, "lane_decisions", run_id=run.id, split="train").dropna(subset="doubt")
    if not judged["out_of_sample"].all():
        raise RuntimeError("A label was judged by a teacher that had trained on it.")
    rows = load_snapshot(run).set_index("id").loc[judged["id"]].reset_index()
    given, mean = rows["label"].to_numpy(), judging_scores(run, rows)[0].mean(axis=0)
    wrong = np.array(run.dataset.task.classes)[given] != truth[rows["id"]].to_numpy(str)
    rivals = [-get_label_quality_scores(given, mean, method=method) for method in CLEANLAB_SCORES]
    return {
        "rows": len(rows),
        "belief": average_precision_score(wrong, judged["doubt"]),
        "cleanlab": max(average_precision_score(wrong, score) for score in rivals),
    }


def edits(run: Run, truth: "pd.Series[str]") -> Figures:
    rows = read_view(run, "current_labels", split="train").set_index("id").loc[truth.index]
    before, after = rows["original_label"] != truth, rows["label"] != truth
    return {
        "votes": read_view(run, "run_summary", run_id=run.id)["votes"].item(),
        "wrong before": before.sum(),
        "fixed": (before & ~after).sum(),
        "broken": (~before & after).sum(),
        "wrong after": after.sum(),
    }


def teachers(run: Run) -> Figures:
    """The mean of teachers on test. `run_metrics` would leave out a refresh that was not promoted."""
    rows = load_snapshot(run)
    labels, dev, test = rows["label"].to_numpy(), rows["split"] == "dev", rows["split"] == "test"
    figures: Figures = {}
    for name, plan in [("noisy", "scores-before"), ("curated", "scores-after")]:
        scores, _ = run.frozen(plan, Scoring).load(run.store, rows, run.dataset.task)
        mean = scores.mean(axis=0)
        scaled = scale(mean, fit_temperature(mean[dev], labels[dev]))
        raw = quality(mean[test], labels[test])
        figures |= {
            f"accuracy, {name}": raw["accuracy"],
            f"NLL, {name}": raw["nll"],
            f"scaled NLL, {name}": quality(scaled[test], labels[test])["nll"],
        }
    return dict(sorted(figures.items()))
