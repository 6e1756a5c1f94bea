import shutil

import pytest

from tests.deployment import compose, dockerfile
from tests.wheel import ROOT
from urc2_tasks.launcher.team import prepare


@pytest.fixture(scope="module")
def services():
    return compose.services()


def test_ports_are_on_loopback_and_no_password_is_given(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert not (value and name.endswith(("PASSWORD", "SECRET", "KEY", "TOKEN"))), name
            assert ":" not in value.partition("://")[2].rpartition("@")[0], name


def test_what_keeps_running_has_a_health_check_and_only_two_offline_helpers_are_root(services):
    assert all("healthcheck" in one for one in services.values() if one.get("restart") == "unless-stopped")
    roots = {name: one.get("network_mode") for name, one in services.items() if one.get("user") == "root"}
    assert roots == {"prepare": "none", "relay": "none"}
    for target in ("airflow", "tasks-cpu", "tasks-cuda"):
        assert dockerfile.instructions(target)[-1] == ("USER", "1000")


def test_only_the_scheduler_can_reach_the_engine(services):
    mounts = {name: {volume["source"] for volume in one["volumes"]} for name, one in services.items()}
    assert {name for name, sources in mounts.items() if "relay" in sources} == {
        "prepare",
        "relay",
        "scheduler",
    }
    assert [name for name, sources in mounts.items() if "/var/run/docker.sock" in sources] == ["relay"]


@pytest.mark.parametrize(
    ("overrides", "target", "gpus"),
    [((), "tasks-cpu", None), (["docker-compose.gpu.yml"], "tasks-cuda", "1")],
)
def test_jobs_start_from_the_image_that_is_built(overrides, target, gpus):
    services = compose.services(*overrides)
    environment = services["scheduler"]["environment"]
    assert environment["AIRFLOW__URC2__IMAGE"] == services["tasks"]["image"]
    assert (services["tasks"]["build"]["target"], environment.get("AIRFLOW__URC2__GPUS")) == (target, gpus)


def test_the_gpu_is_chosen_by_a_variable_and_the_override_file_still_counts(tmp_path):
    for file in ROOT.glob("docker-compose*.yml"):
        shutil.copy(file, tmp_path)
    (tmp_path / "docker-compose.override.yml").write_text("services: {llm: {image: ours}}")
    services = compose.services(folder=tmp_path, URC2_HARDWARE="gpu", URC2_CUDA="cu126")
    tasks, scheduler = services["tasks"], services["scheduler"]
    assert (tasks["build"]["target"], tasks["build"].get("args")) == ("tasks-cuda", {"CUDA": "cu126"})
    assert ("ARG", "CUDA=") in dockerfile.instructions("tasks-cuda")
    assert scheduler["environment"]["AIRFLOW__URC2__IMAGE"] == tasks["image"]
    assert not scheduler["depends_on"]["tasks"].get("required")
    assert "llm" in services


def test_jobs_join_the_services_network_and_postgresql_has_shared_memory(services):
    [network] = services["scheduler"]["networks"]
    assert services["scheduler"]["environment"].get("AIRFLOW__URC2__DOCKER_NETWORK") == f"urc2_{network}"
    assert int(services["postgres"]["shm_size"]) >= 2**30


def test_the_proxy_the_certificates_the_offline_flag_and_the_group_reach_the_scheduler(services):
    given = {"HTTPS_PROXY": "http://proxy:3128", "HF_HUB_OFFLINE": "1", "URC2_GROUP": "2000"}
    scheduler = compose.services(**given, NO_PROXY="llm", URC2_CA_BUNDLE="/ours.pem")["scheduler"]
    environment, mounts = (
        scheduler["environment"],
        {one["source"]: one["target"] for one in scheduler["volumes"]},
    )
    assert given.items() <= environment.items()
    assert {"llm", "api-server", "127.0.0.1"} <= set(environment["no_proxy"].split(","))
    assert environment["SSL_CERT_FILE"] == mounts["/ours.pem"]
    assert ("ENV", f"HF_HOME={mounts['models']}") in dockerfile.instructions("airflow")
    assert scheduler["group_add"] == ["2000"]
    assert "HF_ENDPOINT" not in services["scheduler"]["environment"]


def test_each_installation_has_its_own_secrets_and_keeps_them(tmp_path):
    def secrets_of(name):
        for volume in ("secrets", "superuser", "home", "artifacts", "inbox", "models"):
            (tmp_path / name / volume).mkdir(parents=True, exist_ok=True)
        prepare(tmp_path / name, tmp_path.stat().st_uid, tmp_path.stat().st_gid)
        files = list((tmp_path / name).glob("s*/*"))
        assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
        return {file.read_text() for file in files}

    first = secrets_of("one")
    assert secrets_of("one") == first
    assert not secrets_of("two") & first
