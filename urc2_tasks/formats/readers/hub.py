"""A Hugging Face dataset as one table: a folder or a name on the hub, with its splits and class names."""

import hashlib
import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from urc2_tasks.errors import InputError, did_you_mean, some
from urc2_tasks.formats.io import table as limits
from urc2_tasks.formats.io.cells import as_text, fold_name, quoted
from urc2_tasks.formats.io.files import check_counts, checksum, open_bytes, suffix_of, too_large
from urc2_tasks.formats.io.table import Table
from urc2_tasks.formats.read import Reader, read_table
from urc2_tasks.formats.readers import hub_layout as layout
from urc2_tasks.formats.readers.hub_arrow import read_arrow
from urc2_tasks.formats.readers.hub_files import PREFIX, Files, open_files
from urc2_tasks.presets import IDS, LABELS
from urc2_tasks.task import SPLITS

LABEL, SPLIT, OWN_SPLIT = "label", "split", "source_split"


@dataclass(frozen=True)
class HuggingFace:
    """A folder, or hf://datasets/OWNER/NAME[@REVISION]."""

    place: str | Path
    subset: str | None = None
    """Needed where the dataset has several configurations."""
    splits: Sequence[str] = ()
    """Under the dataset's own names. By default all that mean train, dev or test."""


def is_dataset(place: object) -> bool:
    return isinstance(place, str | Path) and (str(place).startswith(PREFIX) or Path(place).is_dir())


class HubReader(Reader):
    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, HuggingFace) or is_dataset(source)

    def read(self) -> Table:
        source = self.source if isinstance(self.source, HuggingFace) else HuggingFace(self.source)
        with open_files(str(source.place)) as files:
            table, subset = Table(files.origin, "row", notes=[*files.notes]), _subset(files, source.subset)
            splits = self._chosen(
                table, subset, [source.splits] if isinstance(source.splits, str) else source.splits
            )
            spans = self._fill(table, files, splits, subset.class_names)
        self._give_label(table)
        self._give_splits(table, spans)
        if len(spans) > 1:
            self._part_ids(table, spans)
        return table

    def _chosen(self, table: Table, subset: layout.Subset, asked: Sequence[str]) -> dict[str, list[str]]:
        splits, listed = subset.splits, some(map(quoted, subset.splits), len(subset.splits))
        if layout.UNNAMED in splits and list(asked) in ([], ["train"]):
            return splits
        for name in set(asked) - set(splits):
            its = "It has no splits." if layout.UNNAMED in splits else f"Its splits are {listed}."
            raise table.error(f"has no split {name!r}.{did_you_mean(name, splits)} {its}")
        if not asked and len(splits) == 1:
            return splits
        if not asked and self.options.split:
            raise table.error(f"has the splits {listed}. Name the one for --split with --from-split NAME.")
        taken = {name: splits[name] for name in asked or filter(layout.role_of, splits)}
        if not taken or not (self.options.split or len(taken) == 1 or all(map(layout.role_of, taken))):
            raise table.error(
                f"cannot tell train, dev and test among {listed}. Take one at a time, as with "
                f"--from-split {shlex.quote(next(iter(taken or splits)))} --split train."
            )
        if not asked and (left := [name for name in splits if name not in taken]):
            table.notes.append(
                f"Left out {some(map(quoted, left), len(left))}, as that names no split. "
                f"To take it: --from-split {shlex.quote(left[0])} --split train"
            )
        return dict(
            sorted(taken.items(), key=lambda split: SPLITS.index(layout.role_of(split[0]) or "train"))
        )

    def _fill(
        self, table: Table, files: Files, splits: dict[str, list[str]], declared: layout.Names
    ) -> dict[str, slice]:
        """Rows count on from file to file, and the limits of one file hold for all of them together."""
        wanted = [name for its in splits.values() for name in its]
        for name in (name for name in wanted if name not in files.sizes):
            raise table.error(f"lacks the file {quoted(name)}. Copy or download it again.")
        if sum(map(files.sizes.__getitem__, wanted)) > limits.MAX_BYTES:
            raise too_large(table.origin)
        digest, spans, places = hashlib.sha256(), {}, []
        last = values = size = 0
        for split, its in splits.items():
            first = len(table.rows)
            for name in its:
                part = self._part(files, name, declared)
                values += len(part.rows) * len(part.columns)
                size += sum(len(cell) for row in part.rows for cell in row.values() if isinstance(cell, str))
                check_counts(Path(table.name), len(table.rows) + len(part.rows), values)
                if size > limits.MAX_BYTES:
                    raise too_large(table.origin)
                digest.update(f"{split}\0{part.sha256}".encode())
                places.append(f"{name} from {last + 1:,}")
                last = _append(table, part, name, last)
            spans[split] = slice(first, len(table.rows))
        if len(places) > 1:
            table.notes.append(f"Its rows are numbered through its files: {some(places, len(places), '; ')}.")
        table.sha256 = digest.hexdigest()
        return spans

    def _part(self, files: Files, name: str, declared: layout.Names) -> Table:
        path = files.fetch(name)
        metadata: dict[bytes, bytes] = {}
        try:
            with open_bytes(path) as stream:
                if stream.read(24).startswith(b"version https://git-lfs"):
                    raise InputError(f"{path}: only a pointer to the data. Fetch that with `git lfs pull`.")
            if path.suffix == ".arrow":
                part, metadata = read_arrow(path)
                part.sha256 = checksum(path)
            else:
                part = read_table(path, self.names, self.options, self.optional)
                metadata = pq.read_schema(path).metadata or {} if path.suffix == ".parquet" else {}
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"{files.origin}/{name}")) from None
        own: layout.Names = {}
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            own = layout.class_names(json.loads(metadata[b"huggingface"])["info"]["features"])
        for column, names in (own | declared).items():
            if column in part.columns:
                _name_classes(part, column, names, is_typed=suffix_of(path) in (".csv", ".tsv"))
        return part

    def _give_label(self, table: Table) -> None:
        """The only ClassLabel column is the label, whatever its name."""
        chosen = {fold_name(word) for pair in self.options.columns.items() for word in pair}
        if len(table.class_names) != 1 or table.find(*LABELS):
            return
        [(column, names)] = table.class_names.items()
        if chosen.isdisjoint([LABEL, fold_name(column)]):
            for row in table.rows:
                row[LABEL] = row.pop(column, None)
            table.set_columns([LABEL if one == column else one for one in table.columns])
            table.class_names = {LABEL: names}
            table.notes.append(f"Its only column of classes, {quoted(column)}, is taken as the label.")

    def _give_splits(self, table: Table, spans: dict[str, slice]) -> None:
        if self.options.split or SPLIT in map(fold_name, self.options.columns):
            return
        own, roles = table.find(SPLIT), {name: layout.role_of(name) for name in spans}
        if len(spans) == 1 and (own or (role := next(iter(roles.values()))) != "train"):
            # As with a file named test.csv, the dataset decides whether this is all that there is to curate.
            table.origin += f"/{role}" if not own and role else ""
            return
        for name, span in spans.items():
            for row in table.rows[span]:
                row |= ({OWN_SPLIT: row.pop(own, None)} if own else {}) | {SPLIT: roles[name]}
        table.set_columns([*(OWN_SPLIT if column == own else column for column in table.columns), SPLIT])

    def _part_ids(self, table: Table, spans: dict[str, slice]) -> None:
        """Many datasets count each split from 0."""
        chosen = {fold_name(role): name for role, name in self.options.columns.items()}
        if not (column := table.find(chosen["id"]) if "id" in chosen else table.find(*IDS)):
            return
        seen: set[str | None] = set()
        for name, span in spans.items():
            keys = [as_text(row.get(column)) for row in table.rows[span]]
            if not seen.isdisjoint(filter(None, keys)):
                table.notes.append(
                    f"The ids of {name} are also in another split, so they start with {name}-."
                )
                for row, key in zip(table.rows[span], keys, strict=True):
                    row[column] = f"{name}-{key}" if key else row.get(column)
            seen.update(keys)


def _subset(files: Files, chosen: str | None) -> layout.Subset:
    def text(name: str) -> str:
        if name not in files.sizes or files.sizes[name] > limits.MAX_LINE:
            raise InputError(
                f"{files.origin}: {name} is missing or too large. Save or copy the dataset again."
            )
        return files.fetch(name).read_text("utf-8-sig", "replace")

    def document(name: str) -> Any:
        return json.loads(text(name))

    names = list(files.sizes)
    with _described(files.origin):
        if whole := layout.saved(names, document):
            subsets = {layout.DEFAULT: whole}
        else:
            subsets = layout.in_repository(names, text("README.md") if "README.md" in names else "", document)
    listed = some(subsets, len(subsets))
    if chosen is None and len(subsets) > 1:
        raise InputError(
            f"{files.origin} has the subsets {listed}. "
            f"Choose one, as with --subset {shlex.quote(next(iter(subsets)))}."
        )
    if chosen is not None and chosen not in subsets:
        raise InputError(
            f"{files.origin} has no subset {chosen!r}.{did_you_mean(chosen, subsets)} It has {listed}."
        )
    subset = subsets[next(iter(subsets)) if chosen is None else chosen]
    if not any(subset.splits.values()):
        script = " Its loading script is never run." * any(name.endswith(".py") for name in names)
        raise InputError(f"{files.origin}: found no Parquet, Arrow, JSON or CSV file of a dataset.{script}")
    return subset


@contextmanager
def _described(origin: str) -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{origin}: its README's YAML or its JSON description cannot be read ({cause}). "
            "Correct that, or name the data files themselves."
        ) from None


def _append(table: Table, part: Table, name: str, last: int) -> int:
    """Returns the number of the last row."""
    broken = dict(part.broken)
    numbers = {line: n for n, line in enumerate(sorted({*part.lines, *broken}), last + 1)}
    table.rows += part.rows
    table.lines += map(numbers.__getitem__, part.lines)
    for line, cause in broken.items():
        table.add_broken(
            numbers[line], f"{cause} ({name}, {part.unit} {line})", part.broken_text.get(line, "")
        )
    table.columns = list(dict.fromkeys([*table.columns, *part.columns]))
    table.notes += [note for note in part.notes if note not in table.notes]
    for column, names in part.class_names.items():
        table.class_names[column] = list(dict.fromkeys([*table.class_names.get(column, ()), *names]))
    return last + len(numbers)


def _name_classes(part: Table, column: str, names: list[str], *, is_typed: bool) -> None:
    """In a `is_typed` file numbers are text too. -1 is no label."""
    found: dict[object, str | None] = {-1: None, **dict(enumerate(names))}
    if is_typed:
        spelled = {f"{number}{end}": name for number, name in found.items() for end in ("", ".0")}
        # Stars named 1 to 5 may be there by name.
        are_names = any(cell in names and cell not in spelled for cell in part.texts(column))
        found = dict([("-1", None), *(zip(names, names, strict=True) if are_names else spelled.items())])
    elif len(earlier := part.class_names.get(column, ())) == len(names):
        found |= zip(earlier, names, strict=True)  # The card has the last word.

    def named(cell: object) -> object:
        return found.get(cell, cell) if isinstance(cell, int | float | str) else cell

    for row in part.rows:
        if isinstance(cell := row.get(column), list):
            row[column] = [name for name in map(named, cell) if name is not None] or (None if cell else [])
        elif cell is not None:
            row[column] = named(cell)
    part.class_names[column] = names
