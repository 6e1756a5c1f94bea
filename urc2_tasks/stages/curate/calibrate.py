"""Choosing between current and refreshed teachers, calibrating them, and measuring before and after."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from urc2_tasks.artifacts import Facts, Store, save_table
from urc2_tasks.core.job import Job, Track
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.results.analyses import as_table
from urc2_tasks.memory import give_back
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.calibration.pooling import as_binary
from urc2_tasks.stages.curate.analyses import Comparison
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.metrics import Phase
from urc2_tasks.stages.snapshot import with_erasures
from urc2_tasks.teachers.calibrators import Calibrator, Method, chosen_method, fit_calibrator
from urc2_tasks.teachers.promotion import PromotionResult, compare
from urc2_tasks.teachers.score import Scoring
from urc2_tasks.teachers.train import usable


class Calibration(BaseModel):
    """The facts of a run's calibration, or of its release."""

    temperature: float | None
    """That of the teachers' mean, whichever calibrator is chosen. None with no dev set."""
    calibration: Calibrator | None = None
    verdicts: dict[str, PromotionResult] = {}
    """On the refreshed teachers that had to be no worse."""

    @property
    def calibrator(self) -> Calibrator:
        if self.calibration or self.temperature is None:
            return self.calibration or Calibrator()
        return Calibrator(method="temperature", temperature=self.temperature)  # From an earlier version.


class CalibrateJob(Job):
    snapshot: str
    decisions: str
    before: Scoring
    after: Scoring
    high_e: float
    method: Method = "temperature"
    only_if_no_worse: bool = False
    seed: int = 0
    erased: tuple[int, ...] = ()
    is_short = True

    @property
    def needs_models(self) -> bool:
        return False

    def fill(self, store: Store, track: Track, folder: Path) -> Facts:
        """Before means the earlier teachers on the earlier labels; after, the promoted on the curated."""
        given = with_erasures(store.table(self.snapshot, without=self.task.stored_columns), self.erased)
        decisions, names = store.table(self.decisions), list(self.before.teachers)
        rows = curated(given, decisions[~decisions["example_id"].isin(self.erased)])
        before, after, verdicts = self._choose(store, rows)
        given, rows = (one.drop(columns=["id", "text_hash", "twin"]) for one in (given, rows))
        give_back(len(rows))
        was, now = (
            Phase(names, *one, self.high_e, self.seed, self.task) for one in [(before, given), (after, rows)]
        )
        both = Comparison(was, now, self.method, self.task)
        metrics = [phase.metrics.assign(phase=name) for name, phase in both.phases.items()]
        save_table(folder, pd.concat(metrics), "metrics")
        save_table(folder, both.intervals(), "intervals")
        save_table(folder, as_table(both.analyses()), "analyses")
        scored = ~np.isnan(after).any(axis=(0, 2))
        dev = usable(now.rows, "dev").to_numpy() & now.scored
        examples = now.teachers[:, dev], now.labels[dev]
        calibrator = fit_calibrator(self.method, *examples)
        calibrator.multi_label = self.task.is_multi_label
        calibrated = list(calibrator.apply(after[:, scored]))
        save_table(folder, given[["example_id"]][np.asarray(scored)].assign(teacher_probabilities=calibrated))
        temperature = fit_calibrator("temperature", *examples).temperature if dev.any() else None
        return Calibration(temperature=temperature, calibration=calibrator, verdicts=verdicts).model_dump()

    def _choose(self, store: Store, rows: pd.DataFrame) -> tuple[Floats, Floats, dict[str, PromotionResult]]:
        """The scores of the teachers that were current, and of those that are to be."""
        before, _, unseen = self.before.with_flags(store, rows, self.task)
        after, _ = self.after.load(store, rows, self.task)
        old, new = self.before.teachers, self.after.teachers
        changed = {name: layer for layer, name in enumerate(old) if new[name] != old[name]}
        if not (changed and self.only_if_no_worse):
            return before, after, {}
        dev = usable(rows, "dev").to_numpy()
        # A dev set that came later may hold texts that a current teacher has learnt by heart.
        dev = dev & unseen if (dev & unseen).any() else dev
        labels, both = rows["label"].to_numpy()[dev], [before[:, dev], after[:, dev]]
        if self.task.is_multi_label:
            labels, both = self.task.indicators(labels).ravel().astype(int), list(map(as_binary, both))
        verdicts = compare(changed, both[0], both[1], labels, self.method, self.seed)
        refused = [layer for name, layer in changed.items() if not verdicts[name].promoted]
        after[refused] = before[refused]
        return before, after, verdicts


def plan_calibration(run: Run) -> list[Job]:
    job = CalibrateJob(
        title="Calibrate",
        output=run.key("calibration"),
        task=run.dataset.task,
        snapshot=run.key("snapshot"),
        decisions=run.key("decisions"),
        before=run.frozen("scores-before", Scoring),
        after=run.frozen("scores-after", Scoring),
        high_e=run.settings.loop.high_e,
        method=chosen_method(run.settings),
        only_if_no_worse=run.settings.policy.has_belief,
        seed=run.settings.seed,
        erased=tuple(run.erased()),
    )
    return [job]
