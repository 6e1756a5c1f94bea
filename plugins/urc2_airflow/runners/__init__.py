"""Where a job runs: a local process, a Docker container or a Kubernetes pod."""

from pkgutil import resolve_name

from urc2_airflow.runners.base import Runner
from urc2_tasks.errors import InputError

KINDS = {"local": "local:LocalRunner", "docker": "docker:DockerRunner", "kubernetes": "kubernetes:PodRunner"}


def runner_class(name: str) -> type[Runner]:
    """Imported only when a job starts, so that parsing a DAG loads no provider."""
    try:
        kind: type[Runner] = resolve_name(f"{__name__}.{KINDS[name]}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"runner = {name} needs the `{name}` extra on Airflow's workers ({error})."
        ) from error
    return kind
