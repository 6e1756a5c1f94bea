"""A set's way through the product: ingest, a chain of runs with the `cpu` profile, and the export."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.quality.real_noise.sets import LabelledSet
from urc2_tasks.artifacts import Store
from urc2_tasks.config import Settings
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.export import labels
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.datasets.settings import settings_for
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.runner.local import curate

UNATTENDED = ["approval.max_share=1", "report.enabled=false", "llm.backend=none"]
"""Nobody is there to approve a run or read its report, and the LLMs' stored answers come in as sources."""


@dataclass(frozen=True)
class Ingested:
    data: LabelledSet
    workspace: Workspace
    folder: Path

    def settings(self, *overrides: str) -> Settings:
        return settings_for(
            self.workspace, self.data.name, str(self.folder / "settings.toml"), [*UNATTENDED, *overrides]
        )

    def curated(self, budget: int, seed: int, *overrides: str, first_pass: bool = False) -> "pd.Series[str]":
        """In the order of the round. A dropped example keeps its label. `first_pass` makes a dry run."""
        data, chosen = (
            self.data,
            (f"review.budget={budget}", f"seed={seed}", f"dry_run={json.dumps(first_pass)}"),
        )
        data.votes(seed).to_csv(replay := self.folder / "votes.csv", index=False)
        outcome = curate(self.workspace, data.name, self.settings(*chosen, *overrides), replay)
        if outcome.waiting:
            raise RuntimeError(f"Run {outcome.waiting.id} of {data.name} waits instead of publishing.")
        found = outcome.preview.changes.rows if first_pass else labels(self.workspace, data.name)
        return data.round["id"].map(found.set_index("id")["label"].map(_joined)).fillna(data.round["label"])


def _joined(label: str | list[str]) -> str:
    return label if isinstance(label, str) else "|".join(label) or "none"


@contextmanager
def ingested(data: LabelledSet, artifacts: Path, *, with_dev: bool) -> Iterator[Ingested]:
    """A new ledger. Artifacts are keyed by content, so ledgers that share them repeat no model's work."""
    with tempfile.TemporaryDirectory() as name:
        folder, parts = Path(name), [data.round.assign(split="train")]
        if with_dev and data.dev is not None:
            parts.append(data.dev.assign(split="dev"))
        pd.concat(parts).to_json(folder / "round.jsonl", orient="records", lines=True)
        lines = [
            'profile = "cpu"',
            *(f"[[teachers]]\nposteriors = {json.dumps(str(f.resolve()))}" for f in data.teachers),
        ]
        for model, answers in data.llms.items():
            answers[answers["id"].isin(pd.concat(parts)["id"])].to_csv(folder / f"{model}.csv", index=False)
            lines.append(f'[[sources]]\nname = "{model}"\nlabels = ["{model}.csv"]')
        (folder / "settings.toml").write_text("\n".join(lines))
        workspace = Workspace(open_ledger(f"sqlite:///{folder / 'ledger.db'}"), Store(str(artifacts)))
        ingest(workspace, data.name, [folder / "round.jsonl"], data.options)
        yield Ingested(data, workspace, folder)
