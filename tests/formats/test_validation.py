import json

import pandas as pd
import pytest

from urc2_tasks.errors import Urc2Error
from urc2_tasks.formats.validation import validate_release
from urc2_tasks.task import Task

TASK = Task(fields=("text",), classes=("0", "1"))
GOOD = {"id": "a", "split": "train", "label": "1", "weight": 1.0, "soft_label": [0.25, 0.75], "text": "x\n"}


def test_a_sound_release_passes_quietly(capfd, caplog):
    summary = validate_release(pd.DataFrame([GOOD, GOOD | {"id": "b", "weight": 0.01}]), TASK)
    assert (json.loads(json.dumps(summary))["success"], summary["rows"]) == (True, 2)
    assert (capfd.readouterr(), caplog.text) == (("", ""), "")


def test_an_empty_release_passes():
    assert validate_release(pd.DataFrame(columns=list(GOOD)), TASK)["success"]


def test_each_fault_names_its_ids():
    changes = {
        "zero": {"weight": 0.0},
        "heavy": {"weight": 1.5},
        "nan": {"weight": float("nan")},
        "odd": {"label": "2"},
        "none": {"label": None},
        "blank": {"text": " "},
        "sum": {"soft_label": [0.5, 0.6]},
        "minus": {"soft_label": [1.5, -0.5]},
        "short": {"soft_label": [1.0]},
    }
    rows = [GOOD, GOOD, *(GOOD | change | {"id": key} for key, change in changes.items())]
    with pytest.raises(Urc2Error) as error:
        validate_release(pd.DataFrame(rows, index=range(len(rows), 0, -1)), TASK)
    assert set(str(error.value).splitlines()[1:]) == {
        "repeated id: a, a",
        "weight not above 0 and at most 1: zero, heavy",
        "no weight: nan",
        "unknown class: odd",
        "no label: none",
        "blank text: blank",
        "soft label that does not sum to 1: sum",
        "negative soft label: minus",
        "soft label without a number for each class: short",
    }


def test_faults_are_found_in_each_part_and_across_parts():
    rows = pd.DataFrame([GOOD, GOOD | {"id": "b", "text": " "}, GOOD, GOOD | {"id": "c", "text": ""}])
    with pytest.raises(Urc2Error) as error:
        validate_release(rows.drop(columns="text"), TASK, parts=[rows[:2], rows[2:]])
    assert set(str(error.value).splitlines()[1:]) == {"repeated id: a, a", "blank text: b", "no text: c"}
