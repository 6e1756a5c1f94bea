"""Run each part, go on after one that fails, and print one table."""

import gc
import io
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks.gpu_check import parts, texts
from benchmarks.speed.fast_forward import fast_forward
from benchmarks.speed.llm import llm
from benchmarks.speed.measure import machine
from benchmarks.speed.memory import memory
from benchmarks.speed.scoring import scoring
from benchmarks.speed.subjects import TEACHERS, Subjects
from benchmarks.speed.training import training
from urc2_tasks.models.device import gpu_problem

PARTS: dict[str, Callable[[Subjects], None]] = {
    part.__name__: part
    for part in (parts.tests, parts.run, parts.llm_8bit, scoring, training, fast_forward, llm, memory)
}
"""Each prints its figures, and raises if it fails."""
SHARE, SMALL_SHARE = 0.25, 0.02
"""Of the work that a speed row has on its own."""
DISK = 70 * 10**9
"""Bytes, for the random weights and the teachers that the run trains."""
REFUSED = 2


@dataclass(frozen=True)
class Result:
    part: str
    passed: bool
    seconds: float
    figures: list[str]


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PARTS)}. By default all.")] = None,
    small: Annotated[bool, typer.Option(help="Tiny models on the CPU, to try the check itself.")] = False,
    teacher: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(TEACHERS)}.")] = None,
) -> None:
    if problem := _problem(names or [], small, teacher or []):
        print(problem, file=sys.stderr)
        raise typer.Exit(REFUSED)
    with tempfile.TemporaryDirectory(prefix="urc2-gpu-check-") as scratch:
        texts.write(folder := Path(scratch))
        share = SMALL_SHARE if small else SHARE
        subjects = Subjects(folder, "cpu" if small else "cuda", True, teacher or [], share, small, folder)
        results = [_attempt(name, subjects) for name in names or PARTS]
    print(f"{machine()}; {subjects.hardware}")
    if small:
        print("Tiny models on the CPU: these figures say nothing about a GPU.")
    print(table(results))
    raise typer.Exit(0 if all(result.passed for result in results) else 1)


def table(results: list[Result]) -> str:
    lines = ["| Part | Result | Seconds | Figures |", "|---|---|---|---|"]
    for one in results:
        first, *others = [line.replace("|", "/") for line in one.figures] or [""]
        lines.append(f"| {one.part} | {'passed' if one.passed else 'FAILED'} | {one.seconds:.0f} | {first} |")
        lines += [f"| | | | {line} |" for line in others]
    passed, seconds = sum(one.passed for one in results), sum(one.seconds for one in results)
    return "\n".join([*lines, f"| All | {passed} of {len(results)} passed | {seconds:.0f} | |"])


def _problem(names: list[str], small: bool, teachers: list[str]) -> str | None:
    for given, known in ((names, list(PARTS)), (teachers, TEACHERS)):
        if unknown := [name for name in given if name not in known]:
            return f"There is no {unknown[0]!r}. Choose from {', '.join(known)}."
    if small:
        return None
    if cause := gpu_problem():
        return f"This check needs a GPU, and {cause} To try it on the CPU: make gpu-check ARGS=--small"
    if (free := shutil.disk_usage(place := tempfile.gettempdir()).free) < DISK:
        warning = f"{place} has {free / 1e9:.0f} GB free, and this may need {DISK / 1e9:.0f}. Set TMPDIR."
        print(warning, file=sys.stderr)
    return None


def _attempt(name: str, subjects: Subjects) -> Result:
    print(f"Running {name}", file=sys.stderr, flush=True)
    began, passed = time.perf_counter(), True
    with redirect_stdout(io.StringIO()) as printed:
        try:
            PARTS[name](subjects)
        except Exception as error:
            traceback.print_exc()
            print(f"{type(error).__name__}: {error}".partition("\n")[0])
            passed = False
    gc.collect()
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # After a fault in a kernel, every call to CUDA raises.
            torch.cuda.empty_cache()
    figures = [" ".join(line.split()) for line in printed.getvalue().splitlines() if line.strip()]
    return Result(name, passed, time.perf_counter() - began, figures)
