"""Texts that come twice, or nearly: within a split, or in train and in dev or test."""

import numpy as np
import pandas as pd

from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.detectors.junk import Junk
from urc2_tasks.audit.findings import Audit, Detector, found
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.neighbour_search import Neighbours, search
from urc2_tasks.report.issues import OTHER_LABEL


class Duplicates(Detector):
    """Every copy is listed. The first is related to the second, and the others to the first."""

    issue = "duplicate"
    yields_to = (Junk,)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus = audit.corpus
        rows = np.flatnonzero(np.bincount(corpus.twins)[corpus.twins] > 1)
        texts = corpus.twins[rows]
        related, later = corpus.firsts[texts], rows != corpus.firsts[texts]
        seconds = pd.Series(rows[later], texts[later]).groupby(level=0).min()
        related[~later] = seconds[texts[~later]]
        return _pairs(corpus, rows, related, 1.0)


class NearDuplicates(Detector):
    issue = "near_duplicate"
    yields_to = (Junk,)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus = audit.corpus
        return _nearest(corpus, corpus.copies.pairs, np.arange(len(corpus)), corpus.firsts)


class Leaks(Detector):
    """The examples in train whose text is in dev or test, or nearly."""

    issue = "leak"
    yields_to = (Junk,)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus, is_trusted = audit.corpus, audit.corpus.rows["trusted"].to_numpy()
        train, trusted = np.flatnonzero(~is_trusted), np.flatnonzero(is_trusted)
        shown_as = np.full(len(corpus.firsts), -1)
        shown_as[corpus.twins[trusted[::-1]]] = trusted[::-1]
        held, points = np.flatnonzero(shown_as >= 0), corpus.space.points
        near = search(points, points[held], 2)
        pairs = corpus.copies.among(
            np.arange(len(points)), Neighbours(np.append(held, -1)[near.rows], near.distances)
        )
        same = pd.DataFrame({"one": held, "other": held, "score": 1.0})
        return _nearest(corpus, pd.concat([same, pairs]), train, shown_as)


def _nearest(corpus: Corpus, pairs: pd.DataFrame, rows: Ints, shown_as: Ints) -> pd.DataFrame:
    """For those of these rows whose text is in a pair, the row that shows the other text of its best."""
    best = pairs.sort_values(["score", "other"], ascending=[False, True]).drop_duplicates("one")
    best = pd.DataFrame({"row": rows, "one": corpus.twins[rows]}).merge(best)
    return _pairs(corpus, best["row"].to_numpy(), shown_as[best["other"]], best["score"].to_numpy())


def _pairs(corpus: Corpus, rows: Ints, related: Ints, scores: Floats | float) -> pd.DataFrame:
    ours, theirs = (corpus.rows["label"].to_numpy()[one] for one in (rows, related))
    differ = (ours != theirs) & (ours >= 0) & (theirs >= 0)
    return found(rows, scores, np.where(differ, OTHER_LABEL, ""), related=related)
