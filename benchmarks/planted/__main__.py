"""Plant errors in 20% of the training labels of Banking77 and SICK, and curate them with the cpu profile.

python -m benchmarks.planted DATA [--only banking77|sick]... [--seeds N] [--artifacts FOLDER]

DATA holds banking77/train.csv, banking77/test.csv and sick/SICK.txt.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks.planted import figures
from benchmarks.planted.figures import Figures
from benchmarks.planted.product import Project, ingested
from benchmarks.planted.rounds import NOISES, Corpus, Noise, banking77, sick

VOTE_SHARE = 0.1
NO_VOTES = ("review.budget=0", "refresh.enabled=false")


class Name(StrEnum):
    BANKING77 = "banking77"
    SICK = "sick"


@dataclass(frozen=True)
class Setup:
    read: Callable[[Path], Corpus]
    overrides: tuple[str, ...] = ()
    fine_tunes: bool = False


SETUPS = {
    Name.BANKING77: Setup(banking77),
    Name.SICK: Setup(
        sick,
        ('teachers=[{model="cross-encoder/nli-MiniLM2-L6-H768"}]',),
        fine_tunes=True,
    ),
}


@dataclass(frozen=True)
class Trial:
    name: Name
    corpus: Corpus
    noise: Noise
    seed: int
    artifacts: Path

    def without_votes(self) -> Figures:
        started, cpu_started = time.perf_counter(), time.process_time()
        with self._project() as project:
            run = project.run(NO_VOTES)
            spent = {"wall s": time.perf_counter() - started, "CPU s": time.process_time() - cpu_started}
            return figures.edits(run, self.corpus.truth) | spent

    def with_votes(self) -> Figures:
        truth, votes = self.corpus.truth, self.corpus.votes(self.noise, self.seed)
        with self._project() as project:
            run = project.run([f"review.budget={int(VOTE_SHARE * len(truth))}"], votes)
            return figures.ranking(run, truth) | figures.edits(run, truth) | figures.teachers(run)

    @contextmanager
    def _project(self) -> Iterator[Project]:
        setup, rows = SETUPS[self.name], self.corpus.planted(self.noise, self.seed)
        with ingested(
            self.name.value, rows, self.artifacts, [*setup.overrides, f"seed={self.seed}"]
        ) as project:
            if setup.fine_tunes:
                # This changes no label, and leaves a teacher that has trained on the wrong ones.
                project.run(["routing.policy=paper", "review.budget=0"])
            yield project


def report(title: str, results: dict[str, list[Figures]]) -> None:
    table = pd.DataFrame({noise: pd.DataFrame(seeds).mean() for noise, seeds in results.items()})
    print(f"\n{title}\n{table.to_string(float_format='{:.4f}'.format)}", flush=True)


def measure(name: Name, data: Path, seeds: int, artifacts: Path) -> None:
    corpus = SETUPS[name].read(data)
    report(
        f"{name}, no votes, seed 0. The first time is from base models if the artifacts were empty.",
        {noise: [Trial(name, corpus, noise, 0, artifacts).without_votes()] for noise in NOISES},
    )
    results: dict[str, list[Figures]] = {noise: [] for noise in NOISES}
    for seed in range(1 if SETUPS[name].fine_tunes else seeds):
        for noise in NOISES:
            results[noise].append(Trial(name, corpus, noise, seed, artifacts).with_votes())
        report(f"{name}, with votes, mean of seeds 0 to {seed}", results)


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The folder of data sets.")],
    only: Annotated[list[Name] | None, typer.Option(help="By default, all.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="For linear teachers. Fine-tuning uses one.")] = 5,
    artifacts: Annotated[Path | None, typer.Option(help="Keep teachers and scores here, for reuse.")] = None,
) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("urc2_tasks").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        for name in only or Name:
            measure(name, data, seeds, (artifacts or Path(scratch)).resolve())


if __name__ == "__main__":
    typer.run(main)
