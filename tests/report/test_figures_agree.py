"""The report, the terminal, SQL and the export tell of one run alike, and as it was."""

import html
import io
import re
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests import crowd, toy
from tests.review.people import Desk
from urc2_tasks.core.workspace import Workspace

HOMES = count()


def shown(urc2, dataset, run):
    page = Path(urc2("report", dataset, run).out.strip()).read_text()
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def number(pattern, text):
    found = re.search(pattern.replace("#", r"([\d,]+)"), text)
    return int(found[1].replace(",", "")) if found else 0


def exported(urc2, as_of, dataset="crowd"):
    urc2("export", dataset, "labels.parquet", "--as-of", as_of)
    return pd.read_parquet("labels.parquet").set_index("id")


def query(urc2, name, dataset="crowd", **values):
    flags = [f"--param={key}={value}" for key, value in {"dataset": dataset, **values}.items()]
    return pd.read_csv(io.StringIO(urc2("sql", name, *flags).out))


class Reviewers:
    """What can happen while a run waits, or after it."""

    def __init__(self, urc2, rows):
        self.urc2, self.rows = urc2, rows
        self.lead = Desk(Workspace.open(), "crowd").person("cy", "lead")

    def waiting(self):
        return self.urc2.sql("SELECT id FROM review_queue ORDER BY priority DESC, id")["id"].tolist()

    def vote(self, voter, size, answer=None):
        answers = {key: answer or self.rows.loc[key, "truth"] for key in self.waiting()[:size]}
        if answers:
            self.urc2("review", "import", "crowd", toy.write_votes("v.csv", answers, voter))

    def skip(self, size):
        self.vote("bo", size, "skip")

    def think_again(self):
        if self.lead.claim():
            self.lead.vote("red")
            self.lead.undo()

    def rule(self, size):
        """On examples that wait, and back to the delivered label on some that were edited."""
        edited = self.urc2.labels("crowd").query("label != original_label").index[:size]
        for key in [*self.waiting()[:size], *edited]:
            number = self.urc2.sql(f"SELECT id AS number FROM examples WHERE key = '{key}'")["number"][0]
            self.lead.post(f"examples/{number}/ruling", answer=self.rows.loc[key, "label"])


DURING = st.lists(
    st.one_of(
        st.tuples(st.just("vote"), st.sampled_from(["ann", "bo"]), st.integers(1, 30)),
        st.tuples(st.just("vote"), st.just("di"), st.integers(1, 6), st.sampled_from(["red", "drop"])),
        st.tuples(st.sampled_from(["skip", "rule"]), st.integers(1, 3)),
        st.just(("think_again",)),
    ),
    max_size=4,
)
CLOSED_EARLY = [("skip", 2), ("think_again",), ("vote", "ann", 12)]


@settings(max_examples=3)
@given(st.tuples(DURING, DURING), DURING)
@example((CLOSED_EARLY, [("rule", 3), ("vote", "bo", 5)]), [("vote", "bo", 9)])
def test_the_figures_of_a_run_agree_and_stay(urc2, tmp_path, monkeypatch, during, between):
    monkeypatch.setenv("URC2_HOME", str(tmp_path / f"home-{next(HOMES)}"))
    rows = crowd.write(dev=0, wrong=0.25)
    pd.read_csv("crowd.csv").assign(desk=["a"] * 394 + ["b"] * 6, firm="one").to_csv("crowd.csv", index=False)
    urc2("ingest", "crowd", "crowd.csv")
    people, first, before = Reviewers(urc2, rows), {}, rows.assign(weight=1.0)
    for run, actions in enumerate(during, 1):
        urc2(*crowd.RUN, "--set=review.audit=15", "--set=review.waves=1", "--set=review.budget=30", code=3)
        for name, *arguments in actions:
            getattr(people, name)(*arguments)
        people.lead.post("close", run=run)
        terminal = urc2(*crowd.RUN).out
        first[run] = figures = agreeing_figures(urc2, run)
        assert number("crowd: # relabelled", terminal) == figures["relabelled"]
        assert number("# down-weighted", terminal) == figures["down_weighted"]
        now = exported(urc2, run).loc[before.index]
        assert ((now["label"] != before["label"]) & (now["reason"] != "final_ruling")).sum() == figures[
            "relabelled"
        ]
        before = now
        for name, *arguments in between if run == 1 else ():
            getattr(people, name)(*arguments)
    cast = urc2.sql("SELECT * FROM vote_history WHERE counts AND source <> 'undo'")
    assert len(cast) <= sum(one["votes"] for one in first.values())
    urc2("accept", "crowd", "--yes")
    urc2("undo", "crowd", 1)
    assert {run: agreeing_figures(urc2, run) for run in first} == first


def agreeing_figures(urc2, run):
    summary = urc2.sql(f"SELECT * FROM run_summary WHERE run_id = {run}").iloc[0]
    report = shown(urc2, "crowd", run)
    assert number("this run took #", report) == summary["votes"]
    assert query(urc2, "reviewers_in_run", run=run)["votes"].sum() == summary["votes"]
    assert set(query(urc2, "cost_per_fix").query("run_id == @run")["votes"]) <= {summary["votes"]}
    assert number("What changed # labels? changed", report) == summary["relabelled"]
    besides = re.search(r"Besides: (.*?)\.", report)
    counted = re.findall(r"(\d+) (?!proposed)", besides[1]) if besides else []
    made = urc2.sql(f"SELECT * FROM decision_log WHERE event_id = {summary['event_id']}")
    assert sum(map(int, counted)) + summary["relabelled"] == (made["outcome"] != "withdrawn").sum()
    assert not (": evidence that such edits help" in report and "nothing showed" in report)
    whole = urc2.sql(f"SELECT * FROM error_estimates WHERE run_id = {run} AND measure = 'wrong_before'").iloc[
        0
    ]
    slices = urc2.sql(f"SELECT * FROM source_history WHERE run_id = {run}")
    assert slices.groupby("attribute")["wrong"].sum().tolist() == pytest.approx([whole["value"]] * 2)
    assert (slices[["low", "high"]] <= whole[["low", "high"]] + 1e-6).all(axis=None)
    return summary[["votes", "relabelled", "down_weighted", "dropped"]].to_dict()


def test_a_vote_that_the_models_outweigh_is_not_credited_with_the_label(workspace, urc2):
    rows = crowd.load(urc2)
    sure = pd.read_csv("crowd-a.csv").set_index("id").loc[rows.query("label == truth == 'red'").index, "red"]
    alone, split = sure[sure.index.isin(rows.index[:400])].nlargest(2).index
    urc2("review", "import", "crowd", toy.write_votes("v.csv", {alone: "blue", split: "blue"}, "eve"))
    urc2("review", "import", "crowd", toy.write_votes("v.csv", {split: "red"}, "fay"))
    urc2(*crowd.REPLAY)
    labels = urc2.labels("crowd")[["label", "decided_by", "decider", "outcome"]]
    assert labels.loc[alone].tolist() == ["red", "belief", "crowd-a, crowd-b", "outweighed"]
    assert labels.loc[split].tolist() == ["red", "human", "fay", "confirmed"]
    assert "outweighed the votes" in urc2("explain", "crowd", alone).out
    urc2("export", "crowd", "labels.csv")
    against = (labels["decided_by"] == "belief").sum()
    assert f"outweighed the votes on the example | {against} |" in Path("labels.csv.md").read_text()

    urc2(*crowd.RUN, "--set", "review.budget=0")
    assert urc2.labels("crowd").loc[alone, "run_id"] == 1, "Its vote has been weighed."
    urc2("undo", "crowd", 1, "--reviewer", "eve")
    assert urc2.labels("crowd").loc[alone, "decided_by"] == "source"


def test_a_report_first_drawn_after_an_undo_has_the_votes_of_then(workspace, urc2):
    crowd.load(urc2)
    urc2(*crowd.REPLAY)
    urc2("undo", "crowd", 1, "--reviewer", "ann")
    assert "the dataset had 60 votes for a class" in shown(urc2, "crowd", 1)


def test_what_changed_between_runs_is_the_difference_of_their_exports(workspace, urc2):
    rows = crowd.load(urc2)
    urc2(*crowd.REPLAY)
    edited = urc2.labels("crowd").query("decided_by == 'model' and label != original_label").index
    third = {key: ({*toy.CLASSES} - {rows.loc[key, "label"], rows.loc[key, "truth"]}).pop() for key in edited}
    corrected = rows.assign(label=pd.Series(third).combine_first(rows["label"])).drop(columns="truth")
    corrected.loc["x599", "label"] = "red" if rows.loc["x599", "label"] != "red" else "green"
    corrected.drop("x598").to_csv("corrected.csv")
    urc2("ingest", "crowd", "corrected.csv", "--replace")
    urc2(*crowd.REPLAY)
    urc2("classes", "merge", "crowd", "blue", "green", "--yes")
    for name in "ab":
        scores = pd.read_csv(f"crowd-{name}.csv")
        scores.assign(green=scores["green"] + scores.pop("blue")).drop(
            columns="blue", errors="ignore"
        ).to_csv(f"crowd-{name}.csv", index=False)
    urc2(*crowd.RUN, "--set", "review.budget=0")

    for earlier, later in [(1, 2), (2, 3), (1, 3), (3, 1)]:
        both = (
            exported(urc2, earlier).add_suffix("_was").join(exported(urc2, later), how="outer").astype(object)
        )
        both = both[
            (both["label_was"].fillna("") != both["label"].fillna(""))
            | (both["weight_was"] != both["weight"])
        ]
        found = query(urc2, "changed_between_runs", earlier=earlier, later=later).set_index("id").sort_index()
        assert found.index.tolist() == sorted(both.index)
        ours = found[["earlier_label", "later_label", "reason", "decided_by", "decider"]].astype(object)
        theirs = both.loc[found.index, ["label_was", "label", "reason", "decided_by", "decider"]]
        assert ours.fillna("").to_numpy().tolist() == theirs.fillna("").to_numpy().tolist()
    found = query(urc2, "changed_between_runs", earlier=1, later=2).set_index("id")
    assert found.loc[["x598", "x599"], ["change", "event"]].to_numpy().tolist() == [
        *(["removed", "replace"], ["changed", "replace"])
    ]


@pytest.mark.models
def test_two_rounds_from_one_pool_raise_no_alarm(urc2):
    """A new head is unsure of the first round, and the refreshed teacher is sure of the second."""
    from tests.tiny_teachers import tiny_teacher

    random = np.random.default_rng(0)
    labels = random.choice(toy.CLASSES, 360)
    pool = pd.DataFrame({"text": [f"a {name} dog {n}" for n, name in enumerate(labels)], "label": labels})
    tiny_teacher(Path("teacher"), "roberta", toy.CLASSES)
    Path("s.toml").write_text(
        'profile = "cpu"\nteachers = [{model = "teacher"}]\nreview.budget = 0\nreport.enabled = false\n'
        'routing.scope = "new"\nloop.max_iterations = 1\ndev_share = 0.3\n'
        "training = {learning_rate = 0.003, epochs = 12, batch_size = 8, patience = 30}\n"
    )
    for name, rows in [("first", pool[:180]), ("second", pool[180:])]:
        rows.to_csv(f"{name}.csv", index_label="id")
        urc2("ingest", "pool", f"{name}.csv")
        urc2("run", "pool", "--config", "s.toml")
    a = urc2.sql("SELECT * FROM round_differences WHERE measure = 'aleatoric' ORDER BY run_id")
    assert a["value"][1] < a["value"][0] / 2, "The teachers did change."
    assert a["p_value"][1] > 0.001
    assert "a real difference" not in urc2("status", "pool").out
