"""python -m benchmarks.int8 DATA [--model NAME]... [--only NAME]... [--pairs N] [--prompts N]

The teachers and the LLM in int8 beside URC²'s own fp32, and whether the precision `auto` would take it.
The check and the fit see other pairs than those that are compared.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from benchmarks.speed.llm import made_cases
from benchmarks.speed.subjects import Subjects
from benchmarks.training import read_splits
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.hf_logprobs import LabelScorer
from urc2_tasks.models.llm.int8_reading import CHECKED, FITTED, Int8Reader, shares_of
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.data import Texts
from urc2_tasks.models.teacher.score import ScoringPrecision, choose_precision, score
from urc2_tasks.presets import NLI
from urc2_tasks.teachers.score import PRECISION_SAMPLE

AFTER_THE_SPEED_ROW = 512


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    model: Annotated[list[str] | None, typer.Option(help="In place of the cpu profile's.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="ANLI, SNLI, SICK or LLM.")] = None,
    pairs: int = 1000,
    prompts: int = 48,
) -> None:
    subjects = Subjects(data, "cpu", False, model or [])
    print(subjects.hardware)
    if not only or "LLM" in only:
        found = _compare_llm(subjects, prompts)
        print(f"{subjects.settings.llm.model}, {prompts} prompts: {found}", flush=True)
    for name in subjects.teachers if only != ["LLM"] else ():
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
    return f"auto takes {chosen}; {_difference(found, exact, slow / quick)}"


def _compare_llm(subjects: Subjects, count: int) -> str:
    settings = subjects.settings.llm.under("belief").model_copy(update={"precision": "fp32"})
    llm = LocalLlm(resolve(settings.model), settings, device="cpu", seed=0)
    template = PromptTemplate(settings, NLI.task)
    cases = made_cases(subjects, count + FITTED + CHECKED, settings)
    prompts = [llm.encode(template.prompt(*case)) for case in cases]
    reader = Int8Reader(plain := LabelScorer(llm, template.spellings()), lambda: count)
    reader.read(prompts[count:])
    with subjects.measured() as check:
        if not (plain.takes_int8 and reader.try_int8()):
            return "auto takes fp32"
    with subjects.measured() as slow:
        exact = shares_of(plain.read(prompts[:count]))
    with subjects.measured() as quick:
        found = shares_of(reader.read(prompts[:count]))
    gain = slow.seconds / quick.seconds
    return f"auto takes int8 in {check.seconds:.0f} s; {_difference(found, exact, gain)}"


def _difference(found: np.ndarray, exact: np.ndarray, gain: float) -> str:
    drift = np.abs(found - exact).max(axis=1)
    agreement = np.mean(found.argmax(axis=1) == exact.argmax(axis=1))
    return (
        f"int8 is {gain:.2f}× as fast, with the same class on {agreement:.1%}; "
        f"drift {drift.mean():.4f}, at most {drift.max():.3f}"
    )


if __name__ == "__main__":
    typer.run(main)
