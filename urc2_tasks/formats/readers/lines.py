"""Text files with an example on each line, and its label marked within the line."""

import re
from collections.abc import Iterable, Sequence

from urc2_tasks.formats.io.table import Table

_MARK = "__label__"
_FASTTEXT = re.compile(rf"(?P<label>(?:{_MARK}\S+(?:\s+(?:,\s+)?|$))+)(?P<text>.*)", re.DOTALL)
_AFTER_AT = re.compile(r"(?P<text>[^\t]*\s[^\t]*)@(?P<label>[^\W\d]\w*)", re.DOTALL)
_FORMS = {_FASTTEXT: f"{_MARK}CLASS TEXT", _AFTER_AT: "TEXT@CLASS"}


def marked_form(top: Sequence[str]) -> re.Pattern[str] | None:
    """fastText's, or that of Financial PhraseBank, if the first line and most others have it."""
    lines = [line.strip() for line in top if line.strip()]
    for form in _FORMS if lines else ():
        if form.fullmatch(lines[0]) and 2 * sum(bool(form.fullmatch(line)) for line in lines) > len(lines):
            return form
    return None


def read_marked(table: Table, lines: Iterable[str], form: re.Pattern[str]) -> Table:
    table.columns = ["text", "label"]
    for number, line in enumerate(lines, 1):
        if found := form.fullmatch(line.strip()):
            labels = [one.removeprefix(_MARK) for one in found["label"].split() if one != ","]
            table.add(number, {"text": found["text"], "label": labels[0] if len(labels) == 1 else labels})
        elif line.strip():
            table.add_broken(number, f"is not of the form {_FORMS[form]}, as the first line is", line)
    return table
