"""The short steps, which run on the Airflow worker beside the ledger."""

from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context

from urc2_airflow.assets import RELEASES, release_asset
from urc2_airflow.ownership import driving
from urc2_tasks.stages.order import AFTER_REVIEW, BEFORE_REVIEW

STEPS = {step.name: step for step in BEFORE_REVIEW + AFTER_REVIEW}
TIME_LIMIT = timedelta(hours=2)


class StepOperator(BaseOperator):
    """Does the step named like the task, and returns the jobs of the stage that follows it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"execution_timeout": TIME_LIMIT, **options})

    def execute(self, context: Context) -> list[dict[str, str]]:
        from urc2_tasks.stages.worker import save_job

        step, saved = STEPS[self.task_id], []
        with driving(context) as run:
            for job in step.jobs(run):
                saved.append({"title": job.title, "file": save_job(run.store, run.key("jobs"), job)})
        return saved


class PublishOperator(BaseOperator):
    """Publishes, emits the dataset's Asset, and returns the arguments that trigger the next pass, if any."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"execution_timeout": TIME_LIMIT, "outlets": [RELEASES], **options})

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from urc2_tasks.stages.publish import publish
        from urc2_tasks.stages.release import describe

        with driving(context) as run:
            release = publish(run)
        facts = describe(run.store, release.artifact)
        context["outlet_events"][RELEASES].add(release_asset(run.dataset.name), extra=facts)
        self.log.info("Release: %s", facts["url"])
        if release.stop_reason:
            self.log.info("The chain ends here: %s", release.stop_reason)
            return []
        conf = {
            "dataset": run.dataset.name,
            "follows_run": run.id,
            "replay_votes": context["params"]["replay_votes"],
        }
        return [{"trigger_run_id": f"after_run_{run.folder}", "conf": conf}]
