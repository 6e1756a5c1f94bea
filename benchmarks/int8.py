"""python -m benchmarks.int8 DATA [--model NAME]... [--pairs N]

Scoring in int8 beside URC²'s own fp32, and whether `scoring.precision = "auto"` would take it.
The check and the fit see other pairs than those that are compared.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from benchmarks.speed.subjects import Subjects
from benchmarks.training import read_splits
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import Texts
from urc2_tasks.models.teacher.score import ScoringPrecision, choose_precision, score
from urc2_tasks.teachers.score import PRECISION_SAMPLE

AFTER_THE_SPEED_ROW = 512


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    model: Annotated[list[str] | None, typer.Option(help="In place of the cpu profile's.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="ANLI, SNLI or SICK.")] = None,
    pairs: int = 1000,
) -> None:
    subjects = Subjects(data, "cpu", False, model or [])
    print(subjects.hardware)
    for name in subjects.teachers:
        with subjects.model(name) as checkpoint:
            classifier = Classifier(checkpoint, subjects.settings.max_length, subjects.target)
        for title, texts in _data_sets(subjects, pairs + PRECISION_SAMPLE):
            if not only or title in only:
                found = _compare(subjects, classifier, texts)
                print(f"{name}, {pairs:,} pairs of {title}: {found}", flush=True)


def _data_sets(subjects: Subjects, count: int) -> Iterator[tuple[str, Texts]]:
    yield "ANLI", subjects.anli(count, start=AFTER_THE_SPEED_ROW).texts
    snli = pd.read_json(subjects.data / "snli/snli_1.0_dev.jsonl.gz", lines=True)
    snli = snli.sample(count, random_state=0)
    yield "SNLI", [snli["sentence1"].tolist(), snli["sentence2"].tolist()]
    sick = read_splits(subjects.data / "sick/SICK.txt", subjects.settings.seed)[0]
    yield "SICK", [column[:count] for column in sick.texts]


def _compare(subjects: Subjects, classifier: Classifier, texts: Texts) -> str:
    settings, head = subjects.settings.scoring, tuple(range(classifier.model.config.num_labels))
    sample = [column[:PRECISION_SAMPLE] for column in texts]
    chosen = choose_precision(classifier, sample, settings, settings.shard_size)

    def run(precision: ScoringPrecision, rows: slice) -> tuple[np.ndarray, float]:
        some, budget = [column[rows] for column in texts], settings.token_budget
        with subjects.measured() as cost:
            found, _ = score(classifier, head, some, precision, budget, lambda *_: None, sample)
        return found, cost.seconds

    run("int8", slice(1))  # The fit, if the check has not made it.
    exact, slow = run("fp32", slice(PRECISION_SAMPLE, None))
    found, quick = run("int8", slice(PRECISION_SAMPLE, None))
    drift = np.abs(found - exact).max(axis=1)
    agreement = np.mean(found.argmax(axis=1) == exact.argmax(axis=1))
    return (
        f"auto takes {chosen}; int8 is {slow / quick:.2f}× as fast, with the same class on {agreement:.1%}; "
        f"drift {drift.mean():.4f}, at most {drift.max():.3f}"
    )


if __name__ == "__main__":
    typer.run(main)
