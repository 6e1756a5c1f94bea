"""An .xlsx file in which text stays text: nothing becomes a formula, a link, a date or a number."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from urc2_tasks.errors import InputError

ROWS, COLUMNS, CHARACTERS = 1_048_576, 16_384, 32_767
"""What a sheet and a cell hold."""
INSTEAD = "Use .parquet, .jsonl or .csv."


def write_workbook(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], size: int) -> None:
    from xlsxwriter import Workbook

    if size >= ROWS or len(header) > COLUMNS:
        raise InputError(f"A spreadsheet holds {ROWS - 1:,} rows and {COLUMNS:,} columns at most. {INSTEAD}")
    with (
        path.open("wb") as file,
        Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(chain([header], rows)):
            for place, value in enumerate(row):
                # A spreadsheet keeps 15 digits of a number.
                value = str(value) if isinstance(value, int) and abs(value) >= 10**15 else value
                if not isinstance(value, str):
                    sheet.write(number, place, value)
                elif len(value) <= CHARACTERS:
                    sheet.write_string(number, place, value)
                else:
                    where = f"row {number + 1:,}, {header[place]}"
                    raise InputError(
                        f"A cell holds {CHARACTERS:,} characters, and {where} has more. {INSTEAD}"
                    )
