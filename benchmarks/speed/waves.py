"""The pause between two waves of review, while the models learn from the votes, at ANLI's size."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.large import ANLI_SIZE, TRUSTED, new_ledger, urc2
from benchmarks.speed.measure import measured, show
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.review_files import import_votes
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.ledger.views import view
from urc2_tasks.runner.local import curate
from urc2_tasks.runner.pipeline import CURATE

CLASSES, KEYWORDS, WAVES = 4, 400, 3
BUDGET = ANLI_SIZE // 10


def waves(data: Path, database: str | None) -> None:
    """The texts are made up. A round of this size keeps 256 numbers for each, whatever its teachers are."""
    with tempfile.TemporaryDirectory() as folder, new_ledger(database) as place:
        truth = _write_round(file := Path(folder, "round.csv"))
        urc2(place, "ingest", "large", file)
        workspace = Workspace(
            open_ledger(place["URC2_DATABASE_URL"]), Store(f"{place['URC2_HOME']}/artifacts")
        )
        settings = settings_for(
            workspace, "large", "cpu", ["teachers=[{ngrams=true}]", f"review.budget={BUDGET}"]
        )
        run = workspace.run(curate(workspace, "large", settings).run.id)
        print(
            f"Between waves: {ANLI_SIZE:,} examples with {TRUSTED:,} as dev, and a budget of {BUDGET:,} votes"
        )
        for number in range(1, WAVES + 1):
            with workspace.ledger.read() as connection:
                asked = view(connection, "review_queue")["id"]
            truth[asked].rename("label").to_csv(file)
            import_votes(workspace, "large", file, f"voter {number}")
            with measured() as cost:
                CURATE.review(run, None)
            show(f"After wave {number}, of {len(asked):,} votes", cost)


def _write_round(file: Path) -> "pd.Series[int]":
    """A rule labels by keyword, and has a fifth of the keywords under the wrong class."""
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (5000, 6))])
    keyword, is_dev = random.integers(KEYWORDS, size=ANLI_SIZE), np.arange(ANLI_SIZE) < TRUSTED
    texts = map(" ".join, words[np.column_stack([keyword, random.integers(KEYWORDS, 5000, (ANLI_SIZE, 3))])])
    rows = pd.DataFrame({"text": list(texts), "split": np.where(is_dev, "dev", "train")})
    rows = rows.assign(label=(keyword + (keyword < KEYWORDS / 5) * ~is_dev) % CLASSES)
    rows.set_axis(ids := pd.Index(rows.index.map("e{}".format), name="id")).to_csv(file)
    return pd.Series(keyword % CLASSES, ids)
