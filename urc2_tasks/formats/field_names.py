"""The names of a task's texts, where it has more than two."""

import re
from collections.abc import Sequence
from unicodedata import category

from urc2_tasks.formats.io.cells import fold_name

_OURS = {
    *("id", "key", "line", "file", "round", "split", "label", "weight", "lane", "reason", "outcome", "extra"),
    *("original_label", "suggested_label", "soft_label", "label_index", "teacher_probabilities", "held_out"),
    *("decided_by", "decider", "doubt", "issue", "issues", "score", "related_id", "confidence", "source"),
    *("fits_no_class", "consistent", "cause", "tally", "has_id", "votes", "counts", "status", "texts", "e"),
    *("voter", "reviewer", "annotator", "worker", "comment", "comments", "allowed_labels", "urc2_id", "a"),
    *("annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history", "filter", "verified"),
}
"""Columns of exports, releases, predictions, findings, review sheets and Label Studio's files."""
_INTERNAL = re.compile(r"text_(a|b|pair|hash|[0-9]+)|[0-9]*|(p|soft_label)_.*|[0-9].*")
_LONGEST = 50


def field_name(heading: str) -> str:
    """In lower case, with _ between its words. One that could pass for a column of ours is marked."""
    kept = "".join(one if category(one)[0] in "LMN" else " " for one in fold_name(heading))
    name = "_".join(kept.split())[:_LONGEST].rstrip("_")
    if _INTERNAL.fullmatch(name):
        return f"field_{name}".rstrip("_")
    return f"{name}_text" if name in _OURS else name


def field_names(headings: Sequence[str]) -> tuple[str, ...]:
    names: list[str] = []
    for position, name in enumerate(map(field_name, headings), 1):
        while name in names:
            name = f"{name}_field_{position}"
        names.append(name)
    return tuple(names)
