"""Running one job of a pure stage in a process of its own: python -m urc2_tasks.runner.worker JOB.

JOB names a file under URC2_ARTIFACT_ROOT, which is all that the process is told.
"""

import gc
import json
import logging
import os
import sys
from pkgutil import resolve_name

from urc2_tasks import ca_bundles, home
from urc2_tasks.artifacts import CODE_VERSION, Store, fingerprint
from urc2_tasks.core.job import Job, Track, log_progress, naming_the_extra, quieten
from urc2_tasks.errors import DamagedError, InputError, Urc2Error
from urc2_tasks.permissions import let_group_write

log = logging.getLogger("urc2_tasks.runner.worker")


def save_job(store: Store, prefix: str, job: Job) -> str:
    name = f"{prefix}/{fingerprint(job)}.json"
    kind = f"{type(job).__module__.removeprefix('urc2_tasks.')}:{type(job).__name__}"
    store.write(name, json.dumps({"kind": kind, "job": job.model_dump(mode="json")}))
    return name


def execute(job: Job, store: Store, track: Track) -> None:
    quieten()
    with naming_the_extra():
        job.execute(store, track)
    if job.needs_models:
        gc.collect()  # Models sit in reference cycles, and the next job needs their memory.


def main(name: str) -> int:
    logging.basicConfig(format="%(message)s", stream=sys.stdout)
    logging.getLogger("urc2_tasks").setLevel(logging.INFO)
    try:
        _check_surroundings()
        let_group_write()
        with ca_bundles.unpacked():
            store = Store(home.artifact_root())
            execute(load_job(store, name), store, log_progress)
    except Urc2Error as error:
        log.error("%s", error)
        return error.job_code if isinstance(error, DamagedError) else error.exit_code
    return 0


def _check_surroundings() -> None:
    if (wanted := os.environ.get("URC2_VERSION", CODE_VERSION)) != CODE_VERSION:
        raise InputError(f"This image has urc2 {CODE_VERSION} and Airflow has {wanted}. Rebuild the image.")
    if os.environ.get("URC2_NEEDS_GPU"):
        with naming_the_extra():
            from urc2_tasks.models.device import gpu_problem
        if problem := gpu_problem():
            raise InputError(f"A GPU was requested for this container, and {problem}")


def load_job(store: Store, name: str) -> Job:
    """The run plans a step again if it cannot read one of its jobs."""
    try:
        saved = json.loads(store.read(name))
        kind: type[Job] = resolve_name(f"urc2_tasks.{saved['kind']}")
        return kind.model_validate(saved["job"])
    except (FileNotFoundError, ValueError, ImportError, AttributeError) as error:
        raise DamagedError(
            f"The job {store.url(name)} is gone, cut short or from another release."
        ) from error


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
