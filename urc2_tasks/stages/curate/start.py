"""A curation's first step: freeze its examples and teachers, and plan the folds that judge out of sample."""

import logging

from urc2_tasks.core.job import Job
from urc2_tasks.core.workspace import Run
from urc2_tasks.stages.crossfit import name_rare_classes, plan_folds
from urc2_tasks.stages.curate.sources.label_files import check_ids
from urc2_tasks.stages.curate.time_estimate import announce
from urc2_tasks.stages.snapshot import current_teacher, load_snapshot, save_snapshot
from urc2_tasks.teachers.resolve import ResolvedModels
from urc2_tasks.teachers.spec import Ensemble
from urc2_tasks.teachers.train import plan_training, training_jobs

log = logging.getLogger(__name__)


def snapshot(run: Run) -> list[Job]:
    save_snapshot(run)
    check_ids(run)
    ensemble = run.freeze("teachers-before", lambda: judging_ensemble(run), Ensemble)
    announce(run)
    return training_jobs(run, ensemble)


def judging_ensemble(run: Run) -> Ensemble:
    members = run.frozen("sources", ResolvedModels).members
    rows = load_snapshot(run, texts=any(member.trainable for member in members))
    name_rare_classes(run, rows)
    current = {member.name: current_teacher(run, member) for member in members}
    if headless := [member for member in members if not current[member.name].can_score]:
        log.info(
            "These teachers first learn the classes from the given labels: %s.",
            ", ".join(m.name for m in headless),
        )
        current |= plan_training(run, headless, rows)
    folds = plan_folds(run, current, rows) if run.settings.policy.has_belief else {}
    return Ensemble(teachers=current, folds=folds)
