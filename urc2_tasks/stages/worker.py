"""Running one job of a pure stage in a process of its own: python -m urc2_tasks.stages.worker JOB.

JOB names a file under URC2_ARTIFACT_ROOT, which is all that the process is told.
"""

import gc
import json
import logging
import os
import sys
import time

from urc2_tasks import home
from urc2_tasks.artifacts import Store, fingerprint
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.stages.adjudicate import AdjudicateJob
from urc2_tasks.stages.calibrate import CalibrateJob
from urc2_tasks.stages.job import Job, Track
from urc2_tasks.stages.score import ScoreJob
from urc2_tasks.stages.train import TrainJob
from urc2_tasks.task import Progress

log = logging.getLogger("urc2_tasks.stages.worker")

KINDS: dict[str, type[Job]] = {
    kind.__name__: kind for kind in (TrainJob, ScoreJob, AdjudicateJob, CalibrateJob)
}
MODELS_EXTRA = {"accelerate", "bitsandbytes", "sentence_transformers", "sklearn", "torch", "transformers"}
NO_MODELS = "Running models needs the `models` extra: pip install '.[models]' in the URC² checkout."
QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}
REPORT_EVERY = 15
"""Seconds between progress lines in a log."""


def save_job(store: Store, prefix: str, job: Job) -> str:
    name = f"{prefix}/{fingerprint(job)}.json"
    store.write(name, json.dumps({"kind": type(job).__name__, "job": job.model_dump(mode="json")}))
    return name


def execute(job: Job, store: Store, track: Track) -> None:
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    try:
        job.execute(store, track)
    except ModuleNotFoundError as error:
        if error.name in MODELS_EXTRA:
            raise InputError(NO_MODELS) from error
        raise
    gc.collect()  # Models sit in reference cycles, and the next job needs their memory.


def log_progress(title: str) -> Progress:
    last = -float("inf")

    def report(done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last >= REPORT_EVERY:
            last = time.monotonic()
            log.info("%s: %d of %d", title, done, total)

    return report


def main(name: str) -> int:
    logging.basicConfig(format="%(message)s", stream=sys.stdout)
    logging.getLogger("urc2_tasks").setLevel(logging.INFO)
    store = Store(home.artifact_root())
    saved = json.loads(store.read(name))
    try:
        execute(KINDS[saved["kind"]].model_validate(saved["job"]), store, log_progress)
    except Urc2Error as error:
        log.error("%s", error)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
