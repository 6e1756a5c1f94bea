"""Texts in a language that hardly any other of them is in."""

import numpy as np
import pandas as pd

from urc2_tasks.audit.detectors.junk import Junk
from urc2_tasks.audit.findings import Audit, Detector, of_texts
from urc2_tasks.audit.languages import NO_LANGUAGE, language_of
from urc2_tasks.methods.arrays import Mask

SUSPECT, FEWEST_WORDS = 0.5, 3
"""The share of rare words from which a text's language is looked up."""
SURE, FEWEST_TEXTS = 0.7, 30


class OtherLanguage(Detector):
    issue = "junk"
    yields_to = (Junk,)

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        corpus, texts, words = audit.corpus, audit.corpus.whole_texts, audit.corpus.words
        scores, details = np.zeros(len(texts)), np.full(len(texts), "", dtype=object)
        is_suspect = (
            (words.rare_words >= SUSPECT) & (words.counts >= FEWEST_WORDS) & (len(texts) >= FEWEST_TEXTS)
        )
        for row, text in zip(np.flatnonzero(is_suspect), texts[is_suspect].tolist(), strict=True):
            language, chance = language_of(text)
            if chance >= SURE and language not in corpus.languages:
                detail = "garbled" if language == NO_LANGUAGE else f"another language ({language})"
                scores[row], details[row] = 0.75 * chance, detail
        return of_texts(corpus, scores, details)
