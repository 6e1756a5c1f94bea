"""Many machines, containers and secrets. The tests share one site; the last searches what they left."""

import subprocess
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from pandas.testing import assert_frame_equal
from playwright.sync_api import expect

from tests import toy
from tests.airflow_side import team as team_site
from tests.browser import chromium, photograph, press
from tests.review.whole_day import Day
from tests.servers import postgres as postgres_server
from tests.servers.programs import eventually

pytestmark = [pytest.mark.airflow, pytest.mark.xdist_group("team")]


@pytest.fixture(scope="module")
def team(built, installed, postgres, s3, tmp_path_factory):
    with team_site.running(built, installed, tmp_path_factory.mktemp("team"), postgres, s3) as team:
        team.command_lines, done = set(), threading.Event()

        def watch():
            while not done.wait(0.5):
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        team.command_lines.add(" ".join(process.cmdline()))

        threading.Thread(target=watch, daemon=True).start()
        team.inputs = s3.new_prefix()
        team.models = toy.write_models(toy.write(team.folder / "inputs"))
        team.models.write_text(team.models.read_text() + "loop.max_iterations = 1\n")
        s3.fs.put(f"{team.folder}/inputs/", team.inputs, recursive=True)
        yield team
        done.set()


def mailed(team, subject):
    return eventually(
        lambda: [body for about, body in team.mail if about == subject], f"the mail {subject!r}"
    )


def test_a_dropped_round_is_curated_in_containers_as_it_is_locally(team):
    team.s3.fs.put(f"{team.folder}/inputs/", f"{team.inbox}/far/_inputs/", recursive=True)
    settings = team.models.read_text()
    for name in ("teacher", "llm", "b.csv"):
        settings = settings.replace(f'= "{name}"', f'= "_inputs/{name}"')
    team.s3.fs.pipe_file(f"{team.inbox}/far/settings.toml", settings.encode())
    team.s3.fs.put_file(str(team.folder / "rows.csv"), f"{team.inbox}/far/rows.csv")
    [dag_run] = eventually(lambda: team.dag_runs("far"), "the inbox to wake curation")
    team.await_task(dag_run, "wait_for_review", "deferred")
    assert "4 examples wait" in mailed(team, "A review of far is open")[0]
    team.urc2("review", "import", "far", "inputs/all.csv")

    on_s3, team.environment = team.environment, team.environment | {"URC2_ARTIFACT_ROOT": ""}
    team.add_toy("near")
    team.urc2("run", "near", "--config", team.models, code=3)
    team.urc2("review", "import", "near", "inputs/all.csv")
    team.urc2("run", "near", "--config", team.models)
    team.environment = on_s3
    team.await_end(dag_run)
    assert {"llm", "human"} <= set(team.decisions("far")["decided_by"])
    assert_frame_equal(team.decisions("far"), team.decisions("near"))
    assert team.s3.fs.exists(f"{team.root}/far/releases/latest.json")

    for worker in team_site.WORKERS:
        assert list((team.folder / worker).glob("logs/dag_id=urc2_curate/*/*")), f"{worker} ran no task"
        assert not list((team.folder / worker).rglob("*.parquet"))
    assert len(team.engine.seen) == 5
    assert not team.engine.containers()
    for job in team.engine.seen:
        assert job["Config"]["Image"].endswith("urc2-tasks:test")
        assert job["HostConfig"]["ShmSize"] == 2**30
        assert [mount["Destination"] for mount in job["Mounts"] if mount["RW"]] == ["/urc2/models"]
        given = [entry for entry in job["Config"]["Env"] if not entry.startswith("URC2_CA_")]
        assert f"HF_TOKEN={team.hub_token}" in given
        assert not [entry for entry in given if "postgres" in entry or "AIRFLOW" in entry]
    assert "Train teacher: 150 of 150" in team.log(dag_run, {"task_id": "refresh"})


@pytest.mark.parametrize("runner", ["docker", "kubernetes"])
def test_a_container_with_no_gpu_fails_at_once_and_says_so(team, runner):
    team.configure(runner=runner, gpus=1, model_cache="models")
    team.cluster.image_environment["CUDA_VISIBLE_DEVICES"] = ""
    team.add_toy(runner)
    dag_run = team.trigger(runner, config=f"{team.inputs}/models.toml")
    team.await_end(dag_run, "failed")
    assert max(task["try_number"] for task in team.tasks(dag_run)) == 1
    run = team.sql(f"SELECT * FROM run_summary WHERE dataset = '{runner}'").iloc[0]
    assert run["state"] == "failed"
    assert "A GPU was requested for this container" in run["note"]
    assert "A GPU was requested" in mailed(team, f"Run {run['run_id']} of {runner} failed")[0]
    if runner == "kubernetes":
        spec = team.cluster.requests[-1]["spec"]
        assert spec["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
        assert spec["volumes"][0]["persistentVolumeClaim"] == {"claimName": "models"}
        assert spec["volumes"][-1] == team_site.SCRATCH["volumes"][0]
        assert spec["securityContext"]["runAsNonRoot"]


def test_a_pod_calibrates_with_no_gpu_and_leaves_nothing_behind(team):
    team.configure(runner="kubernetes", gpus=1)
    team.add_toy("pods")
    dag_run = team.trigger(
        "pods", config=f"{team.inputs}/settings.toml", replay_votes=f"{team.inputs}/all.csv"
    )
    team.await_end(dag_run)
    assert team.states("pods") == ["published"]
    assert "limits" not in team.cluster.requests[-1]["spec"]["containers"][0]["resources"]
    assert (team.cluster.pods, team.cluster.secrets) == ({}, {})


def test_marking_a_run_failed_frees_its_dataset_through_the_connection(team):
    team.add_toy("marked")
    dag_run = team.trigger("marked", config=f"{team.inputs}/settings.toml")
    team.await_task(dag_run, "wait_for_review", "deferred")
    team.call("PATCH", dag_run, {"state": "failed"})
    eventually(lambda: team.states("marked") == ["failed"], "the listener", 30)


def logged_in(team, page, name, *roles):
    if roles:
        user = {"username": name, "password": team.password, "first_name": "A", "last_name": "A"}
        user |= {"email": f"{name}@example.org", "roles": [{"name": role} for role in roles]}
        team.client.post("/auth/fab/v1/users", json=user).raise_for_status()
    page.goto(f"{team.url}/")
    page.locator("#username").fill(name)
    page.locator("#password").fill(team.password)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/auth/" not in url)
    return page


def test_a_reviewer_logs_in_clears_the_queue_by_keyboard_and_the_run_finishes(team):
    team.add_toy("desk")
    dag_run = team.trigger("desk", config=f"{team.inputs}/settings.toml")
    at = "/urc2/datasets/desk"
    team.client.post(f"{at}/team", json={"login": "ada", "role": "reviewer"}, timeout=60).raise_for_status()
    team.await_task(dag_run, "wait_for_review", "deferred")

    with chromium(team.url) as page:
        logged_in(team, page, "ada", "Reviewer")
        page.get_by_role("link", name="Review", exact=True).press("Enter")
        desk = page.frame_locator("iframe")
        expect(desk.locator(".card")).to_have_count(1)
        desk.locator(".card").get_by_role("link", name="Review").press("Enter")
        expect(desk.locator(".text")).to_contain_text("hard0")
        for closed in (f"{at}/lead", "/urc2/datasets/far", "/api/v2/dags", f"/api/v2{dag_run}/taskInstances"):
            assert page.request.get(team.url + closed).status == 403, closed
        press(page, desk, "3", "2", "u", "1", "h", "d")
        team.await_end(dag_run)
    votes = team.sql("SELECT voter FROM vote_history WHERE dataset = 'desk'")
    assert set(votes["voter"]) == {"ada"}
    decided = team.decisions("desk").set_index("id").loc[toy.ASKED]
    assert decided["outcome"].tolist() == ["confirmed", "relabelled", "kept_hard", "dropped"]


def test_a_lead_and_two_reviewers_do_a_whole_day_in_the_browser(team):
    team.configure(runner="local")
    at = "/urc2/datasets/day"
    assert httpx.get(team.url + at, trust_env=False, timeout=60).status_code == 401
    with chromium(team.url) as page:
        admin = logged_in(team, page, "admin")
        people = [("lea", "Reviewer", "User"), ("ann", "Reviewer"), ("bo", "Reviewer")]
        lea, ann, bo = (logged_in(team, page.of_another_person(), *one) for one in people)
        day = Day(f"{team.url}/urc2", team.folder, team.inputs, admin, lea, [ann, bo])
        day.upload()
        day.configure()
        for login, role in [("lea", "lead"), ("ann", "reviewer"), ("bo", "lead")]:
            team.client.post(f"{at}/team", json={"login": login, "role": role}).raise_for_status()

        bo.goto(f"{day.at}/act/start")
        bo.get_by_role("button", name="Start the run").click()
        expect(bo.locator("#alert")).to_contain_text("Airflow does not let you trigger the DAG urc2_curate")
        team.client.post(f"{at}/team", json={"login": "bo", "role": "reviewer"}).raise_for_status()
        ann.get_by_role("link", name="Review", exact=True).press("Enter")
        expect(ann.frame_locator("iframe").locator(".card")).to_have_count(1)
        photograph(ann, "airflow")
        for closed in (f"{at}/lead", f"{at}/overview", "/urc2/datasets/far", "/api/v2/dags"):
            assert ann.request.get(team.url + closed).status == 403, closed

        for part in (day.curate, day.certify, day.download, day.take_back):
            part()
        lea.goto(f"{team.url}/plugin/review")
        for link in ("day", "DAG run"):
            lea.frame_locator("iframe").get_by_role("link", name=link, exact=True).first.click()
        lea.wait_for_url("**/dags/urc2_erase/runs/*")
    assert set(team.sql("SELECT voter FROM vote_history WHERE dataset = 'day'")["voter"]) == {"ann", "bo"}
    assert team.sql("SELECT approved_by FROM run_summary WHERE dataset = 'day'").dropna().size == 1
    found = team.call("GET", "/dags/~/dagRuns?limit=100&order_by=run_after&run_id_pattern=day")["dag_runs"]
    kinds = ["curate"] * 3 + ["approve", "certify", "classes", "undo", "erase"]
    expected = [("urc2_upload", "admin"), *((f"urc2_{kind}", "lea") for kind in kinds)]
    found = [one for one in found if one["dag_run_id"].startswith("desk__")]
    assert [(one["dag_id"], one["triggering_user_name"]) for one in found] == expected
    assert found[3]["note"] == f"[Run {day.run} of day]({day.at}/overview)"


def test_a_refusal_is_mailed_with_its_text_as_text(team):
    team.s3.fs.pipe_file(f"{team.inbox}/far/bad.csv", b"id,text,label\nx,fine,<b>{{ 6 * 7 }}\n")
    assert "&lt;b&gt;{{ 6 * 7 }}" in mailed(team, "The inbox refused a file")[0]
    assert team.s3.fs.glob(f"{team.inbox}/_refused/far/*-bad.csv.reason.txt")


def test_no_secret_is_in_a_log_a_database_an_artifact_a_pod_or_a_command_line(team, postgres):
    pg_dump = postgres_server.binaries() / "pg_dump"
    lines, databases = (
        "\n".join(team.command_lines),
        {"Airflow": team.airflow_database, "ledger": team.ledger},
    )
    places = {
        # Airflow's holds the serialised DAGs, XComs, rendered fields, triggers and encrypted Connections.
        name: subprocess.check_output(
            [pg_dump, url.replace(f":{postgres.password}", "")], env={"PGPASSWORD": postgres.password}
        )
        for name, url in databases.items()
    }
    places |= {path: path.read_bytes() for path in team.folder.rglob("*.log")}
    places |= team.s3.fs.cat(team.root, recursive=True, on_error="omit")
    commands = [job["Config"]["Cmd"] for job in team.engine.seen]
    places |= {"commands": f"{lines} {commands}".encode(), "pods": str(team.cluster.requests).encode()}
    assert b"urc2_tasks.runner.worker" in places["commands"]
    assert b"Score with teacher" in places["Airflow"]
    assert [path for path in places if str(path).endswith("manifest.json")]
    for secret in (
        postgres.password,
        team.hub_token,
        team.password,
        team.s3.credentials["AWS_SECRET_ACCESS_KEY"],
    ):
        assert not [place for place, content in places.items() if secret.encode() in content]
