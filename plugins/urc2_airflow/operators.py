"""The short steps of a run, which work on the Airflow worker beside the ledger."""

import logging
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context

from urc2_airflow.assets import LABELLINGS, RELEASES, release_asset
from urc2_airflow.deployment import in_task
from urc2_airflow.driver import driving
from urc2_airflow.forms import checked_params
from urc2_airflow.links import ReportLink, report_url
from urc2_airflow.ownership import actor_of, no_pointless_retries, recorded

if TYPE_CHECKING:
    from urc2_tasks.core.workspace import Run
    from urc2_tasks.ledger.runs import Kind


class ShortOperator(BaseOperator):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"execution_timeout": timedelta(hours=2), **options})


class StepOperator(ShortOperator):
    """Does the step named like the task, and returns the jobs of the stage that follows it."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        with driving(context) as driver:
            *before, step = driver.pipeline.up_to(self.task_id)
            jobs = driver.repairer.after(before, lambda: step.jobs(driver.run))
            return [driver.save(job) for job in jobs]


class ApproveOperator(ShortOperator):
    """Approves the run that the form names, in the name of whoever triggered the DAG."""

    def execute(self, context: Context) -> None:
        from urc2_tasks.stages.curate import approval

        with no_pointless_retries():
            form, workspace = checked_params(context), in_task().workspace()
            with recorded(
                workspace, name := workspace.dataset(form["dataset"].strip()).name, context
            ) as record:
                approval.grant(approval.waiting_run(workspace, name, form["run"]), actor_of(context))
                record.done([f"Run {form['run']} is approved."])


class UploadOperator(ShortOperator):
    """Ingests a file that waits at the desk, in the name of whoever triggered the DAG."""

    def execute(self, context: Context) -> None:
        from urc2_tasks.datasets.settings import check_name
        from urc2_tasks.runner.background import take_file

        with no_pointless_retries():
            form, deployment = checked_params(context), in_task()
            check_name(form["dataset"])
            with recorded(workspace := deployment.workspace(), form["dataset"], context) as record:
                record.done(lines := take_file(workspace, deployment.inbox(), form, actor_of(context)))
        self.log.info("%s", "\n".join(lines))


class PublishOperator(ShortOperator):
    """Publishes, emits the dataset's Asset, and returns the arguments that trigger the next pass, if any."""

    operator_extra_links = (ReportLink(),)
    report_url = ""

    def __init__(self, *, kind: "Kind", **options: Any) -> None:
        """A labelling's Asset wakes `urc2_ingest`, which finds the labels due for curation."""
        assets = (
            {"outlets": [LABELLINGS]} if kind == "label" else {"inlets": [RELEASES], "outlets": [RELEASES]}
        )
        super().__init__(**assets | options)

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from urc2_tasks.report import labelling

        with driving(context) as driver:
            if not driver.owns_run or driver.run.settings.dry_run:
                return []
            run, pipeline = driver.run, driver.pipeline
            release = driver.repairer.after(
                pipeline.steps, lambda: pipeline.publish(driver.workspace.run(run.id))
            )
        self.report_url = report_url(run.dataset.name, run.id)
        self.log.info("Report: %s", self.report_url)
        if run.record.kind == "label":
            self.log.info("%s", "\n".join(labelling.lines(*labelling.read(run.ledger, run.dataset, run.id))))
        else:
            self._announce(context, run)
        if release is None:
            return []
        if release.stop_reason:
            self.log.info("The chain ends here: %s", release.stop_reason)
            return []
        conf = {
            "dataset": run.dataset.name,
            "follows_run": run.id,
            "replay_votes": context["params"]["replay_votes"],
        }
        return [{"trigger_run_id": f"after_run_{run.folder}", "conf": conf}]

    def _announce(self, context: Context, run: "Run") -> None:
        """The run's certificate, and the release that it has made the latest, if it has."""
        from urc2_tasks.core.releases import describe
        from urc2_tasks.ledger.results import certificates, curations
        from urc2_tasks.report.certificates import statement

        with run.ledger.read() as connection:
            found = certificates.of_run(connection, run.dataset, run.id)
            released = (
                run.id if run.record.kind == "curate" else certificates.freed_release(connection, run.id)
            )
            release = curations.release_of(connection, run.dataset, released) if released else None
        if found:
            self.log.log(
                logging.WARNING if found.met is False else logging.INFO, "%s", " ".join(statement(found))
            )
        if release is None:
            return
        facts = describe(run.store, release.artifact)
        # A task that was cleared must not start the training DAGs a second time.
        announced = context["inlet_events"][RELEASES].after(run.record.created_at.isoformat())
        if not (found and found.held) and not any(
            (event.extra or {}).get("url") == facts["url"] for event in announced
        ):
            context["outlet_events"][RELEASES].add(release_asset(run.dataset.name), extra=facts)
        self.log.info("Release: %s", facts["url"])
