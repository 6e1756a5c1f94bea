"""What a job's container is given."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import certifi
import psutil
import pytest

from tests.airflow_side.without_scheduler import call, device_requests, launch, pod
from tests.servers import kubernetes_api, podman
from tests.servers.programs import eventually
from tests.wheel import ROOT

pytestmark = pytest.mark.xdist_group("runners")

JOB = """
import json, os, socket, ssl
from urc2_tasks.runner import worker

def look(*_):
    trusted = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"]).get_ca_certs()
    seen = {{"trusted": len(trusted), "environment": dict(os.environ), "group": os.getgid()}}
    seen["interfaces"] = [name for _, name in socket.if_nameindex()]
    json.dump(seen, open({file!r}, "w"))

worker.load_job, worker.execute = lambda *_: None, look
raise SystemExit(worker.main("job.json"))
"""


@pytest.fixture(scope="module")
def shared_engine():
    with podman.running() as engine:
        engine.docker = engine.borrow_host("urc2-tasks", Path(sys.executable).parent, ROOT)
        yield engine


@pytest.fixture
def engine(shared_engine):
    yield shared_engine
    shared_engine.empty()
    shared_engine.seen.clear()


def in_container(engine, folder, function, *arguments, **variables):
    options = {
        "URC2_DATABASE_URL": f"sqlite:///{folder}/ledger.db",
        "URC2_ARTIFACT_ROOT": str(folder / "artifacts"),
        "AIRFLOW__URC2__RUNNER": "docker",
        "AIRFLOW__URC2__DOCKER_NETWORK": "none",
        "AIRFLOW__URC2__DOCKER": json.dumps(engine.docker),
    }
    return call(folder, function, *arguments, **options | variables)


def test_a_container_gets_the_network_the_proxy_the_certificates_and_the_group(engine, tmp_path, monkeypatch):
    for name in ("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    passed = {"HTTPS_PROXY": "http://ann:secret@127.0.0.1:9", "no_proxy": "llm", "HF_HUB_OFFLINE": "1"}
    bundle, file = Path(certifi.where()), tmp_path / "artifacts/seen.json"
    ending = in_container(
        *(engine, tmp_path, launch, JOB.format(file=str(file))),
        **passed,
        SSL_CERT_FILE=str(bundle),
        URC2_GROUP="2000",
    )
    assert ending == [0, ""]
    seen = json.loads(file.read_text())
    assert passed.items() <= seen["environment"].items()
    assert seen["interfaces"] == ["lo"]
    assert seen["trusted"] == bundle.read_text().count("BEGIN CERTIFICATE")
    assert "AWS_CA_BUNDLE" not in seen["environment"]
    assert (file.stat().st_uid, seen["group"], file.stat().st_mode & 0o060) == (os.getuid(), 2000, 0o060)
    assert not engine.containers()


def test_a_failed_container_gives_its_code_and_its_last_lines(engine, tmp_path):
    assert in_container(engine, tmp_path, launch, "print('No such model'); exit(2)") == [2, "No such model"]
    assert not engine.containers()


def test_a_retry_removes_the_container_that_the_last_try_left(engine, tmp_path):
    script = "import pathlib, time; time.sleep(0 if pathlib.Path({!r}).exists() else 300)"
    script = script.format(str(again := tmp_path / "artifacts/again"))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(in_container, engine, tmp_path, launch, script)
        [left] = eventually(lambda: first.done() or engine.client.containers(), "the first try", 120)
        [worker] = [one for one in psutil.Process().children() if "launch" in one.cmdline()]
        worker.kill()
    assert [one["Id"] for one in engine.client.containers()] == [left["Id"]]
    again.touch()
    assert in_container(engine, tmp_path, launch, script) == [0, ""]
    assert not engine.containers()


def test_gpus_are_asked_of_the_engine(engine, tmp_path):
    [wanted] = in_container(engine, tmp_path, device_requests, AIRFLOW__URC2__GPUS="2")
    assert (wanted["Count"], wanted["Capabilities"]) == (2, [["gpu"]])


def test_a_pod_that_shares_the_workers_files_runs_as_the_worker_and_takes_more_volumes(tmp_path):
    more = {
        "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        "volume_mounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        "env_from": [{"configMapRef": {"name": "ours"}}],
    }
    cluster = {"config_file": str(tmp_path / "kubeconfig"), "in_cluster": False}
    with kubernetes_api.running(tmp_path / "kubeconfig", {}):
        spec = call(
            *(tmp_path, pod),
            URC2_DATABASE_URL=f"sqlite:///{tmp_path}/ledger.db",
            AIRFLOW__URC2__RUNNER="kubernetes",
            AIRFLOW__URC2__ARTIFACT_VOLUME="artifacts",
            AIRFLOW__URC2__KUBERNETES=json.dumps(more | cluster),
        )["spec"]
    [container] = spec["containers"]
    found = [spec["volumes"][-1:], container["volumeMounts"][-1:], container["envFrom"][-1:]]
    assert found == list(more.values())
    account = spec["securityContext"]
    assert (account["runAsUser"], account["fsGroup"]) == (os.getuid(), os.getgid())
