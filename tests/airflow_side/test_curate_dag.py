"""The DAG on Airflow's real components and PostgreSQL, from an installed wheel. The tests share one site."""

import json
import zipfile

import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

from tests import compared, crowd, tagged, topics, toy
from tests.airflow_side.site import CURATE, UpSite
from tests.servers.programs import eventually
from tests.shared import public
from tests.wheel import ROOT
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.datasets.review_files import import_votes
from urc2_tasks.runner import run_lock

pytestmark = [pytest.mark.airflow, pytest.mark.xdist_group("airflow")]

TRAINING_DAG = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from urc2_airflow.assets import release_asset

with DAG("train", schedule=[release_asset("first")]):
    EmptyOperator(task_id="fit")
"""


@pytest.fixture(scope="module")
def site(installed, postgres, tmp_path_factory):
    site = UpSite(installed, tmp_path_factory.mktemp("site"), postgres, AIRFLOW__URC2__SETTLE_SECONDS="3")
    (site.home / "airflow/dags").mkdir(parents=True)
    (site.home / "airflow/dags/train.py").write_text(TRAINING_DAG)
    site.start()
    yield site
    site.stop()


def test_the_wheel_adds_only_our_packages(built):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(built).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"urc2", "urc2_airflow", "urc2_tasks"}


def test_the_wheel_holds_every_module(built):
    modules = {str(path.relative_to(ROOT)) for path in (ROOT / "urc2_tasks").rglob("*.py")}
    assert modules <= set(zipfile.ZipFile(built).namelist())


def test_a_run_sleeps_blocks_no_other_dataset_and_wakes_on_votes(site):
    votes = toy.write_votes(
        site.folder / "v.csv", dict(zip(toy.ASKED, ["blue", "red", "keep-hard", "drop"], strict=True))
    )
    site.urc2("ingest", "first", "rows.csv")
    site.add_toy("second")
    first = site.trigger("first")
    site.await_task(first, "wait_for_review", "deferred")

    site.await_end(site.trigger("second", replay_votes=str(votes)))
    assert (site.states("first"), site.states("second")) == (["waiting"], ["published"])

    site.urc2("review", "import", "first", votes)
    site.await_end(first)
    decided = site.decisions("first").set_index("id").loc[toy.ASKED]
    assert decided["outcome"].tolist() == ["relabelled", "confirmed", "kept_hard", "dropped"]

    [woken] = eventually(lambda: site.call("GET", "/dags/train/dagRuns")["dag_runs"], "the training DAG")
    [event] = site.call("GET", f"/dags/train/dagRuns/{woken['dag_run_id']}/upstreamAssetEvents")[
        "asset_events"
    ]
    assert event["extra"] == json.loads((site.home / "artifacts/first/releases/latest.json").read_text())


def test_it_curates_a_multi_label_and_a_preference_dataset(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    rounds = {"tagged": tagged.write(200), "compared": compared.write()}
    started = []
    for name, flags, votes in [
        ("tagged", tagged.FLAGS, "votes"),
        ("compared", compared.FLAGS, "compared-votes"),
    ]:
        site.urc2("ingest", name, f"{name}.csv", *flags)
        files = {"config": site.folder / "tagged.toml", "replay_votes": site.folder / f"{votes}.csv"}
        form = {
            "set": ["review.budget=50", "refresh.enabled=false"],
            **{key: str(files[key]) for key in files},
        }
        started.append(site.trigger(name, **form))
    for dag_run, (name, rows) in zip(started, rounds.items(), strict=True):
        site.await_end(dag_run)
        labels = site.sql(f"SELECT id, label FROM current_labels WHERE dataset = '{name}'").set_index("id")
        assert (labels["label"][rows.index] != rows["truth"]).sum() < (
            rows["label"] != rows["truth"]
        ).sum() / 2


def test_a_task_links_to_its_report_and_an_undo_previews_waits_and_brings_a_release_back(site):
    site.add_toy("undo")
    workspace = Workspace(site.workspace.ledger, Store(str(site.home / "artifacts")))
    [earlier] = toy.run(workspace, site.folder, "review.budget=0", name="undo").published
    votes = toy.write_votes(site.folder / "blue.csv", dict.fromkeys(toy.ASKED, "blue"))
    site.await_end(dag_run := site.trigger("undo", replay_votes=str(votes), set=["report.enabled=true"]))
    link = site.call("GET", f"{dag_run}/taskInstances/publish/links")["extra_links"]["Report"]
    [file] = site.home.glob("artifacts/undo/reports/*.html")
    assert all("4 labels changed" in page for page in (site.client.get(link).text, file.read_text()))

    def undo(**form):
        conf = {"dataset": "undo", "run": int(link.rpartition("/")[2]), **form}
        started = site.call("POST", "/dags/urc2_undo/dagRuns", {"logical_date": None, "conf": conf})
        return f"/dags/urc2_undo/dagRuns/{started['dag_run_id']}"

    def edits():
        return len(
            site.sql("SELECT id FROM current_labels WHERE dataset = 'undo' AND label <> original_label")
        )

    assert toy.run(workspace, site.folder, name="undo").waiting
    preview, real = undo(), undo(dry_run=False, lane="human", note="{{ 6 * 7 }}")
    site.await_end(preview)
    assert "Labels that go back: 4" in site.log(preview, site.tasks(preview)[0])
    site.await_task(real, "undo", "deferred")
    assert edits() == 4
    run_lock.cancel(workspace, "undo")
    site.await_end(real)
    assert edits() == 0
    recorded = site.sql("SELECT actor, note FROM dataset_events WHERE event = 'undo'")
    assert recorded.to_numpy().tolist() == [["admin", "{{ 6 * 7 }}"]]
    [event] = site.call("GET", "/assets/events?source_dag_id=urc2_undo")["asset_events"]
    assert event["extra"]["run_id"] == earlier.run_id


def test_a_release_is_certified_from_a_form(site):
    site.add_toy("sampled")
    workspace = Workspace(site.workspace.ledger, Store(str(site.home / "artifacts")))
    [released] = toy.run(workspace, site.folder, "review.budget=0", name="sampled").published
    labels = site.sql("SELECT id, label FROM current_labels WHERE dataset = 'sampled'").set_index("id")[
        "label"
    ]
    form = {"logical_date": None, "conf": {"dataset": "sampled", "votes": 15, "target": 0.9}}
    started = site.call("POST", "/dags/urc2_certify/dagRuns", form)
    dag_run = f"/dags/urc2_certify/dagRuns/{started['dag_run_id']}"
    site.await_task(dag_run, "wait_for_review", "deferred")
    asked = site.sql("SELECT id FROM review_queue WHERE dataset = 'sampled'")["id"]
    import_votes(workspace, "sampled", toy.write_votes(site.folder / "s.csv", labels[asked].to_dict()), None)
    site.await_end(dag_run)
    stated = json.loads((site.home / "artifacts/sampled/releases/latest.json").read_text())
    assert stated["run_id"] == released.run_id
    assert (stated["certificate"]["answered"], stated["certificate"]["met"]) == (len(asked), True)
    link = site.call("GET", f"{dag_run}/taskInstances/publish/links")["extra_links"]["Report"]
    assert stated["certificate"]["statement"] in " ".join(site.client.get(link).text.split())


def test_every_change_can_be_made_from_a_form(site):
    def change(dag, dataset, **form):
        conf = {"dataset": dataset, "dry_run": False, **form}
        started = site.call("POST", f"/dags/urc2_{dag}/dagRuns", {"logical_date": None, "conf": conf})
        return f"/dags/urc2_{dag}/dagRuns/{started['dag_run_id']}"

    for name in ("edited", "held"):
        site.add_toy(name)
    workspace = Workspace(site.workspace.ledger, Store(str(site.home / "artifacts")))
    assert toy.run(workspace, site.folder, name="held").waiting
    pd.read_csv(site.folder / "rows.csv").replace("north", "south").to_csv(
        site.folder / "fix.csv", index=False
    )
    erasure = change("erase", "held", ids=["hard0"])
    preview = change("correct", "edited", action="withdraw", round="rows", dry_run=True)
    for dag_run in [
        preview,
        change("correct", "edited", files=[str(site.folder / "fix.csv")]),
        change("classes", "edited", action="rename", to="{{ 6 * 7 }}", **{"class": "red"}),
        change("reopen", "edited", where=["label=blue"]),
        change("verify", "edited", dev=2, test=2),
    ]:
        site.await_end(dag_run)
    assert "Withdraws the round rows: 38 examples" in site.log(preview, site.tasks(preview)[0])
    site.await_end(erasure)
    assert site.states("held") == ["waiting"]
    run_lock.cancel(workspace, "held")
    done = site.sql("SELECT event, actor FROM dataset_events WHERE summary IS NOT NULL AND dataset <> 'undo'")
    assert sorted(done["event"]) == ["classes", "erase", "reopen", "replace", "verify"]
    assert set(done["actor"]) == {"admin"}
    assert "{{ 6 * 7 }}" in set(site.sql("SELECT class FROM class_list")["class"])
    assert not any(
        "called hard0" in pd.read_parquet(one).to_json()
        for one in site.home.glob("artifacts/held/**/*.parquet")
    )


def test_a_dry_run_then_waves_of_votes_and_an_approval(site):
    crowd.write(site.folder)
    form = {"config": str(site.folder / "crowd.toml"), "set": ["review.waves=2", "approval.max_share=0.05"]}
    for name in ("dry", "waves"):
        ingest(site.workspace, name, [site.folder / "crowd.csv"])
    dry, dag_run = site.trigger("dry", dry_run=True, **form), site.trigger("waves", **form)
    for wave in (1, 2):
        query = f"SELECT id FROM review_queue WHERE dataset = 'waves' AND wave = {wave}"
        ids = eventually(lambda query=query: site.sql(query)["id"].tolist(), f"wave {wave}", 600)
        site.await_task(dag_run, "wait_for_review", "deferred")
        import_votes(site.workspace, "waves", crowd.answers(site.folder, ids, "ann"), None)
    site.await_task(dag_run, "wait_for_approval", "deferred")
    summary = "SELECT run_id, state, votes, approved_by FROM run_summary WHERE dataset = 'waves'"
    conf = {"dataset": "waves", "run": site.sql(summary)["run_id"].item()}
    site.call("POST", "/dags/urc2_approve/dagRuns", {"logical_date": None, "conf": conf})
    site.await_end(dag_run)
    assert site.sql(summary).iloc[0].tolist()[1:] == ["published", 60, "admin"]

    site.await_end(dry)
    [review] = [task for task in site.tasks(dry) if task["task_id"] == "wait_for_review"]
    assert "would change" in site.log(dry, review)
    assert (site.states("dry"), len(site.decisions("dry"))) == (["cancelled"], 0)


def test_a_second_trigger_waits_its_turn_and_ended_runs_free_the_dataset(site):
    site.add_toy("turns")
    first = site.trigger("turns")
    site.await_task(first, "wait_for_review", "deferred")
    second = site.trigger("turns")
    site.await_task(second, "take_turn", "deferred")

    site.call("PATCH", first, {"state": "failed"})
    site.await_task(second, "wait_for_review", "deferred")
    assert site.states("turns") == ["failed", "waiting"]

    site.urc2("cancel", "turns")
    site.await_end(second, "failed")
    site.urc2("run", "turns", "--config", "settings.toml", "--set", "review.budget=0")
    assert site.states("turns") == ["failed", "cancelled", "published"]


def test_a_wrong_form_fails_at_once_with_the_cause(site):
    site.add_toy("form")
    dag_run = site.trigger("form", set=["review.budgt={{ 6 * 7 }}"])
    site.await_end(dag_run, "failed")
    assert "review.budgt: no such setting" in site.failures(dag_run)
    assert max(task["try_number"] for task in site.tasks(dag_run)) == 1
    assert site.states("form") == []


def test_ingest_fails_on_a_dataset_that_is_nowhere(site):
    site.add_toy("tickets")
    form = {"logical_date": None, "conf": {"dataset": "tikets"}}
    started = site.call("POST", "/dags/urc2_ingest/dagRuns", form)
    site.await_end(dag_run := f"/dags/urc2_ingest/dagRuns/{started['dag_run_id']}", "failed")
    assert "Did you mean 'tickets'?" in site.failures(dag_run)
    assert max(task["try_number"] for task in site.tasks(dag_run)) == 1


@pytest.mark.models
def test_the_dag_and_the_command_decide_alike(site):
    config, votes = toy.write_models(site.folder), site.folder / "all.csv"
    for name in ("by-dag", "by-command"):
        site.add_toy(name)
    site.trigger("by-dag", config=str(config), replay_votes=str(votes))
    site.urc2("run", "by-command", "--config", config, "--replay-votes", votes)
    passes = site.states("by-command")
    assert len(passes) > 1

    def all_ended():
        return not site.call("GET", f"{CURATE}/dagRuns?state=queued&state=running")["dag_runs"]

    eventually(all_ended, "the chain", 600)
    assert site.states("by-dag") == passes
    assert {"llm", "replay"} <= set(site.decisions("by-dag")["decided_by"])
    assert_frame_equal(site.decisions("by-dag"), site.decisions("by-command"))


def test_rounds_dropped_into_the_inbox_are_curated_with_no_click(site):
    teachers = ", ".join(f'{{posteriors = "{file}"}}' for file in sorted(public("anli/posteriors").iterdir()))
    inbox = site.home / "inbox/anli"
    inbox.mkdir()
    settings = f'profile = "cpu"\nteachers = [{teachers}]\nllm.backend = "none"\nreview.budget = 0\n'
    (inbox / "settings.toml").write_text(settings)
    rounds = {name: public(f"anli/{name}/dev.jsonl").read_bytes() for name in ("R1", "R2", "R3")}
    for name, content in (rounds | {"R3": rounds["R3"][:300_000]}).items():
        (inbox / f"{name}.jsonl").write_bytes(content)
    (inbox / "broken.jsonl").write_text(
        '{"uid": "x", "context": "A text.", "hypothesis": "", "label": "e"}\n'
    )

    def curated():
        query = (
            "SELECT round, COUNT(*) AS n FROM current_labels WHERE dataset = 'anli' AND reason <> 'not_run'"
        )
        return site.sql(f"{query} GROUP BY round").set_index("round")["n"].to_dict()

    site.await_end(eventually(lambda: site.dag_runs("anli"), "the inbox to wake curation")[0])
    assert curated() == {"R1": 1000, "R2": 1000}
    assert [path.name for path in inbox.iterdir()] == ["R3.jsonl"]
    with (inbox / "R3.jsonl").open("ab") as copying:
        copying.write(rounds["R3"][300_000:])
    site.await_end(eventually(lambda: site.dag_runs("anli")[1:], "the second wake-up")[0])
    assert curated() == {"R1": 1000, "R2": 1000, "R3": 1200}
    assert site.states("anli") == ["published"] * 2
    [reason] = (site.home / "inbox/_refused").rglob("*.reason.txt")
    assert "anli/broken.jsonl, line 1" in reason.read_text()
    assert "Round R3 beside the earlier rounds" in site.urc2("status", "anli")


@pytest.mark.models
def test_an_unlabelled_round_in_the_inbox_is_labelled_and_then_curated(site):
    inbox = site.home / "inbox/topics"
    inbox.mkdir()
    (pd.get_dummies(topics.TRUTH) * 0.7 + 0.1).to_csv(site.folder / "knows.csv")
    (inbox / "settings.toml").write_text(
        f'profile = "cpu"\nteachers = [{{posteriors = "{site.folder}/knows.csv"}}]\nreview.budget = 0\n'
        '[label]\nencoders = ["sentence-transformers/all-MiniLM-L6-v2"]\n'
        "on_arrival = true\nbudget = 2\nwaves = 1\nsure = 1\n"
    )
    topics.write(inbox / "round.csv")
    query = "SELECT id FROM review_queue WHERE dataset = 'topics'"
    ids = eventually(lambda: site.sql(query)["id"].tolist(), "the labelling's review", 600)
    import_votes(
        site.workspace, "topics", toy.write_votes(site.folder / "t.csv", topics.TRUTH[ids].to_dict()), None
    )
    site.await_end(eventually(lambda: site.dag_runs("topics"), "curation", 600)[0])

    runs = site.sql("SELECT run_id, kind, state FROM run_summary WHERE dataset = 'topics' ORDER BY run_id")
    assert runs[["kind", "state"]].to_numpy().tolist() == [["label", "published"], ["curate", "published"]]
    labels = site.sql("SELECT * FROM current_labels WHERE dataset = 'topics'").set_index("id")
    assert (labels["label"] == topics.TRUTH[labels.index]).all()
    assert labels["decided_by"].value_counts().to_dict() == {"labeller": 70, "source": 24, "human": 2}
    assert (
        "72 labels from 26 seeds"
        in site.client.get(f"/urc2/datasets/topics/reports/{runs['run_id'][0]}").text
    )


def test_up_stays_on_loopback_keeps_its_secrets_and_stops_cleanly(site, postgres):
    family = psutil.Process(site.process.pid).children(recursive=True)
    sockets = [
        socket for socket in psutil.net_connections() if socket.pid in {process.pid for process in family}
    ]
    assert {tuple(socket.laddr) for socket in sockets if socket.status == "LISTEN"} == {
        ("127.0.0.1", site.port)
    }
    for path in ("/api/v2/dags", "/urc2/"):
        assert site.client.get(path, headers={"Authorization": ""}).status_code == 401
    site.urc2("up", code=2)

    assert site.stop() == 0
    assert not [process for process in family if process.is_running() and process.status() != "zombie"]
    for path in [
        site.folder / "up.log",
        *site.home.rglob("*.log"),
        *(site.home / "artifacts").rglob("*.json"),
    ]:
        text = path.read_text()
        assert site.password not in text, path
        assert postgres.password not in text, path
