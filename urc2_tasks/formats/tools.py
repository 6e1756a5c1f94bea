"""The roles that columns have in other tools' exports, where the user names none."""

import re
from collections.abc import Callable, Mapping, Sequence

from urc2_tasks.errors import some
from urc2_tasks.formats.columns import flag, text_roles, texts_among
from urc2_tasks.formats.io.cells import as_json, fold_name, printed_value, quoted
from urc2_tasks.formats.io.nested import lift
from urc2_tasks.formats.io.table import Table
from urc2_tasks.presets import ANSWER_PAIRS, IDS, LABELS, PAIRS, SINGLES, VOTER_NAMES

Candidates = dict[str, Sequence[str]]
"""By role. All of those under `texts` are read, and one of any other role's."""
RESPONDENT = "respondent"


def _mechanical_turk(table: Table) -> Candidates:
    if not (table.find("HITId") and table.find("WorkerId")):
        return {}
    return _crowd(table, "Input.", "Answer.", "HITId")


def _toloka(table: Table) -> Candidates:
    found = _crowd(table, "INPUT:", "OUTPUT:", "ASSIGNMENT:task_id")
    return found if found["texts"] and found["label"] else {}


def _crowd(table: Table, given: str, answered: str, task: str) -> Candidates:
    inputs, answers = (
        [one for one in table.columns if one.lower().startswith(start.lower())] for start in (given, answered)
    )
    keys = [one for one in inputs if _last(one) in IDS]
    texts = [one for one in inputs if one not in keys]
    return {"id": [*keys, task], "texts": _usual_texts(texts), "label": answers}


def _ground_truth(table: Table) -> Candidates:
    """SageMaker gives numbers, and beside them the class's name or, for several, a map to their names."""
    jobs = [one for one in table.columns if one.endswith("-metadata")]
    if not jobs or "source" not in table.columns:
        return {}
    for row in table.rows:
        for job in jobs:
            about, numbers = row.get(job), row.get(job.removesuffix("-metadata"))
            if isinstance(about, dict) and isinstance(numbers, list):
                names = about["class-map"] if isinstance(about.get("class-map"), dict) else {}
                row[job] = {"class-name": [names.get(str(n), n) for n in numbers]} | about
    return {"texts": ["source"], "label": [f"{job}.class-name" for job in jobs]}


def _argilla(table: Table) -> Candidates:
    if flat := [one for one in table.columns if one.endswith(".responses")]:
        return {"label": flat}
    texts, questions = _keys(table, "fields"), _keys(table, "responses")
    return (
        {"texts": _usual_texts(texts), "label": questions} if texts and "responses" in table.columns else {}
    )


def _prodigy(table: Table) -> Candidates:
    return {"label": ["accept"]} if {"accept", "answer"} <= {*table.columns} else {}


def _doccano(table: Table) -> Candidates:
    """Before version 1.7 it called the text `data`."""
    is_old = set(table.columns) == {"id", "data", "label"} and None not in table.texts("data")
    return {"texts": ["data"]} if is_old else {}


def _by_name(table: Table, classes: Sequence[str]) -> Candidates:
    """Hugging Face's, spaCy's and Rasa's. If it names none of the known classes, it is something else."""
    if (column := table.find("labels", "cats", "intent")) is None:
        return {}
    cells = fold_name(as_json([row.get(column) for row in table.some_rows]))
    is_named = (re.search(rf"(?<!\w){re.escape(fold_name(name))}(?!\w)", cells) for name in classes)
    return {"label": [column]} if not classes or any(is_named) else {}


_TOOLS: Sequence[Callable[[Table], Candidates]] = (
    *(_mechanical_turk, _toloka, _ground_truth, _argilla, _prodigy, _doccano),
)


def _keys(table: Table, column: str) -> list[str]:
    """With those that have been lifted already."""
    cells = (row.get(column) for row in table.some_rows)
    inner = (f"{column}.{key}" for cell in cells if isinstance(cell, dict) for key in cell)
    return list(dict.fromkeys([*(one for one in table.columns if one.startswith(f"{column}.")), *inner]))


def _last(name: str) -> str:
    return fold_name(name.replace(":", ".").rpartition(".")[2])


def _usual_texts(names: Sequence[str]) -> Sequence[str]:
    """Of several inputs, some may be no texts. Unless their names tell, the user is asked."""
    by_end = {_last(name): name for name in names}
    for usual in (*PAIRS, *zip(SINGLES), *(("prompt", *pair) for pair in ANSWER_PAIRS)):
        if by_end.keys() >= set(usual):
            return [by_end[name] for name in usual]
    return names if len(names) == 1 else ()


def with_usual_roles(
    table: Table, chosen: Mapping[str, str], classes: Sequence[str], *, with_texts: bool = True
) -> dict[str, str]:
    """`chosen`, and what the tool that wrote the table leaves no doubt about. Nested fields are lifted."""
    found = next(filter(None, (tool(table) for tool in _TOOLS)), None) or _by_name(table, classes)
    roles = dict(chosen)
    has_texts = texts_among(chosen) or table.find(*SINGLES) or any(all(map(table.find, two)) for two in PAIRS)
    if with_texts and not has_texts:
        roles |= zip(text_roles(len(texts := found.get("texts", ()))), texts, strict=True)
    if "id" not in chosen and not table.find(*IDS) and (key := table.find(*found.get("id", ()))):
        roles["id"] = key
    labels = [one for one in found.get("label", ()) if one not in ",".join(chosen.values()).split(",")]
    if labels and not chosen.keys() & {"label", "votes", "counts", "voters"} and not table.find(*LABELS):
        named = [one for one in labels if _last(one.removesuffix(".responses")) in LABELS]
        if len(labels := named or labels) > 1:
            either = some(map(quoted, labels), len(labels))
            raise table.error(
                f"the labels could be in any of {either}. Choose, as with {flag('label', labels[0])}."
            )
        roles["label"] = labels[0]
    lift(table, roles.values())
    return roles


def spread_responses(table: Table, column: str | None) -> bool:
    """Where a cell lists several people's answers, as Argilla's does, each gets a row. Whether it did."""
    if column is None or not (spread := [_responses(row, column) for row in table.rows]) or not any(spread):
        return False
    rows, lines, table.rows, table.lines = table.rows, table.lines, [], []
    for line, row, responses in zip(lines, rows, spread, strict=True):
        for response in [{}] if responses is None else responses or [{column: None}]:
            table.add(line, row | response)
    table.set_columns([*table.columns, RESPONDENT])
    return True


def _responses(row: Mapping[str, object], column: str) -> list[dict[str, object]] | None:
    """Drafts and discarded answers are left out. None for any other kind of cell."""
    cell = _unprinted(row.get(column))
    if not isinstance(cell, list):
        return None
    if column.endswith(".responses"):
        users, states = (_unprinted(row.get(f"{column}.{part}")) for part in ("users", "status"))
        beside = {RESPONDENT: users, "status": states}
        known = {name: its for name, its in beside.items() if isinstance(its, list) and len(its) == len(cell)}
        cell = [{"value": one} | {name: its[n] for name, its in known.items()} for n, one in enumerate(cell)]
    if not cell and "responses" not in column:
        return None
    if not all(isinstance(one, dict) and not one.keys().isdisjoint(("value", "label")) for one in cell):
        return None
    if any("start" in one or "start_offset" in one or "score" in one for one in cell):
        return None  # Spans, or a model's predictions.
    return [
        {
            column: one.get("value", one.get("label")),
            RESPONDENT: next(
                (one[name] for name in (RESPONDENT, "user_id", "user", *VOTER_NAMES) if name in one), f"#{n}"
            ),
        }
        for n, one in enumerate(cell, 1)
        if one.get("status") not in ("draft", "discarded")
    ]


def _unprinted(cell: object) -> object:
    return printed_value(cell) if isinstance(cell, str) and cell.startswith("[") else cell
