"""What a policy must say."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import analyses, curations, findings
from urc2_tasks.ledger.review import queue
from urc2_tasks.memory import give_back
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.uncertainty import Uncertainty
from urc2_tasks.stages.certificate import doubt
from urc2_tasks.stages.curate.decisions import curated
from urc2_tasks.stages.curate.drift import record_differences
from urc2_tasks.stages.curate.error_estimates import make_findings
from urc2_tasks.stages.curate.evidence import RunEvidence
from urc2_tasks.stages.curate.llm.run_llm import Plan, RunLlm
from urc2_tasks.stages.curate.policies.exclusions import Exclusions
from urc2_tasks.stages.review import Planner
from urc2_tasks.stages.review_state import ReviewBatch, ReviewState
from urc2_tasks.teachers.score import Scoring, judging_scores

log = logging.getLogger(__name__)

Fall = Callable[[str, str, bool, str], float]
"""How much a metric fell in a run, by subject, split, whether calibrated, and name."""


class Policy(Planner):
    """It routes, asks and decides. How it asks is `Planner.next_wave`."""

    name: ClassVar[str]

    def __init__(self, run: Run) -> None:
        self.run, self.evidence = run, RunEvidence(run)

    @abstractmethod
    def give_reasons(self, first: Exclusions, teachers: Floats, measured: Uncertainty) -> None:
        """To the examples that have none yet."""

    @abstractmethod
    def route(self, folder: Path, rows: pd.DataFrame, routing: pd.DataFrame, teachers: Floats) -> None:
        """Fill in the lanes of `routing`, as far as they are known before any LLM is asked."""

    @abstractmethod
    def plan_trial(self, llm: RunLlm) -> Plan: ...

    @abstractmethod
    def plan_questions(self, llm: RunLlm) -> Plan:
        """The trials of all LLMs are done."""

    @abstractmethod
    def decide(self, review: ReviewState) -> tuple[pd.DataFrame, Judgement | None]:
        """The run's decisions, and the belief behind them if there is one."""

    @abstractmethod
    def improves(self, fall: Fall, *, calmer: bool, promoted: bool) -> bool:
        """Whether the chain goes on. `calmer` says that fewer examples have a high epistemic uncertainty."""

    def conclude(self, review: ReviewState) -> dict[str, pd.DataFrame]:
        """The tables of the run's artifact `decisions`, in which the decisions are `rows`."""
        decisions, judgement = self.decide(review)
        give_back(len(self.rows))
        tables = {"rows": decisions} | make_findings(self.evidence, review, judgement)
        if judgement:
            rows = curated(self.evidence.rows, decisions)
            tables[doubt.TABLE] = doubt.doubt_table(rows, judgement.decisions)
        return tables

    @property
    def rows(self) -> pd.DataFrame:
        return self.evidence.routed

    def llm_calls(self) -> pd.DataFrame:
        return self.evidence.verdicts

    def llm_trials(self) -> analyses.Rows:
        """What came of each LLM's trial."""
        return iter(())

    def review(self, replay: str | Path | None) -> bool:
        self.record_routing()
        return super().review(replay)

    def record_routing(self) -> None:
        """Once the LLMs have answered, as only then are the lanes known."""
        run = self.run
        with run.ledger.read() as connection:
            if curations.is_routed(connection, run.id):
                return
        rows, calls, trials = self.rows, self.llm_calls(), analyses.as_table(self.llm_trials())
        with run.writing() as connection:
            if not curations.is_routed(connection, run.id):
                curations.add_routings(connection, run.id, rows)
                curations.add_llm_calls(connection, run.dataset, run.id, calls)
                analyses.append(connection, run.id, trials)
                record_differences(connection, run, rows)
        log.info("Of %d examples, %d went to the LLM.", len(rows), (rows["lane"] == "llm").sum())

    def ask(self, connection: Connection, number: int, wave: ReviewBatch) -> None:
        """Even an empty wave takes the place of what earlier curations left open."""
        run, rows = self.run, wave.requests[["example_id"]].merge(self.rows)
        # Each teacher's probabilities go with the request, so that the desk needs no artifact store.
        names = run.frozen("scores-before", Scoring).teachers
        scores: Any = judging_scores(run, rows)[0].swapaxes(0, 1) if len(rows) else []
        teachers: Any = [dict(zip(names, its.round(4).tolist(), strict=True)) for its in scores]
        findings.add_audited(connection, run.dataset, run.id, wave.audited)
        if wave.reliabilities is not None:
            findings.add(connection, run.dataset, run.id, {"reliabilities": wave.reliabilities})
        queue.ask(
            connection, run.dataset, wave.requests.assign(teachers=teachers), run_id=run.id, wave=number
        )
