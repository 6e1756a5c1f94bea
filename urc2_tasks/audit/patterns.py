"""What the doubtful labels have in common: pairs of classes, and slices of the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.findings import Audit
from urc2_tasks.report.issues import AuditReport
from urc2_tasks.report.words import Table, clipped

LIKELY, MOST = 0.5, 8
BY_CHANCE, WORSE = 0.01, 1.25
"""A slice is named if it is this many times as bad as the whole, and luck explains that over all slices."""


def report_of(audit: Audit, name: str, notes: list[str]) -> AuditReport:
    corpus, table = audit.corpus, audit.table()
    is_likely = (table["issue"] == "label") & (table["score"] >= LIKELY)
    pairs = table.loc[is_likely, ["label", "suggested_label"]].value_counts().head(MOST).reset_index()
    confusions = Table(
        ["label", "suggestion", "examples"], [[a, b, f"{n:,}"] for a, b, n in pairs.to_numpy()], 2
    )
    doubt = audit.doubts.doubt if audit.doubts else np.full(len(corpus), np.nan)
    if np.isnan(doubt).all():
        notes = [*notes, "No label was judged: that takes twenty labelled examples, of at least two classes."]
    slices = _worst_slices(corpus, pd.Series(doubt).dropna() >= LIKELY)
    return AuditReport(name, len(corpus), audit.task, table, confusions, slices, notes)


def _worst_slices(corpus: Corpus, is_doubtful: "pd.Series[bool]") -> Table:
    header, usual = ["column", "value", "examples", "doubtful"], is_doubtful.mean()
    if is_doubtful.empty:
        return Table(header, [], 2)
    names, slicings = zip(*_slicings(corpus), strict=True)
    parts = [is_doubtful.groupby(values).agg(["size", "sum"]) for values in slicings]
    found = pd.concat(parts, keys=names, names=["column", "value"]).reset_index()
    found["share"], chance = (
        found["sum"] / found["size"],
        stats.binom.sf(found["sum"] - 1, found["size"], usual),
    )
    found = found[(chance < BY_CHANCE / len(found)) & (found["share"] >= WORSE * usual)].nlargest(
        MOST, "share"
    )
    rows = [
        [column, clipped(value or "(empty)", 60), f"{size:,}", f"{share:.0%}"]
        for column, value, size, _, share in found.to_numpy()
    ]
    return Table(header, rows and [*rows, ["all", "", f"{len(is_doubtful):,}", f"{usual:.0%}"]], 2)


def _slicings(corpus: Corpus) -> Iterator[tuple[str, "pd.Series[str]"]]:
    lengths = corpus.whole_texts.str.len().to_numpy()[corpus.twins]
    short, long = np.quantile(lengths, [0.1, 0.9]).astype(int)
    names = np.array([f"under {short:,} characters", "usual", f"over {long:,} characters"], dtype=object)
    yield "length", pd.Series(names[(lengths >= short).astype(int) + (lengths > long)])
    yield "label", corpus.rows["label"].map(dict(enumerate(corpus.task.labels)))
    yield from corpus.columns.items()
