"""Messages advise with flags and commands. In the browser they name its fields and buttons."""

import re
import shlex
from contextlib import suppress

FIELDS = {
    "--encoding": "Encoding",
    "--labels": "Classes",
    "--missing": "Marks for no label",
    "--multi-label": "Between several classes",
    "--no-labels": "Word for no class",
    "--split": "Split",
}
CHOICES = {
    "--header": "First row: a header",
    "--no-header": "First row: an example",
    "--no-preference": "Task: plain classes",
    "--ordinal": "Task: a scale",
    "--preference": "Task: a preference",
    "--skip-bad": "Set bad rows aside",
}
ROLES = {
    "id": "Id",
    "text": "Text",
    "texts": "Text",
    "label": "Label",
    "split": "Split column",
    "voter": "Annotator",
    "votes": "Votes",
    "counts": "Vote counts",
    "status": "Review status",
}
"""Any other is a text field, and goes by its name."""
COMMANDS = {
    "accept": "Examples",
    "approve": "Approve",
    "cancel": "Cancel",
    "certify": "Certify",
    "classes": "Change classes",
    "configure": "Settings",
    "label": "Label from seeds",
    "run": "Start a run",
    "status": "Dataset",
}
PLACEHOLDER = re.compile(r"NAME|A,B,C|a,b,c|PROMPT,A,B|FIRST,SECOND")

_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+?(?=[.,;)]?(?:\s|$))"""
_PROSE = "(?:out|goes|has|must|needs|differs|names|gives|says)\\b"
_FLAG = re.compile(
    rf"(?:\b(?P<verb>[Pp]ass)(?P<ing>ing)? )?(?<![\w'-])(?:(?P<choice>{'|'.join(CHOICES)})\b"
    rf"|(?P<flag>--column|{'|'.join(FIELDS)})\b(?: (?!{_PROSE}|--)(?P<value>{_VALUE}))?)"
)
_COMMAND = re.compile(
    rf"`urc2 ({'|'.join(COMMANDS)})(?: [\w.-]+)?`|(?<=: )urc2 ({'|'.join(COMMANDS)}) [\w.-]*\w"
)
_INSTEAD = {
    "use `urc2 ingest --replace`, or the DAG urc2_correct": "use the DAG urc2_correct or the command line",
    "or several with texts=A,B,C": "and any further texts beside it",
}


def in_browser(message: str) -> str:
    for words, instead in _INSTEAD.items():
        message = message.replace(words, instead)
    return _COMMAND.sub(lambda found: f"“{COMMANDS[found[1] or found[2]]}”", _FLAG.sub(_field, message))


def _field(found: re.Match[str]) -> str:
    verb = {"Pass": "Choos", "pass": "choos"}.get(found["verb"], "")
    verb += (found["ing"] or "e") + " " if verb else ""
    if found["choice"]:
        return f"{verb}“{CHOICES[found['choice']]}”"
    value, after = (found["value"] or "").removesuffix(":"), ":" * (found["value"] or "").endswith(":")
    with suppress(ValueError):
        value = " ".join(shlex.split(value)) if value.startswith("'") else value
    if (name := FIELDS.get(found["flag"])) is None:
        role, equals, value = value.partition("=")
        name = ROLES.get(role, role.replace("_", " ").capitalize()) if role else "Columns"
        value = value or "none" * bool(equals)
    chosen = f": {value}" if value and not PLACEHOLDER.fullmatch(value) else ""
    return f"{verb}“{name}{chosen}”{after}"


def page_for(command: str) -> tuple[str, str] | None:
    """The title and the address of the page that does what a command does."""
    _, name, *rest = command.split()
    return {
        "accept": ("Examples", "explore?issue=label"),
        "certify": (COMMANDS["certify"], "act/certify"),
        "desk": ("Review", "overview"),
        "export": None if "--labelling" in rest else ("Releases", "overview#releases"),
        "ingest": ("Upload a round", "upload"),
        "run": (COMMANDS["run"], "act/start"),
        "undo": ("Undo", f"act/undo?run={''.join(rest[1:2])}"),
    }.get(name)
