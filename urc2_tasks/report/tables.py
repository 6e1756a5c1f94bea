"""The report's tables, as headings and rows of text."""

from math import floor
from typing import Any, NamedTuple

import pandas as pd

from urc2_tasks.ledger.results.certificates import Certificate
from urc2_tasks.methods.uncertainty import QUADRANTS
from urc2_tasks.report import certificates
from urc2_tasks.report.calibration_figures import KINDS
from urc2_tasks.report.checks import Checks
from urc2_tasks.report.facts import Facts, where
from urc2_tasks.report.words import DECIDERS, METRICS, Table, because, spaced, wrong
from urc2_tasks.task import JOINER

MOST = 15
"""Rows of a table that grows with the classes or the rounds."""
BASELINES = {
    "uncalibrated": ("ensemble", False),
    "temperature": ("ensemble", True),
    "histogram binning": ("ensemble_binned", True),
    "learned pool": ("ensemble_pooled", True),
}
UNMET = {"critical": "not met: rows set aside", "warning": "not met: warning", "info": "not met: info"}
QUADRANT_NAMES = ["both low", "high A only", "high E only", "both high"]
MEANS = {"mean_total": "H", "mean_aleatoric": "A", "mean_epistemic": "E", "mean_epistemic_share": "E / H"}


class Figures(NamedTuple):
    """A cell with an interval under its value."""

    value: str
    interval: str = ""


def _figures(row: Any, sign: str = "") -> Figures:
    ends = f"{row.low:{sign}z.3f} to {row.high:{sign}z.3f}" if pd.notna(row.low) else ""
    return Figures(f"{row.value:{sign}z.3f}", ends)


def _quality(facts: Facts, split: str, phase: str, subject: str, calibrated: bool) -> list[Figures]:
    rows = where(facts.metrics, split=split, phase=phase, subject=subject, calibrated=calibrated)
    found = {row.metric: _figures(row) for row in rows.itertuples()}
    return [found[metric] for metric in METRICS] if "nll" in found else []


def _phase(facts: Facts, phase: str, split: str = "") -> str:
    return phase if len(facts.phases) > 1 or split == "train" else "unchanged"


def ensemble(facts: Facts, split: str) -> Table:
    """The rows from before the run are the baselines with no curation."""
    rows = [
        [_phase(facts, phase, split), name, *figures]
        for phase in (["before", "after"] if split == "train" else facts.phases)
        for name, form in BASELINES.items()
        if (figures := _quality(facts, split, phase, *form))
    ]
    change = {row.item: _figures(row, "+") for row in facts.analysis("change", split=split).itertuples()}
    if change and facts.retrained:
        rows.append(["change", "as released", *(change[metric] for metric in METRICS)])
    return Table([split, "calibrator", *METRICS.values()], rows, 2)


def teachers(facts: Facts, split: str) -> Table:
    rows = []
    for teacher in facts.run.settings.teachers:
        for phase in facts.phases:
            fitted = where(facts.metrics, phase=phase, subject=teacher.title, metric="temperature")["value"]
            for calibrated, form in [(False, "raw"), *((True, f"T = {value:.2f}") for value in fitted)]:
                if figures := _quality(facts, split, phase, teacher.title, calibrated):
                    rows.append([teacher.title, _phase(facts, phase), form, *figures])
    return Table([f"teacher, on {split}", "", "", *METRICS.values()], rows, 3)


def by_class(facts: Facts, split: str) -> Table:
    """The ensemble as released, and then each teacher's recall."""
    results, phases = facts.by_class, facts.phases
    columns = {
        f"{measure}{f' {phase}' * (len(phases) > 1)}": results.get(f"class_{measure}", split, phase)
        for measure in ("recall", "precision")
        for phase in phases
    }
    for teacher in facts.run.settings.teachers:
        columns[f"recall of {teacher.title}"] = results.get("class_recall", split, subject=teacher.title)
    cells = [{one.item: one for one in its.itertuples()} for its in columns.values()]
    classes: list[str] = list(facts.dataset.task.classes)
    shown = classes if len(classes) <= MOST else results.worst_first(split)["item"].head(MOST).tolist()
    rows = [[name, *(_share(its[name]) if name in its else "–" for its in cells)] for name in shown]
    return Table([f"class, on {split}", *columns], rows, left_out=len(classes) - len(shown))


def _share(row: Any) -> Figures:
    return Figures(
        f"{row.value:.0%} ({row.x:,.0f} of {row.examples:,.0f})", f"{row.low:.0%} to {row.high:.0%}"
    )


def versions(facts: Facts) -> Table:
    history = facts.views["teacher_history"].sort_values(["teacher", "phase"])
    rows = []
    row: Any
    for row in history[history["phase"] != "before"].drop_duplicates("teacher", keep="last").itertuples():
        is_new = row.phase == "refused" or row.teacher in facts.retrained
        fate = ("not promoted" if row.phase == "refused" else "promoted") if is_new else "unchanged"
        why = row.verdict if is_new and pd.notna(row.verdict) else ""
        rows.append([row.teacher, str(row.source_revision).rpartition("/")[2][:12], fate, why])
    return Table(["teacher", "base revision", "in this run", "why"], rows, 4)


def selective(facts: Facts) -> Table:
    rows = []
    for split in facts.splits:
        for kind, name in KINDS.items():
            cells = [facts.analysis("e_aurc", split=split, item=kind, phase=phase) for phase in facts.phases]
            if all(map(len, cells)):
                rows.append([split, name, *(_figures(cell.iloc[0]) for cell in cells)])
    return Table(["E-AURC", "confidence", *(_phase(facts, phase) for phase in facts.phases)], rows, 2)


def quadrants(facts: Facts) -> Table:
    kinds = {
        "percentile": "its own 70th percentiles",
        "percentile_before": "the percentiles from before",
        "absolute": "absolute",
    }
    rows = []
    for kind, name in kinds.items():
        for phase in facts.phases if kind != "percentile_before" else facts.phases[1:]:
            shares = facts.analysis("quadrant", item=kind, phase=phase).set_index("subject")["value"]
            if len(shares):
                cuts = facts.analysis("quadrant_cut", item=kind, phase=phase)["value"]
                figures = *map("{:.3f}".format, cuts), *map("{:.1%}".format, shares[list(QUADRANTS)])
                rows.append([name, _phase(facts, phase), *figures])
    return Table(["cuts, on train", "", "A above", "E above", *QUADRANT_NAMES], rows, 2)


def means(facts: Facts) -> Table:
    rows = []
    for split in ("train", *facts.splits):
        for phase in facts.phases:
            values = where(facts.metrics, split=split, phase=phase, subject="ensemble").set_index("metric")[
                "value"
            ]
            if len(values):
                rows.append([split, _phase(facts, phase), *(f"{values[name]:.3f}" for name in MEANS)])
    return Table(["means", "", *MEANS.values()], rows, 2)


def mi_change(facts: Facts) -> Table:
    names = {"edited": "edited examples", "others": "other training examples"}
    rows = [
        [names[str(row.subject)], f"{row.examples:,.0f}", _figures(row, "+"), f"{row.x:+z.3f}"]
        for row in facts.analysis("mi_change").itertuples()
    ]
    return Table(["ΔMI", "examples", "mean", "median"], rows)


def outcomes(facts: Facts) -> Table:
    sizes = facts.decisions.groupby(["lane", "decided_by", "outcome"])["examples"].sum().reset_index()
    rows = [
        [lane, DECIDERS[who], spaced(outcome), f"{size:,}"]
        for lane, who, outcome, size in sizes.itertuples(index=False)
    ]
    return Table(["lane", "decided by", "outcome", "examples"], rows, 3)


def reasons(facts: Facts) -> Table:
    found = facts.reasons.sort_values(["examples", "reason"], ascending=[False, True])
    rows = [
        [because(reason).capitalize().replace("llm", "LLM"), f"{size:,}"]
        for reason, size, _ in found.itertuples(index=False)
    ]
    return Table(["what the run made of an example", "examples"], rows)


def class_sizes(facts: Facts) -> Table:
    """The classes that changed most. The LLM's columns show whether it would have emptied one."""
    sizes = facts.analysis("class_size").pivot(index="item", columns="phase", values="examples")
    if sizes.empty:
        return Table([], [])
    sizes = sizes.loc[list(facts.dataset.task.classes), ["before", "after"]]
    sizes["change"] = sizes["after"] - sizes["before"]
    for column, name in [("given", "among those put to the LLM"), ("answer", "as the LLM answered")]:
        if len(facts.llm_answers):
            answers = facts.llm_answers
            if facts.dataset.task.is_multi_label:
                answers = answers.assign(**{column: answers[column].str.split(JOINER)}).explode(column)
            sizes[name] = answers.groupby(column)["examples"].sum()
    shown = sizes if len(sizes) <= MOST else sizes.loc[sizes["change"].abs().nlargest(MOST).index]
    rows = [
        [name, *(f"{size:{'+' * (column == 'change' and size != 0)},.0f}" for column, size in row.items())]
        for name, row in shown.fillna(0).iterrows()
    ]
    return Table(["class", *sizes.columns], rows, left_out=len(sizes) - len(shown))


def estimates(facts: Facts) -> Table:
    rows = []
    for name, its in facts.views["error_estimates"].groupby("round"):
        of: dict[Any, Any] = {row.measure: row for row in its.itertuples()}
        if was := of.get("wrong_before"):
            rows.append([name, f"{was.examples:,}", wrong(was), wrong(of["wrong_after"])])
    return Table(["round", "examples", "wrong as delivered", "wrong after this run"], rows)


def sources(facts: Facts) -> Table:
    """The worst of each column first."""
    sums = facts.views["source_history"].groupby(["attribute", "source"])[["examples", "low"]].sum()
    rates = sums.div(sums["examples"], axis=0).assign(examples=sums["examples"]).reset_index()
    shown = (
        rates.sort_values(["attribute", "low"], ascending=[True, False])
        .groupby("attribute")
        .head(MOST // 2)
        .head(3 * MOST)
    )
    rows = [
        [
            one["attribute"],
            one["source"] or "(empty)",
            f"{one['examples']:,}",
            f"at least {floor(1000 * one['low']) / 1000:.1%}",
        ]
        for one in shown.to_dict("records")
    ]
    return Table(["column", "value", "examples", "wrong as delivered"], rows, 2, len(rates) - len(shown))


def bounds(certificate: Certificate) -> Table:
    return Table(certificates.HEADER, certificates.table(certificate), 2)


def checked_reviewers(checks: Checks) -> Table:
    """The worst first."""
    found = checks.by_reviewer.assign(share=lambda rows: rows["right"] / rows["checks"]).sort_values("share")
    rows = [[one.Index, f"{one.checks:,}", f"{one.share:.0%}"] for one in found.head(MOST).itertuples()]
    return Table(["reviewer", "trusted examples", "right"], rows, 1, len(found) - len(rows))


def set_versions(facts: Facts) -> list[str]:
    measured = facts.metrics.dropna(subset="set_version").drop_duplicates(["split", "set_version"])
    measured = measured.sort_values(["split", "set_version"])
    return [f"{one.split} version {one.set_version:.0f} ({one.set_origin})" for one in measured.itertuples()]


def validation(facts: Facts) -> Table:
    def checks(found: dict[str, Any]) -> str:
        failed = [
            f"; {spaced(one['expectation'])} ({one['column']}): {one['unexpected_count']:,} rows failed"
            for one in found.get("expectations", ())
            if one["unexpected_count"]
        ]
        return f"{len(found.get('expectations', ())) - len(failed)} passed{''.join(failed)}"

    rows = [["this run's release", "", checks(facts.validation), f"{facts.validation['rows']:,}", "0"]]
    for one in facts.deliveries[:MOST]:
        rows.append([one.file_name, one.round, checks(one.validation), f"{one.added:,}", f"{one.refused:,}"])
    left_out = max(0, len(facts.deliveries) - MOST)
    return Table(["file", "round", "checks", "rows taken", "refused"], rows, 3, left_out)


def suite(facts: Facts) -> Table:
    checked = [("this run's release", facts.validation)]
    checked += [(one.file_name, one.validation) for one in facts.deliveries[:MOST]]
    rows = [
        [
            name,
            one["title"],
            "met" if one["success"] else UNMET[one["severity"]],
            f"{one['unexpected_count']:,}",
        ]
        for name, found in checked
        for one in found.get("suite", ())
    ]
    return Table(["checked", "the dataset's own expectation", "result", "unexpected rows"], rows, 3)
