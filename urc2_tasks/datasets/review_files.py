"""Carrying the review queue out as a file, and votes back in."""

import logging
from pathlib import Path

from urc2_tasks.artifacts import table_fingerprint
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.errors import some
from urc2_tasks.formats.io.cells import fold_name, quoted
from urc2_tasks.formats.label_studio.convert import IS_FIRST_ANSWER, NUMBERED
from urc2_tasks.formats.label_studio.write import OUR_ID, is_for_studio, write_tasks
from urc2_tasks.formats.read import NO_OPTIONS, ReadOptions
from urc2_tasks.formats.review_sheet import VoteFile, read_vote_file, write_review_sheet
from urc2_tasks.ledger import changes, datasets, erasures, examples
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.review import queue, votes

log = logging.getLogger(__name__)

SAY_WHO = "pass --voter NAME, or for several people a pattern such as --voter 'north {}'"


def check_numbered_voters(connection: Connection, dataset: Dataset, file: VoteFile) -> None:
    """An annotation that was never edited corrects nothing, so another answer is likely another person's."""
    firsts = {
        (row["voter"], line)
        for line, row in zip(file.table.lines, file.table.rows, strict=True)
        if row.get(IS_FIRST_ANSWER)
    }
    given = {name: votes.of_voter(connection, dataset, str(name)) for name in {name for name, _ in firsts}}
    cast = file.votes[["line", "key", "voter", "answer", "label"]].itertuples(index=False)
    problems = [
        (line, f"{name} gave another answer for the id {quoted(key)} before, and this is no edit of it")
        for line, key, name, answer, label in cast
        if (name, line) in firsts and (earlier := given[name].get(key)) and (answer, label) not in earlier
    ]
    if problems:
        file.table.refuse(
            problems,
            f"No vote was recorded. If this export is from another Label Studio, {SAY_WHO}. "
            f"If these are the same people, pass --voter '{NUMBERED}'.",
        )
    if any(given.values()):
        file.table.notes.append(
            f"Users are matched to earlier imports by number. For another Label Studio's export, {SAY_WHO}."
        )


def export_queue(workspace: Workspace, name: str, path: Path, voter: str | None, limit: int | None) -> int:
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        rows = queue.waiting(connection, dataset, limit, voter)
    task = dataset.task
    blind = rows[["id", *task.text_columns]].rename(columns=task.field_names)
    if is_for_studio(path):
        write_tasks(path, blind, task)
    else:
        write_review_sheet(path, blind, task, voter)
    return len(rows)


def import_votes(
    workspace: Workspace,
    name: str,
    path: Path,
    voter: str | None,
    options: ReadOptions = NO_OPTIONS,
    *,
    revert: bool = False,
) -> tuple[votes.Recorded, int, list[str]]:
    """What was recorded, how many examples still wait, and how the file was read.

    One unknown id refuses the whole file. Without `revert`, an old sheet takes back no correction.
    """
    dataset = workspace.dataset(name)
    file = read_vote_file(path, dataset.task, voter, options)
    with workspace.ledger.write() as connection:
        if file.task.is_multi_label:
            queue.lock_queue(connection, dataset)
            dataset = datasets.with_sets(connection, datasets.get(connection, name), file.task.sets)
            file = file._replace(votes=file.votes_for(dataset.task), task=dataset.task)
        check_numbered_voters(connection, dataset, file)
        known = examples.by_key(connection, dataset, file.votes["key"].unique().tolist())
        unknown = file.votes.loc[~file.votes["key"].isin(known["key"]), ["line", "key"]].drop_duplicates()
        problems = [(line, f"{name} has no example {key!r}") for line, key in unknown.itertuples(index=False)]
        advice = f" Label Studio numbers tasks anew, so keep each example's id in its data, as {OUR_ID}."
        others = _other_texts(connection, dataset, file)
        # A sheet may have gone out before its example was changed. That must not hold up the other votes.
        revised = changes.with_new_text(connection, known["example_id"].tolist())
        stale = {key for _, key in others} & set(known.loc[known["example_id"].isin(revised), "key"])
        if stale:
            log.warning(
                "Left out the votes on texts that have been changed or erased: %s",
                some(sorted(stale), len(stale)),
            )
        problems += [
            (line, f"the example {key!r} of {name} has another text")
            for line, key in others
            if file.is_export and key not in stale
        ]
        file.table.refuse(problems, "No vote was recorded." + advice * file.may_be_renumbered)
        stale |= set(erasures.known(connection, dataset)["key"])
        cast = file.votes[~file.votes["key"].isin(stale)].merge(
            known[["key", "example_id", "revision_id"]], on="key"
        )
        queue.lock_queue(connection, dataset)
        old = votes.outdated(connection, dataset, cast) & (not revert)
        if old.any():
            log.warning(
                "This sheet was imported before, and these votes have been corrected since, so the "
                "corrections stay: %s. To go back to the sheet's, add --revert.",
                some(cast.loc[old, "key"], int(old.sum())),
            )
        sheet = table_fingerprint(file.votes[["key", "voter", "answer", "label"]])
        recorded = votes.record(connection, dataset, cast[~old], votes.IMPORT, sheet)
        return recorded, int((queue.entries(connection, dataset)["state"] == "open").sum()), file.table.notes


def _other_texts(connection: Connection, dataset: Dataset, file: VoteFile) -> list[tuple[int, str]]:
    """A task's number, or an id from another dataset, can be one of our ids by chance."""
    ours = examples.texts(connection, dataset, list({key for _, key, _ in file.seen}))
    return list(
        {
            (line, key)
            for line, key, texts in file.seen
            if key in ours and any(_bare(a) != _bare(b) for a, b in zip(texts, ours[key], strict=False))
        }
    )


def _bare(text: str) -> str:
    """Reading a CSV file takes the apostrophe off what looks like a guarded formula."""
    return fold_name(text).lstrip("'")
