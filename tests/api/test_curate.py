import pandas as pd
import pytest

import urc2 as api
from tests import toy


@pytest.fixture
def frames(home):
    toy.write(".")
    return [pd.read_csv(f"{name}.csv") for name in ("rows", "a", "b")]


def test_a_frame_gets_the_decisions_of_the_command_line(frames, urc2):
    rows, *teachers = frames
    votes = toy.write_votes("votes.csv", dict.fromkeys(toy.AMBIGUOUS, "green"))
    urc2("ingest", "toy", "rows.csv")
    urc2("run", "toy", "--config", "settings.toml", "--replay-votes", votes)
    rows = rows.sample(frac=1, random_state=0)
    settings = {"routing.policy": "paper", "review.budget": toy.BUDGET}
    found = api.curate(rows, probabilities=teachers, votes=pd.read_csv(votes), settings=settings)
    assert found.index.equals(rows.index)
    assert found["label"].tolist() == urc2.labels().loc[rows["id"], "label"].tolist()
    assert (found["label"] != found["original_label"]).sum() == toy.BUDGET


def test_with_no_ids_and_no_votes_the_doubts_are_listed(frames, home):
    rows, *teachers = (frame.drop(columns="id").set_axis(range(100, 138)) for frame in frames)
    rows.loc[110, "label"] = "red"
    found = api.curate(
        rows.rename(columns={"text": "note"}), probabilities=teachers, columns={"text": "note"}
    )
    assert found["doubt"].idxmax() == 110
    assert found["label"].tolist() == rows["label"].tolist()
    assert not home.exists()


def test_a_marker_for_no_label_is_no_class(frames):
    rows, *teachers = frames
    rows.loc[10, "label"] = "-1"
    found = api.curate(rows, probabilities=teachers, missing=[-1], classes=None)
    assert found.index[found["original_label"].isna()].tolist() == [10]


def test_a_bad_row_is_named(frames):
    rows, *teachers = frames
    with pytest.raises(api.InputError, match=r"^examples, row 3: the text is empty"):
        api.curate(rows.assign(text=rows["text"].mask(rows.index == 2)), probabilities=teachers)


def test_probabilities_with_no_ids_go_by_the_examples_index(frames):
    rows, scores = frames[0].assign(id=range(37, -1, -1)), frames[1].drop(columns="id")
    rows.loc[10, "label"] = "red"
    assert api.curate(rows, probabilities=scores)["doubt"].idxmax() == 10
    with pytest.raises(api.InputError, match="ids or rows"):
        api.curate(rows, probabilities=[scores[::-1]])
    with pytest.raises(api.InputError, match="classes' names"):
        api.curate(rows, probabilities=[scores.to_numpy()])
