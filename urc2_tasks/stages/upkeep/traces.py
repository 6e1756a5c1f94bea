"""Finding erased examples' words in stored files, and writing those files again without them."""

import html
import json
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa

from urc2_tasks.artifacts import Store
from urc2_tasks.errors import InputError
from urc2_tasks.formats.cells import as_json
from urc2_tasks.formats.columns import known_names
from urc2_tasks.formats.limits import MAX_SHEET_BYTES
from urc2_tasks.formats.reader import read_table
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.stages.inbox import Inbox
from urc2_tasks.stages.twins import text_hash
from urc2_tasks.task import Task, fold

ERASED = "[erased]"
BLANK_REPORT = "This report quoted an erased example. `urc2 report` draws it again."
WORD = re.compile(r"\w+")
SHORTEST_WORD, SHORTEST_TEXT = 4, 20
FREE_TEXT = ("answers", "source")
"""Columns of artifacts that can hold an example's words under another's name."""


@dataclass(frozen=True)
class Traces:
    keys: set[str]
    pairs: set[tuple[str, str]]
    texts: set[str]
    """Those that no other example has."""
    words: set[str]
    """Likewise. They give a partial quotation away."""
    shared: int

    @classmethod
    def of(cls, contents: pd.DataFrame, others: Iterable[Sequence[str]], task: Task) -> Self:
        texts = {*contents["text_a"], *contents["text_b"]} - {""}
        words = _words([[*texts], *(json.loads(extra) for extra in contents["extra"])]) - _words(
            [ERASED, *task.classes]
        )
        words, alone, shared = {word for word in words if len(word) >= SHORTEST_WORD}, set(texts), 0
        for first, second, extra in others if texts else ():
            words -= _words([first, second, json.loads(extra)])
            alone -= {first, second}
            shared += first in texts or second in texts
        pairs = set(zip(contents["text_a"], contents["text_b"], strict=True))
        return cls(set(contents["key"]), pairs, alone, words, shared)

    def are_in(self, value: object) -> bool:
        """In any text within the value."""
        return any(
            text in self.texts
            or not self.words.isdisjoint(WORD.findall(text.casefold()))
            or any(len(one) >= SHORTEST_TEXT and fold(one) in fold(text) for one in self.texts)
            for text in _strings(value)
        )

    def without(self, value: Any) -> Any:
        """Someone else's text, row or list, with only those words struck out."""
        if isinstance(value, dict):
            return {name: self.without(part) for name, part in value.items()}
        if not isinstance(value, Iterable):
            return ERASED if self.are_in(value) else value
        if not isinstance(value, str):
            return [self.without(part) for part in value]
        for text in self.texts:
            if len(text) >= SHORTEST_TEXT or text == value:
                value = re.sub(r"\s+".join(map(re.escape, text.split())), ERASED, value, flags=re.IGNORECASE)
        return WORD.sub(lambda word: ERASED if word[0].casefold() in self.words else word[0], value)


def blank_reports(store: Store, dataset: Dataset) -> list[int]:
    """The runs whose reports wait to be drawn again."""
    sizes = store.sizes(f"{dataset.name}/reports")
    blank = (name for name, size in sizes.items() if size == len(BLANK_REPORT))
    return [int(run_id) for name in blank for run_id in re.findall(r"/run-(\d+)-[^/]*$", name)]


def scrub_store(store: Store, dataset: Dataset, traces: Traces, reports: Sequence[str]) -> int:
    """How many files changed. Caches lose the entry, releases the row, and other tables the words.

    `reports` are known to quote an example, however little of it.
    """
    done = 0
    for name in store.sizes(dataset.name) if traces.keys else ():
        area, path = name.split("/")[1], PurePosixPath(name)
        if not store.exists(name):
            continue
        if area == "reports":
            body = re.sub(
                r"<style.*?</style>|<[^>]*>", " ", store.read(name).decode(errors="replace"), flags=re.DOTALL
            )
            if name not in reports and not traces.are_in(html.unescape(body)):
                continue
            store.write(name, BLANK_REPORT)
        elif area == "runs" and "/space/" in name:
            store.remove(name.partition("/space/")[0] + "/space")
        elif area == "llm" and path.suffix != ".parquet":
            if not traces.are_in(_facts(store.read(name))):
                continue
            store.remove(str(path.parent))
        elif path.suffix != ".parquet" or not _scrub_table(store, name, area, dataset.task, traces):
            continue
        done += 1
    return done


def scrub_archive(place: Inbox, folder: str, traces: Traces, encoding: str = "utf-8") -> Iterator[str]:
    """A user's file comes back as JSONL without those rows, as its own format may not be writable."""
    for name in place.files(folder) if traces.keys else ():
        with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
            copy = Path(scratch, PurePosixPath(name).name)
            place.fs.get_file(place.path(name), str(copy))
            raw = _unzipped(copy)
            try:
                ours = name.endswith((".erased.jsonl", ".refused.csv"))
                table = (
                    None
                    if name.endswith((".reason.txt", ".erased.txt"))
                    else read_table(copy, known_names({}), encoding="utf-8" if ours else encoding)
                )
            except InputError:
                table = None
        if table:
            rows: list[Any] = [*table.rows, *table.broken_text.values()]
            kept = [row for row in rows if not _is_one_of(row, traces)]
            quoting = traces.are_in(kept)
            elsewhere = copy.suffix.lower() == ".xlsx" and traces.are_in(raw.decode(errors="ignore"))
            lines = (as_json(traces.without(row) if quoting else row) + "\n" for row in kept)
            content = "".join(lines) if len(kept) < len(rows) or quoting or elsewhere else None
        else:
            texts = (raw.decode(code, "ignore") for code in (encoding, "utf-8", "utf-16"))
            content = next((traces.without(text) for text in texts if traces.are_in(text)), None)
        if content is not None:
            ending = ".erased.jsonl" if table else ".erased.txt"
            place.write(
                other := name.removesuffix(ending) + ending, content.encode(errors="backslashreplace")
            )
            if other != name:
                place.fs.rm_file(place.path(name))
            yield f"{place.url(name)} is now {PurePosixPath(other).name}, without it."


def _unzipped(file: Path) -> bytes:
    """A workbook can hold an example outside its table."""
    with suppress(BadZipFile, zlib.error), ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) <= MAX_SHEET_BYTES:
            return b"\n".join(map(archive.read, archive.namelist()))
    return file.read_bytes()


def _is_one_of(row: object, traces: Traces) -> bool:
    """It has an erased text, or an erased id beside some of the words. Other rows only lose the words."""
    cells = {"", *_strings(row)}
    folded = set(map(fold, cells))
    return any(fold(first) in folded and fold(second) in folded for first, second in traces.pairs) or (
        not traces.keys.isdisjoint(cells) and traces.are_in(row)
    )


def _scrub_table(store: Store, name: str, area: str, task: Task, traces: Traces) -> bool:
    try:
        with store.fs.open(store.path(name), "rb") as file:
            rows = pd.read_parquet(file)
    except pa.ArrowException:  # Cut short, so no reader takes it, and nobody can say what it holds.
        store.unlink(name)
        return True
    if area == "vectors":
        return _scrub_vectors(store, name, rows, traces)
    if area == "releases":
        kept = rows[~rows["id"].isin(traces.keys)]
        if changed := len(kept) < len(rows):
            store.rewrite(name, {PurePosixPath(name).stem: kept}, counted_in="rows")
        return changed
    changed = False
    if "text_a" in rows:
        # Other artifacts know these rows by their places, so they stay.
        theirs = pd.Series(
            [pair in traces.pairs for pair in zip(rows["text_a"], rows["text_b"], strict=True)], dtype=bool
        )
        rows.loc[theirs, ["text_a", "text_b"]], changed = "", bool(theirs.any())
        if area.startswith("training"):
            rows.loc[theirs, "weight"] = 0.0
    for column in rows.columns.intersection(list(FREE_TEXT)):
        if traces.are_in(rows[column]):
            rows[column], changed = rows[column].map(traces.without), True
    if changed:
        store.rewrite(name, {PurePosixPath(name).stem: rows})
    return changed


def _scrub_vectors(store: Store, name: str, keys: pd.DataFrame, traces: Traces) -> bool:
    """A text can be recovered from its embedding, so that goes too."""
    theirs = [text_hash(*texts) for texts in (*zip(traces.texts), *traces.pairs)]
    if "key" not in keys or (kept := ~keys["key"].isin(theirs)).all():
        return False
    with store.fs.open(store.path(name.replace("rows.parquet", "vectors.parquet")), "rb") as file:
        vectors = pd.read_parquet(file)
    store.rewrite(
        name, {"vectors": vectors[kept] if len(vectors) == len(keys) else vectors, "rows": keys[kept]}
    )
    return True


def _facts(manifest: bytes) -> object:
    try:
        return json.loads(manifest)["facts"]
    except ValueError:
        return manifest.decode(errors="replace")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, Iterable):
        for part in value:
            yield from _strings(part)
    elif isinstance(value, int):
        yield str(value)


def _words(value: object) -> set[str]:
    return {word for text in _strings(value) for word in WORD.findall(text.casefold())}
