"""A vendor who reviews in a workbook."""

import openpyxl
import pytest

from tests import crowd, toy
from tests.crowd import RUN


def trips(urc2, rows, *command):
    """The size of each sheet that it takes to finish."""
    sizes = []
    while "waiting" in urc2(*command, code=None).out:
        urc2("review", "export", "crowd", name := f"trip-{len(sizes)}.xlsx", "--voter", "vendor")
        book = openpyxl.load_workbook(name)
        header, *lines = book.active.iter_rows()
        at = {cell.value: n for n, cell in enumerate(header)}
        for line in lines:
            line[at["label"]].value = rows.loc[line[at["id"]].value, "truth"]
        book.save(name)
        urc2("review", "import", "crowd", name)
        sizes.append(len(lines))
    return sizes


@pytest.mark.parametrize("dev", [0, 200])
def test_a_round_takes_two_trips_of_a_fair_size(urc2, dev):
    rows = crowd.load(urc2, train=1000, dev=dev, wrong=0.2, misled=0.05)
    sizes = trips(urc2, rows, *RUN, "--set=review.budget=150", "--set=review.waves=6")
    assert len(sizes) == 2
    assert min(sizes) >= 30
    assert sum(sizes) <= 150
    fixed, broken = crowd.fixed_and_broken(urc2, rows)
    assert fixed > 100 + broken


def test_a_certificate_takes_two_trips(urc2):
    rows = crowd.load(urc2)
    assert len(trips(urc2, rows, "certify", "crowd", "--config", "crowd.toml", "--votes", 150)) == 2


def test_the_label_column_has_a_drop_down(workspace, urc2, tmp_path):
    toy.load(workspace, tmp_path)
    toy.run(workspace, tmp_path)
    urc2("review", "export", "toy", "queue.xlsx")
    book = openpyxl.load_workbook("queue.xlsx")
    [rule] = book.active.data_validations.dataValidation
    [column] = [cell.column_letter for cell in book.active[1] if cell.value == "label"]
    assert (rule.type, str(rule.sqref)) == ("list", f"{column}2:{column}{book.active.max_row}")
    sheet, cells = rule.formula1.split("!")
    assert [cell.value for (cell,) in book[sheet][cells]] == [*toy.CLASSES, "keep-hard", "drop", "skip"]
    assert book[sheet].sheet_state == "hidden"
