"""Each LLM of a curation, and the plans of its two stages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from pydantic import BaseModel

from urc2_tasks.config import LlmSettings
from urc2_tasks.config.llm import MAIN_LLM
from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.results import curations
from urc2_tasks.ledger.results import llm as calls
from urc2_tasks.ledger.review import team
from urc2_tasks.models.llm.types import OVER_SPENDING_CAP, Usage
from urc2_tasks.teachers.resolve import PinnedLlm, ResolvedModels

TRIAL, QUESTIONS = STAGES = "trial", "verdicts"
"""Named as the artifacts that hold their answers."""


class Plan(BaseModel):
    example_ids: list[int] = []
    """In the order of asking, so the spending cap cuts off the last."""
    why_not: str | None = None
    """Set if the LLM is to be asked nothing more. `report.words.LLM_TRIALS` explains each."""


@dataclass(frozen=True)
class RunLlm:
    run: Run
    name: str
    position: int
    """0 for [llm], and from 1 for the others in the order of the settings."""
    settings: LlmSettings
    pinned: PinnedLlm

    @property
    def title(self) -> str:
        return "the LLM" if self.name == MAIN_LLM else f"the LLM {self.name}"

    @cached_property
    def guidelines(self) -> str:
        """The paper's prompt has none, and asks for no reason."""
        if not (self.settings.guidelines and self.run.settings.policy.has_belief):
            return ""
        with self.run.ledger.read() as connection:
            return team.guidelines_at(connection, self.run.dataset, self.run.id).strip()

    @property
    def gives_reasons(self) -> bool:
        is_cheap = self.settings.backend == "openai" and self.settings.answer_format == "json"
        return is_cheap and self.settings.reasons and self.run.settings.policy.has_belief

    @cached_property
    def spent_before(self) -> Usage:
        """What had gone from its spending cap when the run began."""
        with self.run.ledger.read() as connection:
            used = Usage(*calls.tokens_before(connection, self.run.record.chain_id, self.run.id, self.name))
        return used + self.pinned.probed

    @cached_property
    def earlier_answers(self) -> pd.DataFrame:
        """Those of the chain's earlier runs. New demonstrations would have them all paid for again."""
        run = self.run
        with run.ledger.read() as connection:
            found = calls.answered_before(connection, run.record.chain_id, run.id, self.name)
        alike = [
            one for one in set(found["run_id"]) if run.dataset.at_run(one).class_ids == run.dataset.class_ids
        ]
        return found[found["run_id"].isin(alike)].astype({"example_id": int, "text_hash": str})

    def answered_earlier(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of these rows of the snapshot, with the `probabilities`."""
        found = rows[["example_id", "text_hash"]].astype({"text_hash": str}).merge(self.earlier_answers)
        return found.drop_duplicates("example_id", keep="last")

    def key(self, artifact: str) -> str:
        return self.run.key(self._own(artifact))

    def freeze_plan(self, stage: str, make: Callable[[], Plan]) -> Plan:
        return self.run.freeze(self._own(f"{stage}-plan"), lambda: self._recorded(stage) or make(), Plan)

    def plan(self, stage: str) -> Plan:
        recorded = None if self.run.store.find(self.key(f"{stage}-plan")) else self._recorded(stage)
        return recorded or self.run.frozen(self._own(f"{stage}-plan"), Plan)

    def _own(self, artifact: str) -> str:
        return f"{artifact}-{self.position}" if self.position else artifact

    def _recorded(self, stage: str) -> Plan | None:
        """Once the ledger has the lanes, a repair must not plan again by today's votes."""
        with self.run.ledger.read() as connection:
            if not curations.is_routed(connection, self.run.id):
                return None
            if (asked := calls.of_run(connection, self.run.id)).empty:
                return Plan(example_ids=[] if stage == TRIAL else calls.lane(connection, self.run.id))
        ours = (asked["source"] == self.name) & (asked["trial"] == (stage == TRIAL))
        return Plan(
            example_ids=asked.loc[ours & (asked["outcome"] != OVER_SPENDING_CAP), "example_id"].tolist()
        )


def llms_of(run: Run) -> list[RunLlm]:
    pinned, policy = run.frozen("sources", ResolvedModels).llms, run.settings.routing.policy
    return [
        RunLlm(run, name, position, settings.under(policy), pinned[name])
        for position, (name, settings) in enumerate(run.settings.llms.items())
        if name in pinned
    ]
