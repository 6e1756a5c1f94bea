"""Texts that say nothing: empty, garbled, or put there by a program."""

import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from urc2_tasks.audit.corpus import Corpus
from urc2_tasks.audit.findings import Audit, Detector, of_texts
from urc2_tasks.audit.languages import NO_LANGUAGE, language_of
from urc2_tasks.methods.arrays import Mask

PLACEHOLDER = (
    r"\W*(?:n/?a|nan|null|none|nil|undefined|empty|blank|unknown|todo|tbd|test(?:ing)?(?: \d+)?|x{3,}|asdf\w*"
    r"|deleted|removed|no (?:comment|text|content|data)|object object|(?:name|ref|value|div/0|num)[?!])\W*"
)
BOILERPLATE = (
    r"lorem ipsum|enable (?:javascript|cookies) (?:to|in|and)"
    r"|^\W*(?:error\W*)?(?:40[34]|50[023])\W+(?:error|page|not found|forbidden|internal|bad gateway|service)"
    r"|^\W*(?:page not found|sent from my \w+|all rights reserved)\W*$"
    r"|^\W*(?:this (?:web)?site uses cookies|click here to unsubscribe|traceback \(most recent call)"
)
MARKUP = re.compile(r"<[^<>]*>|&#?\w+;|(https?://|www\.)\S+|\{\{[^{}]*\}\}")
REPEATED = re.compile(r"(\S{1,3}?)\1{4,}|(\S+)( \2){3,}")
_FOLLOWER = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
MISREAD = re.compile(f"[ÂÃ]{_FOLLOWER}|(?:[Ä-Ù]{_FOLLOWER}){{2}}|[â-éïð]{_FOLLOWER}{{2}}(?![ .,!?])|â€")
SHORT = 500
"""Boilerplate in a longer text is only a part of it."""
MOST_RARE, FEWEST_TEXTS, FEWEST_LETTERS = 0.5, 200, 8
PERHAPS = 0.5
OFTEN, MIXED = 5, 0.6
"""A text that comes this often, with no label on more than this share of its copies, tells nothing."""


class Junk(Detector):
    issue = "junk"

    def find(self, audit: Audit, free: Mask) -> pd.DataFrame:
        size = len(audit.corpus.firsts)
        scores, details = np.zeros(size), np.full(size, "", dtype=object)
        for detail, score, its in _faults(audit.corpus):
            surer = its & (scores < score)
            scores[surer], details[surer] = score, detail
        return of_texts(audit.corpus, scores, details)


def _faults(corpus: Corpus) -> Iterator[tuple[str, float, Mask]]:
    def each(texts: "pd.Series[str]", suspects: "pd.Series[bool]", test: Callable[[str], bool]) -> Mask:
        found = suspects.to_numpy(bool, copy=True)
        found[found] = [test(text) for text in texts[suspects].tolist()]
        return found

    for texts in corpus.distinct:
        texts, is_short = texts.str.strip(), texts.str.len() <= SHORT
        yield "empty", 1.0, (texts == "").to_numpy()
        yield "boilerplate", 0.9, (is_short & texts.str.contains(BOILERPLATE, case=False)).to_numpy()
        yield "a wrong encoding", 0.8, each(texts, texts.str.contains(r"[^\x00-\x7f]"), _is_misread)
    # One field of a pair may well be a number or a word, such as an answer.
    texts, words = corpus.whole_texts.str.strip(), corpus.words
    is_short = texts.str.len() <= SHORT
    yield "a placeholder", 0.95, (is_short & texts.str.fullmatch(PLACEHOLDER, case=False)).to_numpy()
    yield (
        "no words",
        0.9,
        each(texts, texts.str.contains(r"<|&|://|www\.|\{\{") | (words.counts == 0), _has_no_words),
    )
    yield (
        "one thing repeated",
        0.85,
        each(texts, is_short & (words.counts <= 1), lambda text: bool(REPEATED.fullmatch(text))),
    )
    if len(texts) >= FEWEST_TEXTS and np.quantile(words.rare_spellings, 0.9) < MOST_RARE / 2:
        is_latin = texts.str.count("[A-Za-z]").to_numpy() >= np.maximum(FEWEST_LETTERS, texts.str.len() / 2)
        suspects = pd.Series(is_latin & (words.rare_spellings > MOST_RARE))
        yield "garbled", 0.7, each(texts, suspects, lambda text: _is_no_language(text, corpus))
    labelled = pd.DataFrame({"text": corpus.twins, "label": corpus.rows["label"]}).query("label >= 0")
    counts = labelled[np.bincount(corpus.twins)[labelled["text"]] >= OFTEN].value_counts().groupby("text")
    is_mixed = (counts.sum() >= OFTEN) & (counts.max() <= MIXED * counts.sum())
    yield "boilerplate", 0.6, np.isin(np.arange(len(texts)), is_mixed.index[is_mixed])


def _is_no_language(text: str, corpus: Corpus) -> bool:
    language, chance = language_of(text)
    return language == NO_LANGUAGE or (chance < PERHAPS and language not in corpus.languages)


def _is_misread(text: str) -> bool:
    """Whether it has lost characters, or holds UTF-8 that was read as a Western code page."""
    return "\ufffd" in text or MISREAD.search(text) is not None


def _has_no_words(text: str) -> bool:
    """An emoji counts as one."""
    return not any(one.isalpha() or unicodedata.category(one) == "So" for one in MARKUP.sub("", text))
