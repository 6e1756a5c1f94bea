"""What a team could do with the same votes and cleanlab, an LLM's answers or a little scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.quality import posteriors, rivals
from benchmarks.quality.crowd import Crowd
from benchmarks.quality.real_noise.sets import LabelledSet
from benchmarks.quality.rounds import Round, Scored, vote_cells
from urc2_tasks.artifacts import Store
from urc2_tasks.methods.arrays import Floats, Ints
from urc2_tasks.methods.language import is_english
from urc2_tasks.methods.routing import top
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.teachers.embedding_cache import EmbeddingCache

ENCODER, C = "sentence-transformers/all-MiniLM-L6-v2", 10.0
TRIAL, TRIAL_WAVES = "the trial", 4


@dataclass(frozen=True)
class Workflows:
    data: LabelledSet
    artifacts: Path

    def each(self, budget: int, seed: int) -> Iterator[tuple[str, "pd.Series[str]"]]:
        names = np.array(self.data.classes)
        return ((name, pd.Series(names[labels])) for name, labels in self._each(self._round(seed), budget))

    def _each(self, data: Round, budget: int) -> Iterator[tuple[str, Ints]]:
        model = self._model
        yield "cleanlab flags", rivals.flags(data, model).labels
        yield "cleanlab ranking", rivals.ranking(data, model, budget).labels
        yield "ActiveLab", next(rivals.activelab(data, model, [budget]))["uncalibrated"].labels
        for name, answers in self._llms.items():
            yield f"LLM for all: {name}", answers
            labels, crowd = data.given.copy(), Crowd(data)
            votes = crowd.answer(top(-model[np.arange(len(data)), labels], answers != labels, budget))
            labels[votes.example] = votes.answer
            yield f"a vote where the LLM differs: {name}", labels
        if not self.data.teachers:
            yield TRIAL, self._trial(data, budget)

    def _trial(self, data: Round, budget: int) -> Ints:
        """A model of trusted rows and votes alone, a matrix of label errors, and votes on small margins."""
        size, classes, crowd = len(data), len(self.data.classes), Crowd(data)
        known = np.append(np.full(size, -1), self._positions(self._dev["label"]))
        is_dense = is_english(self.data.texts(self.data.round)[0])
        features = self._vectors if is_dense else ngrams(self.data, pd.concat([self.data.round, self._dev]))
        for wave in range(TRIAL_WAVES + 1):
            prior, rows = np.full((size, classes), 1e-4), np.flatnonzero(known >= 0)
            if len(set(known[rows])) > 1:
                model = LogisticRegression(C=C, max_iter=300).fit(features[rows], known[rows])
                prior[:, model.classes_] += model.predict_proba(features[:size])
            confusion = 0.7 * np.eye(classes) + 0.3 / classes
            for _ in range(20):
                belief = prior * confusion[:, data.given].T
                belief /= belief.sum(axis=1, keepdims=True)
                counts = belief.T @ np.eye(classes)[data.given] + np.eye(classes) + 0.1
                confusion = counts / counts.sum(axis=1, keepdims=True)
            if wave < TRIAL_WAVES:
                margins = np.diff(np.sort(belief, axis=1)[:, -2:])[:, 0]
                votes = crowd.answer(top(-margins, known[:size] < 0, budget // TRIAL_WAVES))
                known[votes.example] = votes.answer
        return np.where(known[:size] >= 0, known[:size], belief.argmax(axis=1))

    def _round(self, seed: int) -> Round:
        rows, truth = self.data.round, self._positions(self.data.truth)
        votes = self.data.votes(seed)
        cells = vote_cells(votes, pd.Index(rows["id"]), self._positions(votes["label"]))
        examples = Scored(self._positions(rows["label"]), self._model[None], self._model * np.nan)
        return Round(examples, examples[:0], truth, np.zeros(len(rows), dtype=bool), *cells)

    @cached_property
    def _model(self) -> Floats:
        """Cross-validated logistic regression on the given labels, or the mean of the stored teachers."""
        rows = self.data.round
        if self.data.teachers:
            stored = [posteriors.read(file).loc[rows["id"], self.data.classes] for file in self.data.teachers]
            return np.asarray(np.mean(stored, axis=0))
        model, folds = LogisticRegression(C=C, max_iter=300), KFold(5, shuffle=True, random_state=0)
        given = self._positions(rows["label"])
        found = cross_val_predict(model, self._vectors[: len(rows)], given, cv=folds, method="predict_proba")
        return np.asarray(found, dtype=float)

    @cached_property
    def _llms(self) -> dict[str, Ints]:
        ids, classes = self.data.round["id"], len(self.data.classes)
        found = {
            name: self._positions(answers.set_index("id").loc[ids, "label"])
            for name, answers in self.data.llms.items()
        }
        if len(found) > 1:
            found["their majority"] = np.eye(classes)[list(found.values())].sum(axis=0).argmax(axis=1)
        return found

    @cached_property
    def _vectors(self) -> np.ndarray:
        """Of the round, and then of dev."""
        cache = EmbeddingCache(Store(str(self.artifacts)), self.data.name, resolve(ENCODER), "cpu")
        return np.hstack(
            [cache.of(texts) for texts in self.data.texts(pd.concat([self.data.round, self._dev]))]
        )

    @property
    def _dev(self) -> pd.DataFrame:
        return self.data.round[:0] if self.data.dev is None else self.data.dev

    def _positions(self, labels: "pd.Series[str]") -> Ints:
        return np.asarray(pd.Index(self.data.classes).get_indexer(pd.Index(labels)))


def ngrams(data: LabelledSet, rows: pd.DataFrame) -> sparse.csr_array:
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    return sparse.csr_array(vectorizer.fit_transform(map(" ".join, zip(*data.texts(rows), strict=True))))
