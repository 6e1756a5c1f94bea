"""A task's hold on the ledger's run, and its means of running that run's jobs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.sdk import Context

from urc2_airflow.deployment import Deployment, in_task
from urc2_airflow.ownership import find_run, no_pointless_retries, owner_of
from urc2_airflow.runners import runner_class
from urc2_airflow.runners.base import Runner
from urc2_tasks.errors import RunEndedError, Urc2Error
from urc2_tasks.runner.pipeline import PIPELINES, Pipeline

if TYPE_CHECKING:
    from urc2_tasks.core.job import Job
    from urc2_tasks.core.workspace import Run, Workspace
    from urc2_tasks.runner.repair import Repairer

Result = TypeVar("Result")


@dataclass
class Driver:
    context: Context
    deployment: Deployment
    workspace: "Workspace"
    run: "Run"
    _runner: Runner | None = None

    @property
    def owns_run(self) -> bool:
        """False for a trigger whose work another run had just done."""
        return self.run.record.owner == owner_of(self.context["dag_run"])

    @property
    def pipeline(self) -> Pipeline:
        return PIPELINES[self.run.record.kind]

    def after_scoring(self, work: "Callable[[Run], Result]") -> Result:
        """Do work that reads what the steps before the review have made."""
        return self.repairer.after(self.pipeline.before_review, lambda: work(self.run))

    @property
    def repairer(self) -> "Repairer":
        from urc2_tasks.runner.repair import Repairer

        return Repairer(self.workspace, self.run.id, lambda job: self.launch(self.save(job)))

    def save(self, job: "Job") -> dict[str, Any]:
        from urc2_tasks.runner.worker import save_job

        file = save_job(self.run.store, self.run.key("jobs"), job)
        about = {"title": job.title, "file": file, "output": job.output}
        return about | {"models": job.needs_models, "short": job.is_short}

    def launch(self, job: dict[str, Any]) -> None:
        """Run a saved job to its end, or until the run is cancelled."""
        self.run.require_active()
        if "output" in job and self.run.store.find(job["output"]):
            return
        options = self.deployment.options
        if job.get("short") and options.runner == "local" and not options.python:
            self._do_here(job)
            return
        ended: list[RunEndedError] = []

        def give_up(error: RunEndedError) -> None:
            ended.append(error)
            self.stop()

        self._runner = runner_class(options.runner)(self.deployment, self.context, job)
        try:
            with self.run.heartbeat(give_up):
                self._runner.run()
        finally:
            if ended:
                raise ended[0]

    def _do_here(self, job: dict[str, Any]) -> None:
        from urc2_tasks.core.job import log_progress
        from urc2_tasks.runner.worker import execute, load_job

        with self.run.heartbeat(lambda _: None):
            execute(load_job(self.run.store, job["file"]), self.run.store, log_progress)
        self.run.require_active()

    def stop(self) -> None:
        if self._runner:
            self._runner.stop()


@contextmanager
def driving(context: Context) -> Iterator[Driver]:
    with no_pointless_retries():
        deployment = in_task()
        workspace = deployment.workspace()
        run = find_run(workspace, owner_of(context["dag_run"])) or _joined(workspace, context)
        yield Driver(context, deployment, workspace, run)


def _joined(workspace: "Workspace", context: Context) -> "Run":
    run_id = context["ti"].xcom_pull(task_ids="take_turn")
    if run_id is None or (run := workspace.run(run_id)).record.state != "published":
        raise Urc2Error("This DAG run has no run in the ledger. Do all workers use the same ledger?")
    return run
