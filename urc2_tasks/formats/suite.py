"""Running Great Expectations on a table. A suite is data: no part of it is run as code or as SQL."""

import operator
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urc2_tasks.config.validation import Expectation
from urc2_tasks.errors import InputError, did_you_mean, some
from urc2_tasks.formats.io.cells import NUL_IN_JSON, UNSTORABLE, as_json, as_text, mark_unstorable, quoted
from urc2_tasks.formats.io.write import flat

_NEEDS_SQL = re.compile(r"query|like_pattern|other_table|unexpected_rows")
_REFUSED = {
    r'"\$PARAMETER"': "its $PARAMETER is not a name in suite_parameters",
    r'"\$\w*[rR]ef": "[^#]': "its schema refers to another file",
    NUL_IN_JSON: f"it {UNSTORABLE}",
}
_COMPUTES = re.compile(r"mean|median|stdev|sum_to|quantile|z_scores|outliers|creasing|greater_than_b")
_BOUNDS_VALUES = re.compile(r"values_to_be_between|column_m(in|ax)_")
_LISTS = ["value_set", "value_pairs_set", "bins", "values"]
_TYPES = {r"u?int|float|double": 0, "bool": True, "date|timestamp": datetime(2000, 1, 1, tzinfo=UTC)}
_OPERATORS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_TO_COME = "For one that is still to come, add expect_column_to_exist."


class Result(NamedTuple):
    expectation: Expectation
    success: bool
    rows: "pd.Index[int]"
    """The unexpected ones. Within `mostly` they are no failure, and a failure of the whole table has none."""
    detail: str = ""
    """It quotes no cell."""

    @property
    def blocks(self) -> bool:
        return not self.success and self.expectation.severity == "critical"

    @property
    def title(self) -> str:
        one = self.expectation
        shown = (f"{name}={value!r}" for name, value in one.kwargs.items() if "condition" not in name)
        call = f"{one.type}({', '.join(part if len(part) < 80 else part[:80] + '…' for part in shown)})"
        return ": ".join(filter(None, [one.description and quoted(one.description), call, self.detail]))

    def warning(self, subject: str) -> str:
        return f"{self.expectation.severity.title()}: {subject} fails {self.title}."


def check_suite(suite: Sequence[Expectation], columns: Collection[str] | None, setting: str) -> None:
    """Refuse one that cannot be run. Beside the `columns`, it may name those that it expects to exist."""
    declared = [one.kwargs.get("column") for one in suite if one.type == "expect_column_to_exist"]
    for number, one in enumerate(suite, 1):
        try:
            built = _build(one)
            for name in [*_columns_of(built), *_columns_in(getattr(built, "row_condition", None))]:
                if columns is not None and name not in (*columns, *declared):
                    seen = f"only {', '.join(columns)}.{did_you_mean(name, columns)}"
                    raise InputError(f"it sees no column {name!r}, {seen} {_TO_COME}")
        except InputError as error:
            raise InputError(f"{setting}, expectation {number} ({one.type}): {error}") from None


def _build(one: Expectation) -> Any:
    # Imported here because it takes seconds, which most commands need not spend.
    from great_expectations.expectations import registry

    if one.type not in (known := registry.list_registered_expectation_implementations()):
        raise InputError(f"it is none of the library's own.{did_you_mean(one.type, known)}")
    if _NEEDS_SQL.search(one.type):
        raise InputError("it would run SQL.")
    for pattern, cause in _REFUSED.items():
        if re.search(pattern, mark_unstorable(as_json(one.model_dump()))):
            raise InputError(f"{cause}.")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            kind: Any = registry.get_expectation_impl(one.type)
            built = kind(**one.kwargs | {"batch_id": None})
        for regex in [getattr(built, "regex", ""), *getattr(built, "regex_list", ())]:
            re.compile(regex)
    except Exception as error:  # The library raises many kinds.
        raise InputError(" ".join(str(error).split())) from error
    return built


def _columns_of(built: Any) -> list[str]:
    named = [getattr(built, key) for key in ("column", "column_A", "column_B") if hasattr(built, key)]
    return [] if "_table_" in built.expectation_type else named + getattr(built, "column_list", [])


def _columns_in(condition: Any) -> Iterator[str]:
    if hasattr(condition, "pass_through_filter"):
        raise InputError('its row_condition would run as code. Write it as Column("name") == value.')
    for part in getattr(condition, "conditions", ()):
        yield from _columns_in(part)
    yield from (getattr(condition, key).name for key in ("column", "other_column") if hasattr(condition, key))


def run_suite(rows: pd.DataFrame, suite: Sequence[Expectation], *, set_aside: bool = False) -> list[Result]:
    """With `set_aside`, what is expected of the whole table is judged without the rows that fail."""
    if not suite:
        return []
    import great_expectations as gx
    from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("urc2")
    batches = source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("rows")
    built = dict(enumerate(map(_build, suite)))
    results = {n: _run(batches, rows, suite[n], one) for n, one in built.items() if hasattr(one, "mostly")}
    for result in results.values() if set_aside else ():
        rows = rows.drop(result.rows, errors="ignore") if result.blocks else rows
    return [results.get(n) or _run(batches, rows, suite[n], one) for n, one in built.items()]


def _run(batches: Any, rows: pd.DataFrame, one: Expectation, built: Any) -> Result:
    columns, condition, misfits = _columns_of(built), getattr(built, "row_condition", None), rows.index[:0]
    if not (missing := [name for name in _columns_in(condition) if name not in rows]) and condition:
        rows, built = rows[_meets(rows, condition)], built.copy(update={"row_condition": None})
    if missing := missing or [name for name in columns if name not in rows and len(rows)]:
        return Result(one, False, misfits, f"there is no column {some(map(repr, missing), len(missing))}")
    if columns and not hasattr(built, "column_index"):
        rows, misfits = _typed(rows.reindex(columns=list(dict.fromkeys(columns))), built)
    wanted = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    found = batches.get_batch({"dataframe": rows}).validate(built, result_format=wanted).to_json_dict()
    observed, errors = found["result"].get("observed_value"), found["exception_info"]
    detail = f"found {observed:.6g}" if type(observed) in (int, float) else ""
    for error in (errors, *errors.values()):  # One for the expectation, or one for each of its metrics.
        if isinstance(error, dict) and error.get("raised_exception"):
            detail = f"it could not be run: {quoted(error['exception_message'])}"
    unexpected = misfits.union(found["result"].get("unexpected_index_list") or misfits)
    return Result(one, bool(found["success"]) and misfits.empty, unexpected, detail)


def _typed(given: pd.DataFrame, built: Any) -> tuple[pd.DataFrame, "pd.Index[int]"]:
    """As the expectation takes them, and the rows with a value that is of another kind."""
    rows = given.apply(_as_kind_of, example=_example(built, given))
    if not (rows.isna() & given.notna()).any(axis=None):
        return rows, rows.index[:0]
    texts = given.apply(_as_kind_of, example="")
    if hasattr(built, "value_set") or hasattr(built, "value_pairs_set"):  # A set may hold several kinds.
        rows = rows.astype(object).where(rows.notna(), texts)
    return rows, rows.index[(rows.isna() & texts.notna()).any(axis=1)]


def _example(built: Any, rows: pd.DataFrame) -> object:
    """A value of the kind that the expectation takes its columns to hold, or a list of such."""
    name, given = built.expectation_type, built.dict()
    if _COMPUTES.search(name):
        return 0 if any(_as_kind_of(rows[column], 0).notna().any() for column in rows) else ""
    if kinds := [given["type_"]] if "type_" in given else given.get("type_list"):
        return next((value for kind, value in _TYPES.items() if re.match(kind, kinds[0].lower())), "")
    given |= given.get("partition_object") or {}
    keys = ["min_value", "max_value"] if _BOUNDS_VALUES.search(name) else _LISTS
    return [given[key] for key in keys if given.get(key) is not None]


def _as_kind_of(cells: "pd.Series[Any]", example: object) -> "pd.Series[Any]":
    """CSV has no types, so in every format the suite decides them. What is empty or a misfit is null."""
    example = next((one for one in np.array(example, dtype=object).flat if not isinstance(one, str)), "")
    if cells.dtype == float and type(example) in (int, float):
        return cells
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(lambda cell: as_text(flat(cell)), na_action="ignore")
    cells = cells.astype("str").where(cells.notna() & (cells != ""))
    match example:
        case bool():
            return cells.str.lower().map({"true": True, "false": False})
        case int() | float():
            return pd.to_numeric(cells, errors="coerce")
        case date():
            times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
            return times.dt.date if type(example) is date else times
    return cells


def _meets(rows: pd.DataFrame, condition: Any) -> Any:
    """Great Expectations would make a program of the condition, for pandas to evaluate."""
    if condition.type in ("and", "or"):
        parts = (_meets(rows, part) for part in condition.conditions)
        return reduce(operator.and_ if condition.type == "and" else operator.or_, parts)
    cells = rows[condition.column.name]
    if condition.type == "nullity":
        return _as_kind_of(cells, "").isna() == condition.is_null
    if condition.type == "comparison":
        compare = getattr(_as_kind_of(cells, condition.parameter), _OPERATORS.get(condition.operator, "isin"))
        return compare(condition.parameter) ^ (condition.operator == "NOT_IN")
    example = 0 if _as_kind_of(cells, 0).notna().any() else ""
    cells, other = _as_kind_of(cells, example), _as_kind_of(rows[condition.other_column.name], example)
    return getattr(cells, _OPERATORS[condition.operator])(other) & cells.notna() & other.notna()
