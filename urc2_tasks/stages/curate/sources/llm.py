"""Each LLM's answers as evidence."""

from typing import Self

import numpy as np
import pandas as pd

from urc2_tasks.config.llm import MAIN_LLM
from urc2_tasks.core.workspace import Run
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.stages.curate.llm.run_llm import RunLlm, llms_of
from urc2_tasks.stages.curate.sources import Source


class Llm(Source):
    def __init__(self, llm: RunLlm, verdicts: pd.DataFrame) -> None:
        super().__init__(llm.run)
        self.name, self._llm = llm.name, llm
        self._answers = verdicts[verdicts["source"] == llm.name].dropna(subset="probabilities")

    @classmethod
    def of(cls, run: Run, verdicts: pd.DataFrame) -> list[Self]:
        return [cls(llm, verdicts) for llm in llms_of(run)]

    @property
    def title(self) -> str:
        return self.run.settings.llm.model if self.name == MAIN_LLM else self.name

    def probabilities(self, rows: pd.DataFrame) -> Floats:
        found = np.full((len(rows), len(self.run.dataset.task.classes)), np.nan, order="F")
        own = self._answers[self._answers["example_id"].isin(rows["example_id"])]
        for answers in filter(len, (self._llm.answered_earlier(rows), own)):
            places = pd.Index(rows["example_id"]).get_indexer(answers["example_id"])
            found[places] = list(answers["probabilities"])
        return found
