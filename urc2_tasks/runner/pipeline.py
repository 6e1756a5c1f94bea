"""The order of each kind of run, written down once for the DAGs and for the command line.

This module names the code and imports it only when it runs, so that Airflow can parse the DAGs quickly.
"""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from urc2_tasks.core.job import Job
    from urc2_tasks.core.workspace import Run
    from urc2_tasks.ledger.results.curations import Release
    from urc2_tasks.ledger.runs import Kind


def _load(name: str) -> Any:
    return resolve_name(f"urc2_tasks.{name}")


@dataclass(frozen=True)
class Step:
    """Short work beside the ledger, which hands out the jobs of the pure stage that follows it."""

    name: str
    """Of its function, and of its task."""
    module: str
    stage: str
    plan: str | None = None
    """The artifact in which it freezes what it planned."""
    needs_models: bool = True

    def jobs(self, run: "Run") -> "list[Job]":
        """Do the step, and return those of its jobs that are not done yet."""
        if run.record.is_complete:
            return []
        run.require_active()
        run.begin_step(self.name)
        return [job for job in _load(f"{self.module}:{self.name}")(run) if run.store.find(job.output) is None]


@dataclass(frozen=True)
class Pipeline:
    """A run takes the run lock, does `before_review`, waits for people, does `after_review` and publishes."""

    kind: "Kind"
    command: str
    before_review: tuple[Step, ...]
    after_review: tuple[Step, ...]
    planner: str
    """Makes the `Planner` of the run's review."""
    previewer: str
    publisher: str
    approver: str | None = None

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.before_review + self.after_review

    def load(self) -> None:
        """Import its code now."""
        steps = (f"{step.module}:{step.name}" for step in self.steps)
        for name in filter(None, [*steps, self.planner, self.previewer, self.publisher, self.approver]):
            _load(name)

    def up_to(self, task_id: str) -> tuple[Step, ...]:
        """The steps as far as the one that has this name, or whose stage has."""
        last = next(n for n, step in enumerate(self.steps) if task_id in (step.name, step.stage))
        return self.steps[: last + 1]

    def review(self, run: "Run", replay: str | Path | None) -> bool:
        """Ask for the next wave of votes once the last is in, and say whether the run must wait."""
        return bool(_load(self.planner)(run).review(replay))

    def widen_for_file(self, run: "Run") -> None:
        _load(self.planner)(run).widen_for_file()

    def preview(self, run: "Run", replay: str | Path | None) -> Any:
        """The end of a dry run. Its `lines` say what a real one would change."""
        found = _load(self.previewer)(_load(self.planner)(run), replay)
        run.end_dry_run()
        return found

    def waits_for_approval(self, run: "Run") -> bool:
        return bool(self.approver and _load(self.approver)(run))

    def publish(self, run: "Run") -> "Release | None":
        """Only a curation has a release."""
        release: Release | None = _load(self.publisher)(run)
        return release


CURATE = Pipeline(
    kind="curate",
    command="run",
    before_review=(
        Step("snapshot", "stages.curate.start", stage="train", plan="teachers-before"),
        Step("plan_scores", "teachers.score", stage="score", plan="scores-before"),
        Step("route", "stages.curate.route", stage="try_llm"),
        Step("plan_questions", "stages.curate.route", stage="adjudicate"),
    ),
    after_review=(
        Step("decide", "stages.curate.refresh", stage="refresh", plan="teachers-refreshed"),
        Step("plan_rescores", "stages.curate.refresh", stage="rescore", plan="scores-after"),
        Step("plan_calibration", "stages.curate.calibrate", stage="calibrate", needs_models=False),
    ),
    planner="stages.curate.policies:policy_of",
    previewer="stages.curate.preview:preview",
    approver="stages.curate.approval:begin",
    publisher="stages.curate.publish:publish",
)
LABEL = Pipeline(
    kind="label",
    command="label",
    before_review=(
        Step("gather", "stages.label.seeds", stage="embed", plan="scores-before"),
        Step("plan_trial", "stages.label.ask_llm", stage="try_llm"),
        Step("plan_questions", "stages.label.ask_llm", stage="ask_llm"),
    ),
    after_review=(),
    planner="stages.label.acquisition:LabelPlanner",
    previewer="stages.label.publish:preview",
    publisher="stages.label.publish:publish",
)
CERTIFY = Pipeline(
    kind="certify",
    command="certify",
    before_review=(
        Step("snapshot", "stages.certify.start", stage="train", plan="teachers-before"),
        Step("plan_scores", "teachers.score", stage="score", plan="scores-before"),
    ),
    after_review=(),
    planner="stages.certify.review:Certifier",
    previewer="stages.certify.publish:preview",
    publisher="stages.certify.publish:publish",
)
PIPELINES = {one.kind: one for one in (CURATE, LABEL, CERTIFY)}
