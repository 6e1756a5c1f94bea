"""Every example of a dataset with its label, as a file."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, time
from pathlib import Path

import pandas as pd

from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.write import check_destination, replacing, with_user_columns, write_export
from urc2_tasks.ledger import datasets, examples, views
from urc2_tasks.ledger.datasets import Dataset, Event
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates, curations, issues, labellings
from urc2_tasks.report.by_class import ClassResults
from urc2_tasks.report.card import card_path, certificate_section, data_card, teachers_section

LABEL_COLUMNS = ["original_label", "label", "weight", "lane", "reason", "decided_by", "decider", "outcome"]
AsOf = int | str | None
"""A run, `event:N`, or a time in ISO 8601. None is now."""
COLUMNS = ["id", "label", "confidence", "weight", "source", "fits_no_class", "consistent"]


def label_table(connection: Connection, dataset: Dataset, event_id: int | None = None) -> pd.DataFrame:
    columns = ["id", "round", "split", *dataset.task.text_columns, *LABEL_COLUMNS, "held_out", "extra"]
    audit_id = issues.last_audit(connection, dataset, event_id)
    rows = examples.states(connection, dataset, columns + ["content_id"] * bool(audit_id), event_id)
    if audit_id:
        dataset = datasets.get(connection, dataset.name) if dataset.task.is_multi_label else dataset
        then = dataset.at_event(event_id) if event_id else dataset
        rows = _with_issues(rows, issues.of_audit(connection, then, audit_id), then.task.labels)
    rows = rows.astype(dict.fromkeys(["original_label", "label", "decider", "outcome"], "string"))
    return with_user_columns(rows.rename(columns=dataset.task.field_names))


def _with_issues(rows: pd.DataFrame, found: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """Those that still apply, as in the view `standing_issues`."""
    names, contents = dict(enumerate(labels)), rows.pop("content_id")
    open_ = rows["label"].set_axis(contents)[~rows["decided_by"].isin(issues.SETTLED).to_numpy()]
    stands = (found["label"].map(names) == found["content_id"].map(open_)) & (found["suggested"] >= 0)
    found = found[(found["issue"] != "label") | (stands & (found["suggested"] != found["label"]))]
    doubted = found[found["issue"] == "label"].set_index("content_id")
    kinds = (found["issue"] + "|").groupby(found["content_id"]).sum().astype("string").str.rstrip("|")
    return rows.assign(
        doubt=contents.map(doubted["score"]).astype(float),
        suggested_label=contents.map(doubted["suggested"].map(names)).astype("string"),
        issues=contents.map(kinds).astype("string"),
    )


def labels(workspace: Workspace, name: str, as_of: AsOf = None) -> pd.DataFrame:
    """The current labels, or those that were current then. A run stands for the moment when it published."""
    return _read(workspace, workspace.dataset(name), as_of)[0]


def export(workspace: Workspace, name: str, path: Path, as_of: AsOf = None) -> int:
    """Also writes the data card beside it."""
    check_destination(path)
    dataset = workspace.dataset(name)
    rows, event = _read(workspace, dataset, as_of)
    write_export(path, rows, dataset.task)
    card = data_card(
        name,
        dataset.at_event(event.id).task,
        rows,
        path,
        f"{event.created_at:%Y-%m-%d %H:%M:%S} UTC",
        event.id,
    )
    with workspace.ledger.read() as connection:
        card += certificate_section(certificates.at_event(connection, dataset, event.id))
    with replacing(card_path(path)) as draft:
        draft.write_text(card + _teachers(workspace, name, event), "utf-8")
    return len(rows)


def _teachers(workspace: Workspace, name: str, event: Event) -> str:
    """Those of the last curation that had published by then."""
    with workspace.ledger.read() as connection:
        runs = views.view(connection, "run_summary", dataset=name, kind="curate", state="published")
        if (by_then := runs.loc[runs["event_id"] <= event.id, "run_id"]).empty:
            return ""
        return teachers_section(run_id := int(by_then.max()), ClassResults.read(connection, run_id))


def _read(workspace: Workspace, dataset: Dataset, as_of: AsOf) -> tuple[pd.DataFrame, Event]:
    with workspace.ledger.read() as connection:
        event = _event(connection, dataset, as_of)
        return label_table(connection, dataset, event.id), event


def _event(connection: Connection, dataset: Dataset, as_of: AsOf) -> Event:
    typed = str(as_of).strip()
    if as_of is None:
        found = datasets.find_event(connection, dataset)
    elif named := re.fullmatch(r"(event: *)?([0-9]{1,15})", typed, re.IGNORECASE):
        number = int(named[2])
        event_id = number if named[1] else curations.published_at(connection, dataset, number)
        found = datasets.find_event(connection, dataset, event_id=event_id)
    else:
        found = datasets.find_event(connection, dataset, until=_moment(typed))
    if found is None:
        raise InputError(f"{dataset.name} has no state at {typed}. The view `dataset_events` lists them.")
    return found


def _moment(typed: str) -> datetime:
    try:
        moment = datetime.fromisoformat(typed)
        if len(typed) == len("2026-01-31"):
            moment = datetime.combine(moment, time.max)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"--as-of takes a run such as 3, an event such as event:12, or a time such as 2026-01-31T18:00, "
            f"not {typed!r}."
        ) from None


def export_labelling(workspace: Workspace, name: str, run_id: int, path: Path) -> int:
    check_destination(path)
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        labellings.get(connection, dataset, run_id)
        event_id = curations.published_at(connection, dataset, run_id)
        texts = examples.states(connection, dataset, ["id", "round", *dataset.task.text_columns], event_id)
        given = views.view(connection, "assigned_labels", run_id=run_id)[COLUMNS]
    rows = texts.merge(given.astype({"fits_no_class": bool, "consistent": "boolean"}), on="id")
    write_export(path, rows.rename(columns=dataset.task.field_names))
    card_path(path).unlink(missing_ok=True)  # It would describe the file that this one replaced.
    return len(rows)
