"""A run's routing and the LLM's answers, joined with the votes into what the maths judges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urc2_tasks import task
from urc2_tasks.methods import evidence
from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.methods.evidence import Ballots, Case, Evidence
from urc2_tasks.methods.gate import Audit
from urc2_tasks.methods.noise import class_mix
from urc2_tasks.methods.policy import Judgement
from urc2_tasks.stages.adjudicate import load_verdicts
from urc2_tasks.stages.case import load_side, rules_of
from urc2_tasks.stages.route import load_routed
from urc2_tasks.stages.workspace import Run

ACTIONS = {task.KEEP_HARD: evidence.KEEP_HARD, task.DROP: evidence.DROP, task.SKIP: evidence.SKIP}
GATE, LLM = "gate", "llm"
"""The kinds of audit."""


@dataclass(frozen=True)
class Docket:
    run: Run

    @cached_property
    def routed(self) -> pd.DataFrame:
        return load_routed(self.run)

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Under the belief policy an answer is evidence, and changes nothing by itself."""
        verdicts = load_verdicts(self.run, self.routed)
        if self.run.settings.routing.policy == "paper":
            return verdicts
        words = {"relabelled": "against_label", "confirmed": "for_label"}
        return verdicts.assign(outcome=verdicts["outcome"].replace(words))

    @cached_property
    def has_case(self) -> bool:
        return bool(self.routed["doubt"].notna().any())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Those of the case's examples, in its order."""
        return self.routed.iloc[self._examples[0]].reset_index(drop=True)

    @cached_property
    def case(self) -> Case:
        examples, trusted = self._with_llm(*self._examples), self._with_llm(*load_side(self.run, "trusted"))
        return Case(examples, trusted, class_mix(examples.given, len(self.run.dataset.task.classes)))

    def among(self, example_ids: "pd.Series[int] | pd.Index") -> Mask:
        return self.rows["example_id"].isin(example_ids).to_numpy()

    def judge(self, votes: pd.DataFrame, audited: pd.DataFrame | None = None) -> Judgement:
        audit = None
        if audited is not None and len(drawn := audited[audited["kind"] == GATE]):
            examples = _positions(self.rows, drawn["example_id"])
            audit = Audit(examples, drawn["label"].to_numpy(int), int(drawn["sampled"].sum()))
        editable = self.rows["doubt"].notna().to_numpy()
        rules = rules_of(self.run.settings)
        return Judgement(self.case, rules, editable, ballots_on(self.rows, votes)[0], audit)

    @cached_property
    def _examples(self) -> tuple[Ints, Evidence]:
        return load_side(self.run, "examples")

    def _with_llm(self, positions: Ints, known: Evidence) -> Evidence:
        answers = self.verdicts.dropna(subset="probabilities")
        found = _positions(self.routed.iloc[positions], answers["example_id"])
        probabilities = np.full(known.teachers.shape, np.nan)
        if (found >= 0).any():
            probabilities[found[found >= 0]] = answers.loc[found >= 0, "probabilities"].tolist()
        return known.with_llm(probabilities)


def ballots_on(rows: pd.DataFrame, votes: pd.DataFrame) -> tuple[Ballots, list[str]]:
    """With the name of each voter."""
    votes = votes[votes["example_id"].isin(rows["example_id"])]
    voters, names = pd.factorize(votes["voter"])
    answers = votes["answer"].map(ACTIONS).fillna(votes["label"]).to_numpy(int)
    return Ballots(_positions(rows, votes["example_id"]), voters.astype(int), answers), list(names)


def _positions(rows: pd.DataFrame, example_ids: "pd.Series[int]") -> Ints:
    return np.asarray(pd.Index(rows["example_id"]).get_indexer(pd.Index(example_ids)))
