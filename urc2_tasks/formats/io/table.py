"""The rows of a user's file or other source, each with the place it came from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import PurePath
from typing import Self

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.io.cells import as_json, as_text, fold_name, quoted, tidy_label

Problem = tuple[int, str]
"""A line, and what is wrong with it."""

_SAMPLE, _SAMPLE_CELLS, _LONGEST_VALUE = 1000, 200_000, 500
MAX_BYTES = 4 * 2**30
"""Of one file, after decompression."""
MAX_ROWS = 20_000_000
MAX_VALUES = 250_000_000
"""In one file, with those in lists. In a text file, lines and separators are counted."""
MAX_SHEET_BYTES = 2**30
"""Of a workbook after decompression, and of the texts in its cells."""
MAX_CELLS = 30_000_000
"""In a sheet, up to the last one that each row stores."""
SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
"""What Excel holds."""
MAX_LINE = 16_000_000
"""Characters in one line of JSONL, CSV or TSV."""
MAX_TEXT = 1_000_000
MAX_NAME = 500
"""Characters in an id, a class or a voter's name. PostgreSQL cannot index much longer ones."""
MAX_CLASSES = 10_000
MAX_VOTES = 1_000_000
"""For one class on one example."""
MAX_NESTING = 100
_REMEMBERED = 200_000


class SharedTexts:
    """Labels, splits and premises repeat. Each then takes memory once, or once in many rows."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def row(self, cells: Iterable[tuple[str, object]]) -> dict[str, object]:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        once = self._known.setdefault
        return {once(name, name): once(cell, cell) if type(cell) is str else cell for name, cell in cells}


@dataclass
class Table:
    origin: str
    """What messages call the source, such as a file's path. It is stored, so it holds no secret."""
    unit: str = "line"
    """What `lines` counts: line, row or item."""
    columns: list[str] = field(default_factory=list)
    rows: list[dict[str, object]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    broken: list[Problem] = field(default_factory=list)
    """What could not be read as a row."""
    broken_text: dict[int, str] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """The classes that the file itself declares, by column."""
    markers: frozenset[str] = frozenset()
    """What the user says stands for no label or no vote."""
    notes: list[str] = field(default_factory=list)
    """What the user is told about how the file was read. They quote no example's text."""
    sha256: str = ""
    size: int | None = None
    """A file's, in bytes."""
    has_header_row: bool = False
    """Whether the columns' names were typed in a row, which might be data."""

    def __str__(self) -> str:
        return self.origin

    @property
    def name(self) -> str:
        return PurePath(self.origin).name

    def reshaped(self, columns: list[str]) -> Self:
        """For the same file's content in other rows."""
        return replace(self, columns=columns, rows=[], lines=[], class_names={})

    def with_columns_of_rows(self) -> Self:
        self.set_columns(chain.from_iterable(self.rows))
        return self

    def add(self, line: int, row: dict[str, object]) -> None:
        self.lines.append(line)
        self.rows.append(row)

    def add_broken(self, line: int, cause: str, text: str) -> None:
        self.broken.append((line, cause))
        self.broken_text[line] = text.rstrip("\r\n")

    def set_aside(self, faults: Mapping[int, str]) -> None:
        """The rows at these positions become broken, each for its cause."""
        for n, cause in faults.items():
            self.add_broken(self.lines[n], cause, as_json(self.rows[n]))
        if faults:
            self.lines = [line for n, line in enumerate(self.lines) if n not in faults]
            self.rows = [row for n, row in enumerate(self.rows) if n not in faults]

    def set_columns(self, columns: Iterable[str]) -> None:
        self.columns = list(dict.fromkeys(columns))
        self.__dict__.pop("_by_name", None)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        columns = defaultdict(list)
        for column in self.columns:
            columns[fold_name(column)].append(column)
        return columns

    def find(self, *names: str) -> str | None:
        """The column with the first of these names, in any letter case."""
        for name in names:
            match self._by_name.get(fold_name(name)):
                case [column]:
                    return column
                case [first, second, *_]:
                    raise self.error(
                        f"the columns {first!r} and {second!r} both mean {name}. "
                        "Keep one, spelled the same in every row."
                    )
        return None

    def texts(self, column: str | None) -> list[str | None]:
        """A column as text, blank throughout if there is no such column."""
        if column is None:
            return [""] * len(self.rows)
        return [as_text(row.get(column)) for row in self.rows]

    def labels(self, column: str | None) -> list[str | None]:
        """The same, and blank where a marker stands."""
        texts = self.texts(column)
        blank = {text for text in set(texts) if text and self.is_marker(text)} if self.markers else ()
        return ["" if text in blank else text for text in texts] if blank else texts

    def is_marker(self, label: str) -> bool:
        return bool(self.markers) and fold_name(tidy_label(label)) in self.markers

    @property
    def some_rows(self) -> list[dict[str, object]]:
        """The first, and others from all over the file. They are fewer in a very wide one."""
        size = max(min(_SAMPLE, _SAMPLE_CELLS // len(self.columns)), 1)
        return self.rows[:size] + self.rows[size :: len(self.rows) // size + 1]

    def sample(self, column: str) -> set[str]:
        """The folded values in those rows."""
        cells = {as_text(row.get(column)) for row in self.some_rows}
        return {fold_name(cell[:_LONGEST_VALUE]) for cell in cells if cell}

    def note_columns(self, roles: Mapping[str, Sequence[str | None]], unlisted: Collection[str] = ()) -> None:
        """Say first which columns had which role."""
        found = {role: [name for name in names if name] for role, names in roles.items()}
        parts = [f"{role} from {some(map(quoted, its), len(its))}" for role, its in found.items() if its]
        used = {*unlisted, *(name for names in found.values() for name in names)}
        others = [quoted(column) for column in self.columns if column not in used]
        rest = f" Other columns: {some(others, len(others))}." if others else ""
        self.notes.insert(0, f"Read {self.name}: {'; '.join(parts)}.{rest}")

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.origin}: {cause}")

    def all_names(self) -> list[str]:
        """The columns, and the nested fields of the first row."""
        return [name for column in self.columns for name in self._with_fields(column)]

    def missing(self, what: str, advice: str) -> InputError:
        names = self.all_names()
        columns = ", ".join(map(quoted, names[:50])) + (", …" if names[50:] else "")
        return self.error(f"found no {what}. Its columns are {columns}. {advice}")

    def _with_fields(self, column: str) -> list[str]:
        cell = self.rows[0].get(column) if self.rows else None
        return (
            [column, *(f"{column}.{name}" for name in list(cell)[:10])]
            if isinstance(cell, dict)
            else [column]
        )

    def describe(self, problems: Sequence[Problem]) -> str:
        lines = (f"{self.origin}, {self.unit} {line}: {cause}" for line, cause in sorted(problems))
        return some(lines, len(problems), "\n")

    def refuse(self, problems: Iterable[Problem], advice: str) -> None:
        """Raise if there are problems, or broken rows."""
        if found := [*self.broken, *problems]:
            raise InputError(f"{self.describe(found)}\n{advice}")
