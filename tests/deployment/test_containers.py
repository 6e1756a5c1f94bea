"""`make containers`: the Dockerfile's images and the compose set-up on a real engine. The tests share a site.

KEEP_IMAGES=folder keeps the layers for the next time. CUDA_IMAGE=1 also builds the image of several GB.
"""

import hashlib
import os
import secrets
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from tests import toy, wheel
from tests.airflow_side.site import Site
from tests.deployment import images
from tests.deployment.stack import Stack
from tests.servers import podman
from tests.servers.programs import eventually, program

pytestmark = [pytest.mark.containers, pytest.mark.xdist_group("containers")]

MODELS = "urc2_tasks.models.teacher.train, urc2_tasks.models.embedding, bitsandbytes, s3fs"


@pytest.fixture(scope="module")
def engine():
    with podman.running(os.environ.get("KEEP_IMAGES")) as engine:
        yield engine


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return images.copy_checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def local(checkout, tmp_path_factory):
    """The command line on SQLite, with no container."""
    folder = tmp_path_factory.mktemp("local")
    programs = wheel.install(wheel.build(folder), folder / "venv")
    return Site(programs, folder, URC2_DATABASE_URL=f"sqlite:///{folder}/ledger.db")


@pytest.fixture(scope="module")
def stack(engine, checkout, local, tmp_path_factory):
    program("catatonit")
    for target in ("airflow", "tasks-cpu"):
        images.build(engine, checkout, target)
    images.add_postgres(engine)
    stack = Stack(engine, checkout, tmp_path_factory.mktemp("stack"))
    stack.variables["HF_TOKEN"] = f"hf_{secrets.token_hex(12)}"

    local.models = toy.write_models(toy.write(local.folder / "inputs"))
    local.models.write_text(local.models.read_text() + "loop.max_iterations = 1\n")
    shutil.copytree(local.folder / "inputs/teacher", stack.hub / "team/teacher")
    stack.compose("build")
    stack.up()
    return stack


def drop_round(stack, local, name):
    """The teacher comes from the hub, and the LLM from a folder."""
    settings = local.models.read_text().replace('"teacher"', '"team/teacher"')
    for file in ("llm", "b.csv"):
        settings = settings.replace(f'= "{file}"', f'= "_inputs/{file}"')
    folder = stack.folder / name
    shutil.copytree(local.folder / "inputs", folder / "_inputs")
    (folder / "settings.toml").write_text(settings)
    shutil.copy(local.folder / "rows.csv", folder)
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, int(stack.variables.get("URC2_UID", 1000)), -1)
    folder.rename(stack.inbox / name)
    [dag_run] = eventually(lambda: stack.dag_runs(name), "the inbox to wake curation")
    stack.await_task(dag_run, "wait_for_review", "deferred")
    return dag_run


def vote(stack, name):
    stack.urc2("review", "import", name, f"/urc2/inbox/{name}/_inputs/all.csv")


def volume(engine, name):
    return Path(engine.client.inspect_volume(name)["Mountpoint"])


def trained(artifacts):
    [weights] = artifacts.glob("teachers/*/*/model.safetensors")
    return hashlib.sha256(weights.read_bytes()).hexdigest()


def jobs(engine):
    return [one for one in engine.seen if "urc2_tasks.runner.worker" in one["Config"]["Cmd"]]


@pytest.mark.parametrize(
    ("target", "has", "lacks"),
    [
        ("airflow", "urc2_airflow.dags, urc2_airflow.runners.docker", "torch"),
        ("tasks-cpu", f"{MODELS}, torch; assert not torch.version.cuda", "airflow"),
        ("tasks-cuda", f"{MODELS}, torch; assert torch.version.cuda", "airflow"),
    ],
    ids=lambda value: value if value in images.NAMES else "",
)
def test_an_image_has_its_half_only_and_is_not_root(engine, checkout, target, has, lacks):
    if target == "tasks-cuda" and not os.environ.get("CUDA_IMAGE"):
        pytest.skip("set CUDA_IMAGE=1 to download several GB")
    run = ("run", "--rm", "--network=none", images.build(engine, checkout, target))
    engine(*run, "python", "-c", f"import {has}")
    assert f"No module named '{lacks}'" in engine.attempt(*run, "python", "-c", f"import {lacks}").stderr
    engine(*run, "pip", "check")
    assert engine(*run, "id", "--user") == "1000\n"
    assert not engine(*run, "sh", "-c", "ls -d /pip/* /urc2/source; true")


def test_a_run_survives_a_container_killed_in_training_and_decides_as_a_local_run(stack, local, engine):
    dag_run = drop_round(stack, local, "far")
    vote(stack, "far")
    [training] = eventually(lambda: engine.client.containers(filters={"name": "urc2-refresh"}), "training")
    next(line for line in engine.client.logs(training, stream=True) if b"Train teacher:" in line)
    engine.client.kill(training)

    local.add_toy("near")
    local.urc2("run", "near", "--config", local.models, code=3)
    local.urc2("review", "import", "near", "inputs/all.csv")
    local.urc2("run", "near", "--config", local.models)
    stack.await_end(dag_run)

    [retried] = [task for task in stack.tasks(dag_run) if task["try_number"] > 1]
    assert (retried["task_id"], retried["try_number"]) == ("refresh", 2)
    killed = stack.log(dag_run, retried | {"try_number": 1})
    assert "ended with code 137: it was killed" in killed
    assert "Train teacher: 150 of 150" not in killed
    assert "Train teacher: 150 of 150" in stack.log(dag_run, retried)
    assert {"llm", "human"} <= set(stack.decisions("far")["decided_by"])
    assert_frame_equal(stack.decisions("far"), local.decisions("near"))
    assert trained(volume(engine, "urc2_artifacts") / "far") == trained(local.home / "artifacts/near")
    assert len(jobs(engine)) == 6
    for job in jobs(engine):
        assert job["Config"]["User"] == "1000:1000"
        assert {mount["Name"] for mount in job["Mounts"]} == {"urc2_artifacts", "urc2_models"}
        assert job["Name"].lstrip("/") not in engine.containers()


def test_the_commands_of_the_manual_work_in_a_service(stack):
    assert "published" in stack.urc2("status", "far")
    assert "Password" in stack.urc2("analyst", "ann")
    assert "database  ok" in stack.urc2("doctor", "far")


def test_no_secret_is_in_a_log_an_artifact_or_a_command_line(stack, engine):
    found = [line.rpartition(":")[2] for line in stack.read("/urc2/secrets/pgpass").split()]
    found += [stack.read("/urc2/secrets/admin-password")]
    found += [stack.within("cat", "/urc2/superuser/password", service="postgres")]
    described = str([{key: one[key] for key in ("Args", "Config")} for one in engine.seen])
    assert not [secret for secret in found if secret in described]

    token = stack.variables["HF_TOKEN"]
    assert f"HF_TOKEN={token}" in jobs(engine)[0]["Config"]["Env"]
    places = {
        "logs": stack.printed().encode(),
        "commands": str([one["Args"] for one in engine.seen]).encode(),
    }
    for name in ("urc2_home", "urc2_artifacts", "urc2_models"):
        places |= {path: path.read_bytes() for path in volume(engine, name).rglob("*") if path.is_file()}
    assert any(b"Train teacher" in content for content in places.values())
    for secret in [*found, token]:
        assert not [place for place, content in places.items() if secret.encode() in content]


def test_a_new_start_as_another_user_keeps_the_passwords_the_history_and_the_models(stack, local, engine):
    password = stack.read("/urc2/secrets/admin-password")
    stack.compose("down")
    assert not engine.containers()
    shutil.rmtree(stack.hub / "team")
    stack.variables |= {"URC2_UID": "1234", "URC2_GID": "1234", "URC2_GROUP": "2000", "HF_HUB_OFFLINE": "1"}
    for path in [stack.inbox, *stack.inbox.rglob("*")]:
        os.chown(path, 1234, 1234)
    stack.up()
    assert stack.read("/urc2/secrets/admin-password") == password
    assert stack.states("far") == ["published"]

    dag_run = drop_round(stack, local, "again")
    vote(stack, "again")
    stack.await_end(dag_run)
    assert_frame_equal(stack.decisions("again"), stack.decisions("far"))
    assert jobs(engine)[-1]["Config"]["User"] == "1234:2000"
    assert not stack.within("find", "/urc2/models", "-type", "d", "-not", "-writable")
