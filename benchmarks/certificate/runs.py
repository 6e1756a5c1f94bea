"""Whole runs of the product: what they state with no certificate, with a target, and in two trips."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.certificate.reviews import Labels, Record
from benchmarks.quality.real_noise.product import ingested
from benchmarks.quality.real_noise.sets import LabelledSet
from urc2_tasks.ledger.views import view

ONE_PASS = ("refresh.enabled=false", "loop.max_iterations=1")
TARGET, BUDGET = 0.5, 0.4
"""As shares of the round's error rate and of its size."""


def reviews(data: LabelledSet, artifacts: Path, count: int) -> Iterator[Record]:
    for state in ("as given", "curated"):
        with ingested(data, artifacts, with_dev=True) as project:
            if state == "curated":
                project.curated(len(data.round) // 10, 0, *ONE_PASS)
            labels = Labels.of(project)
        found = pd.DataFrame([one for seed in range(count) for one in labels.reviews(seed)])
        usual = found[found["kind"] == "teachers"]
        simple = labels.simple_votes((usual["high"] - usual["low"]).mean())
        yield from (dict(row) | {"labels": state, "simple votes": simple} for _, row in found.iterrows())


def defaults(data: LabelledSet, artifacts: Path, count: int) -> Iterator[Record]:
    """Review by file has the waves of `review.waves=2`."""
    for seed in range(count):
        for percent, waves in [(0, 6), (2, 6), (10, 6), (10, 2)]:
            with ingested(data, artifacts, with_dev=True) as project:
                labels = project.curated(
                    len(data.round) * percent // 100, seed, f"review.waves={waves}", *ONE_PASS
                )
                with project.workspace.ledger.read() as connection:
                    stated = view(connection, "error_estimates").set_index("measure")
            truths = {"wrong_before": data.wrong(data.round["label"]), "wrong_after": data.wrong(labels)}
            for measure, true in truths.items():
                figures = dict(stated.loc[measure][["value", "low", "high"]].astype(float))
                yield {"percent": percent, "waves": waves, "measure": measure, "true": true, **figures}


def targets(data: LabelledSet, artifacts: Path, count: int) -> Iterator[Record]:
    """The reviewers know the truth, so that what a run claims is about the true rate."""
    truth, size = data.truth.rename("label").reset_index(), len(data.round)
    data = replace(data, recorded=pd.concat(truth.assign(voter=f"simulated-{n}") for n in range(3)))
    target = TARGET * data.wrong(data.round["label"]) / size
    for seed in range(count):
        with ingested(data, artifacts, with_dev=True) as project:
            labels = project.curated(int(BUDGET * size), seed, f"review.target_error={target}", ONE_PASS[0])
            with project.workspace.ledger.read() as connection:
                found = view(connection, "certificates", scope="all").sort_values("run_id")
                spent = len(view(connection, "vote_history"))
        last = found.iloc[-1]
        about = {"target": target, "true": data.wrong(labels) / size, "tries": len(found), "votes": spent}
        yield about | {
            "budget": int(BUDGET * size),
            "met": bool(last["met"]),
            **last[["low", "high"]].astype(float),
        }
