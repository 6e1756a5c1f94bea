"""Whether texts are in English, which is all that some encoders read."""

import re
from collections.abc import Iterable

COMMON = frozenset(
    [
        "the",
        "and",
        "of",
        "to",
        "is",
        "you",
        "my",
        "for",
        "with",
        "that",
        "it",
        "this",
        "what",
        "how",
        "can",
        "not",
        "are",
        "have",
        "be",
        "at",
        "from",
        "by",
        "as",
        "on",
        "why",
        "has",
        "but",
        "they",
        "we",
        "he",
        "she",
        "his",
        "her",
        "will",
        "would",
        "there",
        "do",
        "does",
    ]
)
"""Frequent in English, and together rare in any other language."""
LEAST_SHARE = 0.1
"""English prose and queries have about twice this share of them, so it also catches an even mix."""
WORD = re.compile(r"[a-z\u00c0-\u024f]+|[^\W\d_]{1,4}")
"""A word in Latin letters, or a few letters of another script, which may not put spaces between words."""


def is_english(texts: Iterable[str]) -> bool:
    words = [word for text in texts for word in WORD.findall(text.lower())]
    return sum(word in COMMON for word in words) >= LEAST_SHARE * len(words)
