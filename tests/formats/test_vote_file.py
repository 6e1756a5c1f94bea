"""Files of votes that belong to no dataset, and their plot."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urc2_tasks.errors import InputError
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.formats.vote_file import read_vote_table
from urc2_tasks.methods.aggregation.mixture import border_lines, fit_mixture
from urc2_tasks.report.drawing import easel, svg
from urc2_tasks.report.label_figures import ternary_plot


@pytest.fixture
def read(tmp_path):
    def read(text, labels=(), **columns):
        path = tmp_path / ("v.jsonl" if text.startswith("{") else "v.csv")
        path.write_text(text, encoding="utf-8")
        return read_vote_table(path, ReadOptions(labels=labels, columns=columns))

    return read


@pytest.mark.parametrize(
    ("text", "options", "voters"),
    [
        ("id,voter,label\na,Al,cat\na,Bo,Cat\nb,al,dog\nb,Bo,cat\nb,Al,dog\nb,Cy,\n", {}, ["Al", "Bo"]),
        ("task;worker;label\na;1;cat\na;2;cat\nb;1;dog\nb;2;cat\n", {}, ["1", "2"]),
        ("id,Al,Bo\na,cat,cat\nb,dog,cat\n", {"voters": "Al,Bo"}, ["Al", "Bo"]),
        ("id,label\na,cat\na,cat\nb,dog\nb,cat\nb,skip\n", {}, []),
        ("id,label,count\na,cat,2\nb,dog,1\nb,cat,1.0\n", {}, []),
        ("id,cat,dog\na,2,0\nb,1,1\n", {"counts": "cat,dog"}, []),
        ("id,cat,dog\na,2,0\nb,1,1\nTotal,3,1\n", {"counts": "cat,dog"}, []),
        ("id,dog,cat\na,0,2\nb,1,1\n", {"labels": ["cat", "dog"]}, []),
        ('id,label,votes\na,cat,"cat,cat"\nb,dog,"dog,cat"\n', {}, []),
        ('{"id": "a", "votes": {"cat": 2}}\n{"id": "b", "votes": ["dog", "cat"]}\n', {}, []),
        ('{"id":"a","label_count":[2,0]}\n{"id":"b","label_count":[1,1]}\n', {"labels": ["cat", "dog"]}, []),
    ],
)
def test_every_shape_gives_the_same_counts(read, text, options, voters):
    voted = read(text, **options)
    assert (voted.ids, voted.classes, voted.voters) == (["a", "b"], ("cat", "dog"), voters)
    assert voted.tally.tolist() == [[2, 0], [1, 1]]
    assert not voters or voted.votes.tally(2, 2).tolist() == voted.tally.tolist()


def test_letters_are_a_presets_classes_only_when_all_appear(read):
    assert read("id,label\na,n\na,c\n").classes == ("c", "n")
    assert read("id,label\na,n\na,c\nb,e\n").classes == ("entailment", "neutral", "contradiction")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "id,voter,label\na,Al,cat\na,al,dog\n",
            {},
            "line 3: Al gave another answer for the id 'a' on line 2",
        ),
        ("id,voter,label\na,Al,cat\nb,,dog\n", {}, "line 3: the voter is empty"),
        ("id,label\na,cat\n,dog\n", {}, "line 3: the id is empty"),
        ("id,label\na,cat\nb,cow\n", {"labels": ["cat", "dog"]}, "line 3: the vote 'cow' is not one of"),
        ("id,label,count\na,cat,2\nb,dog,-1\n", {}, "line 3: the count '-1' is not a whole number"),
        ("id,cat,dog\na,1,0.5\n", {"counts": "cat,dog"}, "line 2: '0.5' votes for 'dog'"),
        ("id,cat,dog\na,1,0\na,0,1\n", {"counts": "cat,dog"}, "line 3: the id 'a' is also on line 2"),
        ("id,cat,dog\na,1,0\n", {}, "--column counts=cat,dog"),
        ("id,cat,dog\na,0,0\n", {"counts": "cat,dog"}, "holds no vote"),
        ("id,label\na,cat\n", {}, "only the class 'cat'"),
        ("voter,label\nAl,cat\n", {}, "found no id column"),
        (
            '{"id": "a", "label": ["cat", "dog"]}\n{"id": "b", "label": ["dog"]}\n',
            {},
            "line 1: the label 'cat, dog' names several classes",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(read, text, options, message):
    with pytest.raises(InputError, match=r"v\.(csv|jsonl)") as refusal:
        read(text, **options)
    assert message in str(refusal.value)


@settings(max_examples=40)
@given(st.integers(0, 1000))
def test_each_border_lies_where_the_two_likeliest_classes_tie(seed):
    scores = np.eye(3) + np.random.default_rng(seed).normal(0, 0.5, (3, 3))
    lines = list(border_lines(scores))
    assert len(lines) >= len(set(scores.argmax(axis=1))) - 1
    for ends in lines:
        ranked = np.sort(ends @ scores)
        np.testing.assert_allclose(ranked[:, 1], ranked[:, 2], atol=1e-9)
        assert (ends > -1e-9).all()


def test_class_names_are_text_in_the_plot():
    tally = np.array([[5, 0, 0], [1, 4, 0], [0, 2, 3], [0, 0, 0]])
    with easel():
        figure = ternary_plot(tally, fit_mixture(tally), ["<script>", "a & $b$", "bell\a"])
        assert {"<script>", "a & $b$", "bell "} <= set(ElementTree.fromstring(svg(figure)).itertext())
    dots, majority, latent, _ = figure.axes[0].collections
    assert list(map(len, [dots.get_offsets(), majority.get_segments(), latent.get_segments()])) == [3, 3, 3]
