"""`make drill`: each fault strikes a run on real Airflow and PostgreSQL, which must end as if it had not."""

import time

import psutil
import pytest
from pandas.testing import assert_frame_equal

from tests import toy
from tests.airflow_side.site import CURATE, UpSite
from tests.servers import postgres as postgres_server
from tests.servers.programs import eventually, kill_family
from urc2_tasks.runner import pipeline

pytestmark = [pytest.mark.drill, pytest.mark.xdist_group("drill")]

# Starts each job, with a limit on the size of its files while the file `full` exists.
PYTHON = '#!/bin/sh\n[ -e "{folder}/full" ] && ulimit -f 16\nexec "{python}" "$@"\n'


@pytest.fixture(scope="module")
def database():
    with postgres_server.running() as server:
        yield server


@pytest.fixture(scope="module")
def site(installed, database, tmp_path_factory):
    from tests.tiny_teachers import tiny_teacher

    folder = tmp_path_factory.mktemp("drill")
    (folder / "python").write_text(PYTHON.format(folder=folder, python=installed / "python"))
    (folder / "python").chmod(0o755)
    options = {
        "URC2__PYTHON": str(folder / "python"),
        "URC2__RETRY_SECONDS": "2",
        "URC2__SWEEP_MINUTES": "600",
        "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "15",
        "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    }
    site = UpSite(
        installed, folder, database, **{f"AIRFLOW__{name}": value for name, value in options.items()}
    )
    toy.write_models(folder)
    tiny_teacher(folder / "teacher", "roberta")  # With no head, so that the first stage has work too.
    with (folder / "models.toml").open("a") as settings:
        settings.write("loop.max_iterations = 1\ncheckpoint_minutes = 0.005\n")
    site.start()
    yield site
    site.stop()


class Run:
    def __init__(self, site, name):
        self.site, self.name = site, name
        self.artifacts = site.home / "artifacts" / name
        site.add_toy(name)

    def trigger(self):
        self.dag_run = self.site.trigger(self.name, config=str(self.site.folder / "models.toml"))
        return self.dag_run

    def task(self, name):
        return next(task for task in self.site.tasks(self.dag_run) if task["task_id"] == name)

    def await_running(self, name):
        deadline = time.monotonic() + 600
        while not ((task := self.task(name))["state"] == "running" and task["pid"]):
            assert task["state"] not in ("success", "failed", "skipped", "upstream_failed"), task
            assert time.monotonic() < deadline, task
            time.sleep(0.1)
        return task

    def await_review(self):
        self.site.await_task(self.dag_run, "wait_for_review", "deferred")
        asked = self.site.sql(f"SELECT id FROM review_queue WHERE dataset = '{self.name}' ORDER BY id")["id"]
        self.answers = list(zip(asked, ["blue", "red", "keep-hard", "drop"], strict=True))

    def vote(self, part=slice(None)):
        self.site.urc2(
            "review",
            "import",
            self.name,
            toy.write_votes(self.site.folder / "v.csv", dict(self.answers[part])),
        )

    def finish(self):
        self.site.await_end(self.dag_run)
        site, ours = self.site, f"WHERE dataset = '{self.name}'"
        assert site.states(self.name) == ["published"]
        votes = "SELECT COUNT(*) FROM votes JOIN voters ON voters.id = voter_id"
        assert (
            site.sql(f"{votes} WHERE dataset_id = (SELECT id FROM datasets WHERE name = '{self.name}')").iloc[
                0, 0
            ]
            == toy.BUDGET
        )
        events = site.call("GET", "/assets/events?limit=100")["asset_events"]
        assert len([event for event in events if event["extra"].get("dataset") == self.name]) == 1
        return site.decisions(self.name), site.sql(
            f"SELECT metric, value FROM run_metrics {ours} ORDER BY 1, 2"
        )

    def logs(self, task):
        folder = self.site.home / f"airflow/logs/dag_id=urc2_curate/run_id={self.dag_run.rpartition('/')[2]}"
        return "".join(path.read_text() for path in folder.glob(f"task_id={task}/**/*.log"))


@pytest.fixture(scope="module")
def undisturbed(site):
    run = Run(site, "calm")
    run.trigger()
    run.await_review()
    run.vote()
    decisions, metrics = run.finish()
    assert {"llm", "human"} <= set(decisions["decided_by"])
    return decisions, metrics


@pytest.fixture
def run(site, undisturbed, request):
    return Run(site, request.node.name.removeprefix("test_")[:40])


def assert_undisturbed(run, undisturbed):
    for found, expected in zip(run.finish(), undisturbed, strict=True):
        assert_frame_equal(found, expected)


def test_the_worker_is_killed_in_every_stage(site, run, undisturbed):
    # The paper's policy puts the LLM to no trial, whose job is that of `adjudicate` with other examples.
    stages = [step.stage for step in pipeline.CURATE.steps if step.stage != "try_llm"]
    run.trigger()
    for stage in stages:
        if stage == "refresh":
            run.await_review()
            run.vote()
        worker = psutil.Process(run.await_running(stage)["pid"]).parent()
        if stage in ("train", "refresh"):
            while not list(run.artifacts.glob("checkpoints/*/*/manifest.json")):
                assert run.task(stage)["state"] == "running"
        else:
            while len(worker.children(recursive=True)) < 2:  # The task, and its job.
                assert worker.children()
                time.sleep(0.05)
        kill_family(worker.pid)
    kill_family(psutil.Process(run.await_running("publish")["pid"]).ppid())
    assert_undisturbed(run, undisturbed)
    assert {run.task(stage)["try_number"] for stage in stages} == {2}
    assert all("Resuming after step" in run.logs(stage) for stage in ("train", "refresh"))


def test_all_of_airflow_is_killed_during_the_review(site, run, undisturbed):
    run.trigger()
    run.await_review()
    run.vote(slice(2))
    kill_family(site.process.pid)
    site.process.wait()
    run.vote()
    site.start()
    assert_undisturbed(run, undisturbed)


def test_postgresql_restarts_in_a_stage_and_in_the_review(site, run, undisturbed, database):
    run.trigger()
    run.await_running("score")
    database.control("stop")
    time.sleep(15)
    database.control("start")
    run.await_review()
    run.vote(slice(2))
    database.control("restart")
    run.vote()
    assert_undisturbed(run, undisturbed)


def test_artifacts_are_truncated(site, run, undisturbed):
    def truncate(pattern):
        [path, *_] = sorted(run.artifacts.glob(pattern), key=lambda path: -path.stat().st_mtime)
        path.write_bytes(path.read_bytes()[:100])

    run.trigger()
    run.await_running("score")
    truncate("teachers/*/*/model.safetensors")
    run.await_review()
    for pattern in (
        "runs/*/snapshot/*/rows.parquet",
        "scores/*/*/*/rows.parquet",
        "runs/*/routing/manifest.json",
    ):
        truncate(pattern)
    run.vote()
    assert_undisturbed(run, undisturbed)
    assert all("Making it again" in run.logs(task) for task in ("score", "wait_for_review"))


def test_the_artifact_store_runs_out_of_space(site, run, undisturbed):
    run.trigger()
    run.await_review()
    (site.folder / "full").touch()
    run.vote()
    eventually(
        lambda: run.task("refresh")["state"] == "up_for_retry" or run.task("refresh")["try_number"] > 1,
        "a retry",
    )
    (site.folder / "full").unlink()
    assert_undisturbed(run, undisturbed)
    assert "File too large" in run.logs("refresh")


def test_two_triggers_at_once_and_cleared_tasks(site, run, undisturbed):
    def clear(task):
        body = {"dry_run": False, "only_failed": False, "include_downstream": True, "task_ids": [task]}
        site.call(
            "POST", f"{CURATE}/clearTaskInstances", body | {"dag_run_id": run.dag_run.rpartition("/")[2]}
        )

    both = [run.trigger(), run.trigger()]
    first = (
        "SELECT owner FROM runs JOIN datasets ON datasets.id = dataset_id "
        f"WHERE state = 'waiting' AND datasets.name = '{run.name}'"
    )
    owner = eventually(lambda: site.sql(first)["owner"].tolist(), "the review", 600)[0]
    [run.dag_run] = [dag_run for dag_run in both if dag_run.rpartition("/")[2] in owner]
    run.await_review()
    run.vote(slice(2))
    clear("snapshot")
    site.await_task(run.dag_run, "wait_for_review", "deferred")
    run.vote()
    for dag_run in both:
        site.await_end(dag_run)
    clear("take_turn")
    assert_undisturbed(run, undisturbed)
    assert run.task("publish")["try_number"] == 2
