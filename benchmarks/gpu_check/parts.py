"""The parts of the check that are not speed rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from bitsandbytes.nn import Linear8bitLt

import urc2
from benchmarks.speed.llm import made_cases
from benchmarks.speed.measure import show
from benchmarks.speed.subjects import LLM, RETRIEVER, Subjects
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.hf_generate import LocalLlm
from urc2_tasks.models.llm.hf_logprobs import LabelScorer
from urc2_tasks.models.llm.int8_reading import shares_of
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.presets import NLI

ROOT = Path(__file__).parents[2]
TRAIN, DEV, ASKED, VOTES, STEPS, PROMPTS = 2000, 600, 128, 200, 80, 32
"""Before `Subjects.share` is taken of them."""
NAME = "gpu-check"


class CheckError(Exception):
    pass


def tests(subjects: Subjects) -> None:
    """On the CPU they all skip. On a GPU none may."""
    command = [sys.executable, "-m", "pytest", "tests/models", "-m", "gpu", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    summary = done.stdout.strip().rpartition("\n")[2]
    if done.returncode or ("skipped" in summary and not subjects.small):
        print(done.stdout, file=sys.stderr)
        raise CheckError(summary)
    print(summary)


def run(subjects: Subjects) -> None:
    """The gpu profile, from ingest to a release: cross-fitting, the LLM, votes and retraining."""
    train, dev = subjects.some(TRAIN, 60), subjects.some(DEV, 30)
    pairs = subjects.anli(train + dev)
    rows = pd.DataFrame(dict(zip(("premise", "hypothesis"), pairs.texts, strict=True))).assign(
        id=[f"pair-{n}" for n in range(len(pairs))],
        label=np.array(NLI.task.classes)[pairs.labels],
        split=["train"] * train + ["dev"] * dev,
    )
    votes = pd.concat(rows[["id", "label"]].assign(voter=voter) for voter in "abcd")
    settings = {
        "teachers": [{"model": _kept(subjects, name).source} for name in subjects.teachers],
        "llm.model": _kept(subjects, LLM).source,
        "llm.retriever": _kept(subjects, RETRIEVER).source,
        "device": subjects.device,
        "llm.max_examples": subjects.some(ASKED, 4),
        "routing.llm_trial": subjects.some(ASKED, 4),
        "review.budget": subjects.some(VOTES, 10),
        "new_head_steps": subjects.some(STEPS),
        "training.epochs": 1,
        "folds": 2,
        "loop.max_iterations": 1,
        "approval.max_share": 1,
    }
    # Whoever runs this may have a ledger of their own, which must stay untouched.
    others = {name: value for name, value in os.environ.items() if not name.startswith("URC2_")}
    with (
        tempfile.TemporaryDirectory() as home,
        patch.dict(os.environ, others | {"URC2_HOME": home}, clear=True),
    ):
        with subjects.measured() as cost:
            urc2.ingest(NAME, rows)
            result = urc2.run(NAME, config="gpu", settings=settings, votes=votes)
        labels = urc2.labels(NAME)
        answers = len(urc2.query("SELECT run_id FROM llm_calls WHERE probabilities IS NOT NULL"))
        cast = len(urc2.query("SELECT * FROM votes"))
    note = f"{result.state}: {len(labels):,} labels, {answers} LLM answers, {cast} votes"
    show(f"{len(rows):,} pairs, {len(subjects.teachers)} teachers", cost, note)
    if result.state != "published" or len(labels) != len(rows) or not answers:
        raise CheckError("The run must publish every example, with answers from the LLM.")


def llm_8bit(subjects: Subjects) -> None:
    """Beside the same weights unquantised. They are random, so the drift is shown and not judged."""
    found = []
    for quantised in (True, False):
        try:
            found.append(_read(subjects, quantised))
        except torch.OutOfMemoryError:
            if quantised:
                raise
            print("Unquantised, it does not fit on this card.")
            return
    print(f"The probabilities differ by at most {np.abs(found[0] - found[1]).max():.3f}")


def _read(subjects: Subjects, quantised: bool) -> np.ndarray:
    settings = subjects.settings.llm.under("belief").model_copy(update={"load_in_8bit": quantised})
    llm = LocalLlm(_kept(subjects, LLM), settings, device=subjects.device, seed=0)
    if quantised != any(isinstance(part, Linear8bitLt) for part in llm.model.modules()):
        raise CheckError(f"The layers do not follow load_in_8bit = {quantised}.")
    template = PromptTemplate(settings, NLI.task)
    prompts = [template.prompt(*case) for case in made_cases(subjects, subjects.some(PROMPTS, 2), settings)]
    reader, encoded = LabelScorer(llm, template.spellings()), [llm.encode(prompt) for prompt in prompts]
    llm.sample(prompts[:1], template.is_complete)  # The paper's way of asking, and a warm-up.
    with subjects.measured() as cost:
        readings = reader.read(encoded)
    show("In 8 bits" if quantised else "Unquantised", cost, f"{len(prompts) / cost.seconds:.2f} prompts/s")
    return shares_of(readings)


def _kept(subjects: Subjects, name: str) -> Checkpoint:
    """It stays in `subjects.folder`."""
    with subjects.model(name) as checkpoint:
        return checkpoint
