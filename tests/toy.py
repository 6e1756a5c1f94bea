"""A small data set with probability files as teachers, built so that each example's lane is known."""

from pathlib import Path

import numpy as np
import pandas as pd

from urc2_tasks.changes.base import perform
from urc2_tasks.changes.undo import Undo
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.profiles import load_settings
from urc2_tasks.runner.local import curate

CLASSES = ("red", "green", "blue")
AMBIGUOUS = [f"hard{n}" for n in range(6)]
"""Labelled red. The teachers agree that these are unsure, the first of them most."""
DISPUTED = ["split0", "split1"]
"""Labelled red. One teacher is sure of red and the other of green."""
CLEAR = [f"easy{n}" for n in range(12)]
BUDGET = 4
ASKED = AMBIGUOUS[:BUDGET]


def write(folder):
    """Writes rows.csv, a.csv, b.csv and settings.toml, and returns the folder."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    rows = []
    for n, key in enumerate(AMBIGUOUS):
        unsure = [0.36 + 0.04 * n, 0.34 - 0.02 * n, 0.30 - 0.02 * n]
        rows.append((key, "train", 0, unsure, unsure))
    rows += [(key, "train", 0, [0.96, 0.02, 0.02], [0.02, 0.96, 0.02]) for key in DISPUTED]
    for split, keys in [
        ("train", CLEAR),
        *((name, [f"{name}{n}" for n in range(9)]) for name in ("dev", "test")),
    ]:
        for n, key in enumerate(keys):
            sure = np.roll([0.9, 0.05, 0.05], n + (split != "train" and n == 0))
            rows.append((key, split, n % 3, sure, sure))
    keys, splits, labels, *teachers = zip(*rows, strict=True)
    names = [CLASSES[label] for label in labels]
    texts = [f"a {name} dog called {key}" for name, key in zip(names, keys, strict=True)]
    table = pd.DataFrame({"id": keys, "text": texts, "label": names, "split": splits, "supplier": "north"})
    table.to_csv(folder / "rows.csv", index=False)
    for name, scores in zip("ab", teachers, strict=True):
        pd.DataFrame(list(scores), columns=CLASSES).assign(id=keys).to_csv(
            folder / f"{name}.csv", index=False
        )
    (folder / "settings.toml").write_text(
        'profile = "cpu"\nteachers = [{posteriors = ["a.csv"]}, {posteriors = ["b.csv"]}]\n'
        f'review.budget = {BUDGET}\nrouting.policy = "paper"\napproval.max_share = 1\n'
        "report.enabled = false\naudit.enabled = false\n"
    )
    return folder


def write_votes(path, answers, voter="ann"):
    pd.DataFrame({"id": list(answers), "voter": voter, "label": list(answers.values())}).to_csv(
        path, index=False
    )
    return Path(path)


def load(workspace, folder, name="toy"):
    return ingest(workspace, name, [write(folder) / "rows.csv"], ReadOptions(labels=CLASSES)).dataset


def settings(folder, *overrides):
    return load_settings(str(folder / "settings.toml"), overrides, preset=None)


def run(workspace, folder, *overrides, name="toy", replay=None):
    return curate(workspace, name, settings(folder, *overrides), replay)


def write_models(folder):
    """Writes tiny models, models.toml and all.csv, with which a chain uses both lanes and has two passes."""
    from tests.tiny_llms import tiny_llm
    from tests.tiny_teachers import tiny_teacher

    tiny_teacher(folder / "teacher", "roberta", CLASSES)
    tiny_llm(folder / "llm", "t5")
    (folder / "models.toml").write_text(
        'profile = "cpu"\nteachers = [{model = "teacher"}, {posteriors = "b.csv"}]\n'
        'llm = {backend = "transformers", model = "llm", demonstrations = 0, max_examples = 2}\n'
        'routing = {policy = "paper", margin = 0, epistemic_share = 0.1}\n'
        f"review.budget = {BUDGET}\napproval.max_share = 1\nreport.enabled = false\n"
        "audit.enabled = false\n"
        "training = {learning_rate = 0.003, epochs = 30, batch_size = 4, patience = 30}\n"
    )
    write_votes(folder / "all.csv", dict.fromkeys(AMBIGUOUS + CLEAR, "red"))
    return folder / "models.toml"


def undo(workspace, name, run_id, **part):
    return perform(workspace, name, Undo(run_id, **part))
