import numpy as np
import pytest

from tests.shared import public
from urc2_tasks.errors import InputError
from urc2_tasks.formats.probabilities import read_posteriors
from urc2_tasks.presets import NLI

HEADER = "id,entailment,neutral,contradiction\n"


def test_public_posteriors():
    ids, probabilities = read_posteriors([public("anli/posteriors/bart-large.csv")], NLI.task)
    assert (len(ids), probabilities.dtype) == (3198, np.float64)
    np.testing.assert_allclose(probabilities[0], [0.000123997, 0.00417167, 0.995704], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", "Contradiction,ID,neutral,entailment\n0.1,007,0.2,0.7\n"),
        ("p.csv", "id,label,p_entailment,p_neutral,p_contradiction,n\n007,e,0.7,0.2,1e-1,5\n"),
        ("p.csv", "id;ENT;NEU;CON\n007;0,7;0,2;0,1\n"),
        ("p.jsonl", [{"uid": "007", "c": 0.1, "e": 0.7, "n": 0.2}]),
    ],
)
def test_columns_are_matched_by_name(file, name, content):
    ids, probabilities = read_posteriors([file(name, content)], NLI.task)
    assert ids == ["007"]
    np.testing.assert_allclose(probabilities, [[0.7, 0.2, 0.1]])


def test_files_are_joined_and_rounding_is_undone(file):
    paths = [file("a.csv", HEADER + "a,.33,.33,.33\nb,1,0,0\n"), file("b.csv", HEADER + "b,1,0,0\nc,0,1,0\n")]
    ids, probabilities = read_posteriors(paths, NLI.task)
    assert ids == ["a", "b", "c"]
    np.testing.assert_allclose(probabilities, [[1 / 3] * 3, [1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "a,2.5,-1,-0.5\n", "line 2: entailment is 2.5.*logits"),
        (HEADER + "a,0.6,0.5,-0.1\n", "line 2: contradiction is -0.1"),
        (HEADER + "a,0.9,0.8,0.1\n", "line 2: the probabilities sum to 1.8"),
        (HEADER + "a,0.5,NaN,0.5\n", "line 2: neutral is 'NaN', not a number"),
        (HEADER + "a,0.5,,0.5\n", "line 2: neutral is '', not a number"),
        (HEADER + "a,1,0,0\na,0,1,0\n", "line 3: the id 'a' has other values in .*line 2"),
        (HEADER, "no rows"),
        ("id,entailment,neutral\na,0.5,0.5\n", "no column for contradiction"),
        ("id,LABEL_0,LABEL_1,LABEL_2\na,1,0,0\n", "no column for entailment, neutral, contradiction"),
    ],
)
def test_what_is_no_probability_is_refused(file, content, message):
    with pytest.raises(InputError, match=message):
        read_posteriors([file("p.csv", content)], NLI.task)


@pytest.mark.parametrize(
    ("content", "is_plain"),
    [
        (HEADER + "007,0.7,0.2,1e-1\nNA,.333333,0.333333,+0.333333\n", True),
        ("Contradiction,neutral,ID,p_entailment\n0.1,0.2,a,0.7", True),
        (HEADER + "a,0.7,0.2,0.1\na,0.1,0.2,0.7\n", True),
        (HEADER + "a,0.7,0.2,0.1\n\nb,0.7,0.2,0.1\n", False),
        (HEADER + "a,0.7,0.2,0.1\n" + HEADER, False),
        (HEADER + "'-a ,0.7,0.2,0.1\n", False),
        (HEADER + "a,0.7,0.2,0.3\n", False),
        (HEADER + "a,0.7,nan,0.3\n", False),
        (HEADER + "a,0.7,0.3\n", False),
        (HEADER + ",0.7,0.2,0.1\n", False),
        (HEADER, False),
        ("scores\n" + HEADER + "a,0.7,0.2,0.1\n", False),
    ],
)
def test_a_large_file_is_read_as_a_small_one_is(file, monkeypatch, caplog, content, is_plain):
    def outcome():
        caplog.clear()
        try:
            ids, probabilities = read_posteriors([file("p.csv", content)], NLI.task)
        except InputError as error:
            return str(error)
        return ids, probabilities.tolist(), caplog.messages

    caplog.set_level("INFO")
    small = outcome()
    monkeypatch.setattr("urc2_tasks.formats.probabilities.LARGE", 0)
    if is_plain:
        monkeypatch.delattr("urc2_tasks.formats.probabilities.read_table")
    assert outcome() == small
