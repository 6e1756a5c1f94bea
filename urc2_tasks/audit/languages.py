"""Which language a text is in, and which are usual in a set."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

NO_LANGUAGE = "zxx"
SAMPLE, START, USUAL = 500, 300, 0.05


def language_of(text: str) -> tuple[str, float]:
    """Its ISO code, and the chance of that."""
    language, chance = _identifier().classify(text[:START])
    return language, float(chance)


def usual_languages(texts: "pd.Series[str]") -> list[str]:
    """The commonest first."""
    sample = texts.iloc[np.random.default_rng(0).permutation(len(texts))[:SAMPLE]]
    counts = Counter(language_of(text)[0] for text in sample)
    return [language for language, count in counts.most_common() if count >= USUAL * len(sample)]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
