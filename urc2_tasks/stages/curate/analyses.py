"""The analyses of a run's teachers that its report shows, as rows for the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.core.label_sets import class_sizes
from urc2_tasks.ledger.results.analyses import Rows, row
from urc2_tasks.methods import uncertainty
from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.methods.calibration import curves
from urc2_tasks.methods.calibration.curves import METRICS, limits, resampled_quality
from urc2_tasks.methods.calibration.temperature import confidences, quality
from urc2_tasks.stages.curate.metrics import Phase
from urc2_tasks.task import Task
from urc2_tasks.teachers.calibrators import ENSEMBLE, Method

CURVE_POINTS, HISTOGRAM_BARS, SAMPLE_EDITS = 100, 30, 12
INTERVAL = ["phase", "split", "subject", "calibrated", "metric", "low", "high"]


@dataclass(frozen=True)
class Comparison:
    before: Phase
    after: Phase
    method: Method
    task: Task

    @property
    def phases(self) -> Mapping[str, Phase]:
        return {"before": self.before, "after": self.after}

    def intervals(self) -> pd.DataFrame:
        found = []
        for name, phase in self.phases.items():
            for split, forms in phase.forms.items():
                draws = resampled_quality(list(forms.values()), phase.labels[phase.splits[split]], phase.seed)
                for form, ends in zip(forms, limits(draws), strict=True):
                    found += [(name, split, *form, *one) for one in zip(METRICS, *ends.T, strict=True)]
        return pd.DataFrame(found, columns=INTERVAL)

    def analyses(self) -> Rows:
        yield from self._changes()
        yield from self._on_edits()
        for number, name in enumerate(self.task.classes):
            yield row("class_number", item=name, x=number)
        for name, phase in self.phases.items():
            for found in (*self._curves(phase), *self._corpus(phase), *self._classes(phase)):
                yield found | {"phase": name}

    def _classes(self, phase: Phase) -> Rows:
        for split in phase.forms:
            labels = phase.labels[phase.splits[split]]
            of_each = _by_cell if self.task.is_multi_label else _by_class
            for subject, predicted in phase.predictions(split, self.method).items():
                for found in of_each(labels, predicted, self.task.classes):
                    yield found | {"split": split, "subject": subject}

    def _changes(self) -> Rows:
        """On the same rows, and by the labels from before: a run must not gain by editing its own exam."""
        for split in (split for split in self.before.forms if split in self.after.forms):
            shared = self.before.splits[split] & self.after.splits[split]
            if not shared.any():
                continue
            pair = [
                one.released(split, self.method)[shared[one.splits[split]]] for one in self.phases.values()
            ]
            labels = self.before.labels[shared]
            was, now = (quality(form, labels) for form in pair)
            ends = limits(np.diff(resampled_quality(pair, labels, self.before.seed), axis=0)[0])
            trust = "trusted" if self.before.rows["trusted"][shared].all() else "unverified"
            for metric, (low, high) in zip(METRICS, ends, strict=True):
                figures = {"x": was[metric], "value": now[metric] - was[metric], "low": low, "high": high}
                yield row("change", split=split, subject=trust, item=metric, examples=len(labels), **figures)

    def _curves(self, phase: Phase) -> Rows:
        for split, forms in phase.forms.items():
            labels = phase.labels[phase.splits[split]]
            shown = {"raw": forms[ENSEMBLE, False], "calibrated": phase.released(split, self.method)}
            for subject, form in shown.items():
                correct = form.argmax(axis=1) == labels
                for kind, sure in confidences(form).items():
                    about = {"split": split, "subject": subject, "item": kind}
                    for one in curves.reliability(sure, correct):
                        figures = dict(zip(["x", "value", "low", "high", "examples"], one, strict=True))
                        yield row("reliability", **about, **figures)
                    if subject == "raw":
                        yield from _selective(sure, correct, phase.seed, about)

    def _corpus(self, phase: Phase) -> Rows:
        """On the training rows as the run found them, so that dropping a row moves nothing."""
        if (train := self.before.splits.get("train")) is not None and (train := train & phase.scored).any():
            planes = [
                (one.uncertainty.aleatoric[train], one.uncertainty.epistemic[train])
                for one in (phase, self.before)
            ]
            for kind, cuts in [
                ("percentile", uncertainty.percentile_cuts(*planes[0])),
                ("percentile_before", uncertainty.percentile_cuts(*planes[1])),
                ("absolute", uncertainty.ABSOLUTE_CUTS),
            ]:
                about = {"split": "train", "item": kind, "examples": train.sum()}
                for name, share in zip(
                    uncertainty.QUADRANTS, uncertainty.quadrant_shares(*planes[0], cuts), strict=True
                ):
                    yield row("quadrant", subject=name, value=share, **about)
                for name, cut in zip(("aleatoric", "epistemic"), cuts, strict=True):
                    yield row("quadrant_cut", subject=name, value=cut, **about)
        rounds = phase.rows[["round"]][phase.scored]
        for round_name, positions in rounds.groupby("round", sort=False).indices.items():
            for measure in ("aleatoric", "epistemic"):
                values = getattr(phase.uncertainty, measure)[phase.scored][positions]
                yield row("round_mean", subject=measure, item=round_name, **_mean(values))
        editable = phase.examples["label"][~phase.examples["trusted"] & (phase.examples["weight"] > 0)]
        sizes = class_sizes(self.task, editable)
        for name, size in zip(self.task.classes, sizes, strict=True):
            yield row("class_size", item=name, examples=size)

    def _on_edits(self) -> Rows:
        scored = self.before.scored & self.after.scored
        edited = scored & (self.before.labels != self.after.labels)
        if not edited.any():
            return
        was, now = (phase.uncertainty.epistemic for phase in self.phases.values())
        change, others = now - was, scored & ~edited & self.before.splits.get("train", False)
        for name, among in [("edited", edited), ("others", others)][: 1 + others.any()]:
            yield row("mi_change", subject=name, x=np.median(change[among]), **_mean(change[among]))
        for number, positions in enumerate(uncertainty.deciles(was[edited]), 1):
            for name, values in [("before", was), ("after", now)]:
                yield row("mi_decile", phase=name, x=number, **_mean(values[edited][positions]))
        if change[edited].any():
            sizes, edges = np.histogram(change[edited], HISTOGRAM_BARS)
            for size, low, high in zip(sizes, edges, edges[1:], strict=False):
                yield row("mi_histogram", x=(low + high) / 2, low=low, high=high, examples=size)
        yield from self._sample(edited)

    def _sample(self, edited: Mask) -> Rows:
        random = np.random.default_rng(self.before.seed)
        for position in np.sort(random.permutation(np.flatnonzero(edited))[:SAMPLE_EDITS]):
            example_id = self.before.rows["example_id"].iloc[position]
            for name, phase in self.phases.items():
                old, new = (
                    phase.uncertainty.mean[position, one.labels[position]] for one in self.phases.values()
                )
                yield row("sample_edit", phase=name, example_id=example_id, x=old, value=new)


def _recall_and_precision(right: Ints, sizes: Ints, named: Ints, classes: Sequence[str]) -> Rows:
    """A class with no example has no recall, and one that is never predicted no precision."""
    for kind, totals in [("class_recall", sizes), ("class_precision", named)]:
        some = np.flatnonzero(totals).tolist()
        for n, low, high in zip(some, *curves.wilson(right[some], totals[some]), strict=True):
            figures = {"x": right[n], "value": right[n] / totals[n], "low": low, "high": high}
            yield row(kind, item=classes[n], examples=totals[n], **figures)


def _by_cell(labels: Ints, predicted: Ints, classes: Sequence[str]) -> Rows:
    right, sizes, named = (
        one.reshape(-1, len(classes)).sum(axis=0) for one in (labels * predicted, labels, predicted)
    )
    return _recall_and_precision(right, sizes, named, classes)


def _by_class(labels: Ints, predicted: Ints, classes: Sequence[str]) -> Rows:
    correct = predicted == labels
    right, sizes, named = (
        np.bincount(one, minlength=len(classes)) for one in (labels[correct], labels, predicted)
    )
    yield from _recall_and_precision(right, sizes, named, classes)
    for (n, other), size in zip(
        *np.unique(np.c_[labels, predicted], axis=0, return_counts=True), strict=True
    ):
        yield row("class_confusion", item=classes[n], x=other, value=size / sizes[n], examples=size)
    yield row("balanced_accuracy", value=np.mean(right[sizes > 0] / sizes[sizes > 0]), examples=len(labels))
    commonest = int(sizes.argmax())
    always = labels == commonest
    yield row("over_commonest", item=classes[commonest], x=always.mean(), **_mean(1.0 * correct - always))


def _selective(sure: Any, correct: Mask, seed: int, about: dict[str, str]) -> Rows:
    size, risks = len(correct), curves.risks(sure, correct)
    for covered in np.unique(np.ceil(np.arange(1, CURVE_POINTS + 1) * size / CURVE_POINTS).astype(int)):
        yield row("risk_coverage", x=covered / size, value=risks[covered - 1], examples=covered, **about)
    low, high = limits(curves.resampled_excess_aurc(sure, correct, seed))
    excess = curves.excess_aurc(sure, correct)
    yield row("e_aurc", x=risks.mean(), value=excess, low=low, high=high, examples=size, **about)


def _mean(values: Any) -> dict[str, float]:
    return dict(
        zip(["value", "low", "high"], uncertainty.mean_interval(values), strict=True), examples=len(values)
    )
