"""The tasks that only `urc2_label` has."""

from typing import Any

from airflow.sdk import BaseSensorOperator, Context

from urc2_airflow.assets import LABELLINGS
from urc2_airflow.driver import driving
from urc2_airflow.links import ReportLink, report_url
from urc2_airflow.notifications import notify
from urc2_airflow.operators import ShortOperator
from urc2_airflow.sensors import typed
from urc2_airflow.triggers import ReviewTrigger
from urc2_tasks.stages.order import LABELLING


class LabelReviewSensor(BaseSensorOperator):
    """Asks for votes wave by wave, for at most `review.timeout_hours`. A dry run ends here."""

    def execute(self, context: Context, event: object = None) -> None:
        from urc2_tasks.stages.labelling import asking, publish

        with driving(context) as driver:
            run, replay = driver.run, typed(context["params"]["replay_votes"])
            if run.record.is_complete:
                return
            run.require_active()
            if run.settings.dry_run:
                preview = driver.repairer.after(LABELLING, lambda: publish.preview(run, replay))
                self.log.info("%s", "\n".join(preview.lines()))
            elif driver.repairer.after(LABELLING, lambda: asking.begin(run, replay)):
                self.log.info("To review, open Review in the navigation, and there %s.", run.dataset.name)
                notify(driver.workspace, context)
                self.defer(trigger=ReviewTrigger(run.id), method_name="execute")


class LabelPublishOperator(ShortOperator):
    """Publishes the labels. Its Asset wakes `urc2_ingest`, which finds them due for curation."""

    operator_extra_links = (ReportLink(),)
    report_url = ""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"outlets": [LABELLINGS], **options})

    def execute(self, context: Context) -> None:
        from urc2_tasks.report import labelling
        from urc2_tasks.stages.labelling.publish import publish

        with driving(context) as driver:
            run = driver.run
            if not driver.owns_run or run.settings.dry_run:
                return
            driver.repairer.after(LABELLING, lambda: publish(driver.workspace.run(run.id)))
        self.report_url = report_url(run.dataset.name, run.id)
        self.log.info("%s", "\n".join(labelling.lines(*labelling.read(run.ledger, run.dataset, run.id))))
        self.log.info("Report: %s", self.report_url)
