"""Writing a dataset's artifacts again without its erased examples."""

import html
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from urc2_tasks.artifacts import Store
from urc2_tasks.core.text_hashes import with_hashes
from urc2_tasks.datasets.erased_texts import Traces
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.methods.arrays import Mask
from urc2_tasks.task import text_columns_among

BLANK_REPORT = "This report quoted an erased example. `urc2 report` draws it again."
FREE_TEXT = ("answers", "explanation", "source")
"""Columns of artifacts that can hold an example's words under another's name."""
DRAFT = re.compile(r"\.[0-9a-f]{32}")


@dataclass(frozen=True)
class Redaction:
    """Caches lose the entry, releases the row, and other tables the words."""

    store: Store
    dataset: Dataset
    traces: Traces
    reports: Collection[str] = ()
    """Those that are known to quote an example, however little of it."""
    beside_a_run: bool = False
    """Then what is still being written is left for when the run has ended."""

    def names(self) -> list[str]:
        return list(self.store.sizes(self.dataset.name))

    def texts_left(self) -> pd.DataFrame:
        """The erased examples that the tables still hold."""
        columns = self.dataset.task.stored_columns
        found = [pd.DataFrame(columns=columns)]
        for name in filter(lambda name: name.endswith(".parquet"), self.names()):
            with suppress(pa.ArrowException, FileNotFoundError):
                rows = self._table(name)
                if name.split("/")[1] == "releases":
                    ours = {field: column for column, field in self.dataset.task.field_names.items()}
                    rows = rows[list(ours)].rename(columns=ours).reindex(columns=columns, fill_value="")
                if "text_a" in rows:
                    found.append(rows.loc[self._erased(rows), columns])
        return pd.concat(found).drop_duplicates().assign(extra="{}")

    def scrub(self, name: str) -> bool:
        """Whether the file had to change."""
        area, path, store = name.split("/")[1], PurePosixPath(name), self.store
        if not store.exists(name) or (self.beside_a_run and self._is_unfinished(path)):
            return False
        if DRAFT.fullmatch(path.name):
            store.unlink(name)
            return False
        if area == "reports":
            if found := name in self.reports or self.traces.are_in(_shown(store.read(name))):
                store.write(name, BLANK_REPORT)
            return found
        if area == "runs" and "/space/" in name:
            store.remove(name.partition("/space/")[0] + "/space")
            return True
        if area == "llm" and path.suffix != ".parquet":
            if found := self.traces.are_in(_facts(store.read(name))):
                store.remove(str(path.parent))
            return found
        try:
            return path.suffix == ".parquet" and self._scrub_table(name, area)
        except pa.ArrowException:  # Cut short, so no reader takes it, and nobody can say what it holds.
            store.unlink(name)
            return True

    def blank_reports(self) -> Iterator[int]:
        """The runs whose reports wait to be drawn again."""
        for name, size in self.store.sizes(f"{self.dataset.name}/reports").items():
            if size == len(BLANK_REPORT):
                yield from map(int, re.findall(r"/run-(\d+)-[^/]*$", name))

    def _is_unfinished(self, path: PurePosixPath) -> bool:
        if not self.store.names_an_attempt(path.parent.name):
            return DRAFT.fullmatch(path.name) is not None
        manifest = self.store.find(str(path.parent.parent))
        return manifest is None or manifest.folder != str(path.parent)

    def _table(self, name: str) -> pd.DataFrame:
        with self.store.fs.open(self.store.path(name), "rb") as file:
            frame: pd.DataFrame = pq.ParquetFile(file).read().to_pandas()
        return frame

    def _erased(self, rows: pd.DataFrame) -> Mask:
        twins = rows["twin"] if "twin" in rows else with_hashes(rows)["twin"]
        return np.asarray(twins.isin(self.traces.twins) & (rows["text_a"] != ""))

    def _scrub_table(self, name: str, area: str) -> bool:
        if area == "vectors":
            return name.endswith("/vectors.parquet") and self._scrub_vectors(name)
        rows = self._table(name)
        if area == "releases":
            kept = rows[~rows["id"].isin(self.traces.ids)]
            if changed := len(kept) < len(rows):
                self.store.rewrite(name, kept, counted_in="rows")
            return changed
        changed = False
        if "text_a" in rows:
            # Other artifacts know these rows by their places, so they stay.
            theirs = self._erased(rows)
            rows.loc[theirs, text_columns_among(rows.columns)], changed = "", bool(theirs.any())
            if area.startswith("training"):
                rows.loc[theirs, "weight"] = 0.0
        for column in rows.columns.intersection([*FREE_TEXT, "guidelines"]):
            traces = self.traces if column in FREE_TEXT else self.traces.whole_texts
            if traces.are_in(rows[column]):
                rows[column], changed = rows[column].map(traces.without), True
        if changed:
            self.store.rewrite(name, rows)
        return changed

    def _scrub_vectors(self, name: str) -> bool:
        """A text can be recovered from its embedding. Both files keep their length, so that they match."""
        index = name.replace("/vectors.parquet", "/rows.parquet")
        if not self.store.exists(index):
            self.store.unlink(name)
            return True
        keys = self._table(index)
        if not (theirs := keys["key"].isin(self.traces.embedded)).any():
            return False
        vectors = self._table(name)
        blank = [
            np.zeros_like(one) if gone else one for one, gone in zip(vectors["vector"], theirs, strict=False)
        ]
        self.store.rewrite(name, pd.DataFrame({"vector": blank}))
        self.store.rewrite(index, keys.assign(key=keys["key"].mask(theirs, "")))
        return True


def _shown(page: bytes) -> str:
    text = re.sub(r"<style.*?</style>|<[^>]*>", " ", page.decode(errors="replace"), flags=re.DOTALL)
    return html.unescape(text)


def _facts(manifest: bytes) -> object:
    try:
        return json.loads(manifest)["facts"]
    except ValueError:
        return manifest.decode(errors="replace")
