"""[Files of probabilities](files.md#probabilities) by id, from a model that ran elsewhere."""

from contextlib import ExitStack
from typing import Self

import pandas as pd

from urc2_tasks.artifacts import Store
from urc2_tasks.config import TeacherSettings
from urc2_tasks.errors import InputError, some
from urc2_tasks.formats.probabilities import read_posteriors
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.teachers.spec import Files, Pin, ScoreRequest, Teacher, probability_columns


class ProbabilityFileTeacher(Teacher):
    setting = Files
    trains = False
    reads_texts = False
    has_prior_knowledge = True

    @classmethod
    def resolve(cls, entry: TeacherSettings, dataset: Dataset, store: Store, pin: Pin, encoding: str) -> Self:
        with ExitStack() as copies:
            paths = [copies.enter_context(store.fetched(name)) for name in entry.source]
            ids, probabilities = read_posteriors(paths, dataset.task, encoding)
        table = pd.DataFrame(probabilities, columns=probability_columns(len(dataset.task.classes)))
        key = store.put_table(f"{dataset.name}/posteriors", table.assign(id=ids))
        base = Checkpoint(source=", ".join(entry.source), digest=key)
        return cls(dataset=dataset.name, kind=entry.kind, base=base)

    def score(self, request: ScoreRequest) -> tuple[Floats, bool]:
        cause = f"The teacher {request.name} is a file of probabilities by id"
        if request.ids is None:
            raise InputError(f"{cause}, and these rows have no id column. Name one with --column id=NAME.")
        ids, known = pd.Index(request.ids), request.store.table(self.base.digest).set_index("id")
        if len(missing := ids[~ids.isin(known.index)]):
            raise InputError(
                f"{cause}, and lacks {len(missing):,} of these rows: {some(missing, len(missing))}. "
                "Add them to it and run again, or use only models as teachers."
            )
        request.progress(len(ids), len(ids))
        return known.loc[ids, probability_columns(len(request.task.classes))].to_numpy(), False
