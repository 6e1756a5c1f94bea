"""What every round and release must meet, and the record of how it did with that and with its own suite."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.config.validation import Expectation
from urc2_tasks.errors import InputError, Urc2Error, some
from urc2_tasks.formats.classes import list_classes
from urc2_tasks.formats.io.cells import NUL_IN_JSON, UNSTORABLE
from urc2_tasks.formats.io.table import MAX_NAME, MAX_TEXT
from urc2_tasks.formats.io.write import with_user_columns
from urc2_tasks.formats.suite import Result, run_suite
from urc2_tasks.task import SPLITS, Task

log = logging.getLogger(__name__)

SUM_TOLERANCE = 1e-4
RELEASE_COLUMNS = ["round", "label_index", "weight", "soft_label", "teacher_probabilities"]
"""Those that a round does not have."""

UNIQUE = "expect_column_values_to_be_unique"
_PRESENT = "expect_column_values_to_not_be_null"
_AMONG = "expect_column_values_to_be_in_set"
_BETWEEN = "expect_column_values_to_be_between"
_LENGTH = "expect_column_value_lengths_to_be_between"
_FREE_OF = "expect_column_values_to_not_match_regex"
_UNEXPECTED: dict[str, Callable[..., "pd.Series[bool]"]] = {
    UNIQUE: lambda cells: cells.notna() & cells.duplicated(keep=False),
    _PRESENT: lambda cells: cells.isna(),
    _AMONG: lambda cells, value_set: cells.notna() & ~cells.isin(value_set),
    _LENGTH: lambda cells, least=0, most=np.inf: (cells.str.len() < least) | (cells.str.len() > most),
    _FREE_OF: lambda cells, regex: cells.str.contains(regex, na=False),
}
"""A round is checked by pandas, which spares an ingest the seconds that Great Expectations takes to load."""


def required_fields(task: Task) -> tuple[str, ...]:
    """Of more than two texts, only the first and a preference's answers must be filled."""
    if len(task.fields) < 3:
        return task.fields
    return (task.fields[0], *(task.fields[-2:] if task.kind == "preference" else ()))


def check_round(rows: pd.DataFrame, task: Task, as_it_is: bool = False) -> Iterator[Result]:
    """Each `description` says what is wrong with a row that fails. `<value>` stands for its value."""

    def check(kind: str, column: str, cause: str, **arguments: object) -> Result:
        failing = rows.index[_UNEXPECTED[kind](rows[column], **arguments)]
        return Result(_expect(kind, column, cause), failing.empty, failing)

    needed = () if as_it_is else required_fields(task)
    for column, name in [*zip(task.text_columns, task.fields, strict=True), ("key", "id")]:
        most = MAX_NAME if column == "key" else MAX_TEXT
        yield check(_PRESENT, column, f"the {name} is a list or an object, not text")
        yield check(_LENGTH, column, f"the {name} is empty", least=int(column == "key" or name in needed))
        yield check(_LENGTH, column, f"the {name} is longer than {most:,} characters", most=most)
        yield check(_FREE_OF, column, f"the {name} {UNSTORABLE}", regex=r"\x00")
    unknown = f"the label <value> is not one of the classes ({list_classes(task)})"
    yield check(_PRESENT, "label", "the label is a list or an object, not one class")
    yield check(_FREE_OF, "label", f"the label {UNSTORABLE}", regex=r"\x00")
    yield check(_AMONG, "label", unknown, value_set=["", *task.labels])
    yield check(_AMONG, "split", "the split <value> is not train, dev or test", value_set=SPLITS)
    yield check(_FREE_OF, "extra", f"one of the other columns {UNSTORABLE}", regex=NUL_IN_JSON)
    if not as_it_is:
        yield check(UNIQUE, "key", "the id <value> is also on")


def _expect(kind: str, column: str, cause: str, **arguments: object) -> Expectation:
    return Expectation(type=kind, kwargs={"column": column, **arguments}, description=cause)


def shared_columns(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """What a suite sees of rounds and of releases alike. `extra` holds the user's own columns."""
    return with_user_columns(rows[["id", "split", *task.fields, "label", "extra"]])


def summarise(rows: pd.DataFrame, checks: Sequence[Result], own: Sequence[Result]) -> dict[str, Any]:
    """For the ledger, so it quotes no cell. `rows` may be a part of those that were checked."""

    def entry(result: Result) -> dict[str, Any]:
        one, count = result.expectation, int(rows.index.isin(result.rows).sum())
        return {"expectation": one.type, "column": one.kwargs.get("column"), "unexpected_count": count}

    suite = [
        entry(one) | {"title": one.title, "severity": one.expectation.severity, "success": one.success}
        for one in own
    ]
    return {
        "great_expectations": version("great-expectations"),
        "success": not any(one.blocks and rows.index.isin(one.rows).any() for one in (*checks, *own)),
        "rows": len(rows),
        "expectations": list(map(entry, checks)),
    } | ({"suite": suite} if suite else {})


def validate_release(
    rows: pd.DataFrame, task: Task, own: Sequence[Result] = (), parts: Iterable[pd.DataFrame] | None = None
) -> dict[str, Any]:
    """`own` are the results of the dataset's suites. A set of classes is still one name here.

    With `parts`, which hold all the rows between them, `rows` need no texts.
    """

    def ids(result: Result) -> str:
        return some(rows.loc[result.rows, "id"], len(result.rows))

    suite = _release_checks(task)
    found = [run_suite(_with_measures(part, task), suite) for part in ([rows] if parts is None else parts)]
    checks = list(map(_joined, zip(*found, strict=True)))
    if len(repeats := rows.index[_UNEXPECTED[UNIQUE](rows["id"])]):  # They may be in different parts.
        checks = [Result(one[0], False, repeats) if one.expectation.type == UNIQUE else one for one in checks]
    if faults := [f"{one.expectation.description}: {ids(one)}" for one in checks if one.blocks]:
        raise Urc2Error("\n".join(["The release failed validation and was not published.", *faults]))
    if faults := [one.title + f", for the ids {ids(one)}" * bool(len(one.rows)) for one in own if one.blocks]:
        raise InputError(
            "The release fails the dataset's suite, and was not published. No label has changed, and the "
            "votes are kept. Correct the examples with `urc2 ingest --replace`, or change the suite with "
            f"`urc2 configure`, and run again. It fails:\n{some(faults, len(faults), chr(10))}"
        )
    for one in (one for one in own if not one.success):
        log.warning("%s", one.warning("the release"))
    return summarise(rows, checks, own)


def _joined(results: Sequence[Result]) -> Result:
    rows = results[0].rows.append([one.rows for one in results[1:]])
    return results[0]._replace(success=all(one.success for one in results), rows=rows)


def _release_checks(task: Task) -> list[Expectation]:
    weight = {"min_value": 0, "strict_min": True, "max_value": 1}
    one = {"min_value": 1 - SUM_TOLERANCE, "max_value": 1 + SUM_TOLERANCE}
    return [
        *(_expect(_PRESENT, name, f"no {name}") for name in ("id", "split", "label", "weight", *task.fields)),
        *(
            _expect(_FREE_OF, name, f"blank {name}", regex=r"\A\s*$")
            for name in ("id", *required_fields(task))
        ),
        _expect(UNIQUE, "id", "repeated id"),
        _expect(_AMONG, "split", "unknown split", value_set=list(SPLITS)),
        _expect(_AMONG, "label", "unknown class", value_set=list(task.labels)),
        _expect(_BETWEEN, "weight", "weight not above 0 and at most 1", **weight),
        _expect(_PRESENT, "soft_label_sum", "soft label without a number for each class"),
        _expect(_BETWEEN, "soft_label_max", "soft label above 1", max_value=1 + SUM_TOLERANCE)
        if task.is_multi_label
        else _expect(_BETWEEN, "soft_label_sum", "soft label that does not sum to 1", **one),
        _expect(_BETWEEN, "soft_label_min", "negative soft label", min_value=0),
    ]


def _with_measures(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Expectations take one number a row, so soft labels are checked by their sum and their range."""
    soft = np.full((len(rows), len(task.classes)), np.nan)
    for position, values in enumerate(rows["soft_label"]):
        if np.shape(values) == (len(task.classes),):
            soft[position] = values
    return rows.assign(
        soft_label_sum=soft.sum(axis=1), soft_label_min=soft.min(axis=1), soft_label_max=soft.max(axis=1)
    )
