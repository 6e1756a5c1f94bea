"""The rows of a user's file, whatever its format, each with the place it came from."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.cells import as_text, fold_name, quoted

Problem = tuple[int, str]
"""A line, and what is wrong with it."""


@dataclass
class Table:
    path: Path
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

    def add(self, line: int, row: dict[str, object]) -> None:
        self.lines.append(line)
        self.rows.append(row)

    def add_broken(self, line: int, cause: str, text: str) -> None:
        self.broken.append((line, cause))
        self.broken_text[line] = text.rstrip("\r\n")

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
                    raise InputError(
                        f"{self.path}: the columns {first!r} and {second!r} both mean {name}. "
                        "Keep one, spelled the same in every row."
                    )
        return None

    def texts(self, column: str | None) -> list[str | None]:
        """A column as text, blank throughout if there is no such column."""
        if column is None:
            return [""] * len(self.rows)
        return [as_text(row.get(column)) for row in self.rows]

    def missing(self, what: str, advice: str) -> InputError:
        columns = ", ".join(map(quoted, self.columns[:50])) + (", …" if self.columns[50:] else "")
        return InputError(f"{self.path}: found no {what}. Its columns are {columns}. {advice}")

    def describe(self, problems: Sequence[Problem]) -> str:
        lines = (f"{self.path}, {self.unit} {line}: {cause}" for line, cause in sorted(problems))
        return some(lines, len(problems), "\n")

    def refuse(self, problems: Iterable[Problem], advice: str) -> None:
        """Raise if there are problems, or broken rows."""
        if found := [*self.broken, *problems]:
            raise InputError(f"{self.describe(found)}\n{advice}")
