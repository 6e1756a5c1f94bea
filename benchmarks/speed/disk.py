"""Artifacts and ledger after 40 small rounds, beside 10. Each round is curated as it arrives."""

import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd

from benchmarks.speed.large import TEACHERS, TRUSTED, new_ledger, write_round
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.ledger.db.migrate import open_ledger
from urc2_tasks.profiles import load_settings
from urc2_tasks.runner.local import curate

EARLY, LATE, PER_ROUND, DEV = 10, 40, 200, 200
SETTINGS = """
teachers = [{teachers}]
llm.backend = "none"
review.budget = 20
"""


def disk(data: Path, _database: str | None) -> None:
    """On SQLite. The teachers are probability files, one for each round, so no weights are counted."""
    print(f"{LATE} rounds of {PER_ROUND} ANLI pairs, with nothing pruned")
    with tempfile.TemporaryDirectory() as name, new_ledger(None) as place:
        folder, home, used = Path(name), Path(place["URC2_HOME"]), {}
        workspace = Workspace(open_ledger(place["URC2_DATABASE_URL"]), Store(str(home / "artifacts")))
        _write_rounds(data, folder)
        for number in range(1, LATE + 1):
            ingest(workspace, "small", [folder / f"round-{number}.jsonl"])
            files = ([f"{one}-{n}.csv" for n in range(1, number + 1)] for one in TEACHERS)
            teachers = ", ".join(f"{{posteriors = {its}}}" for its in files)
            (folder / "settings.toml").write_text(SETTINGS.format(teachers=teachers))
            settings = load_settings(str(folder / "settings.toml"), (), preset=None)
            curate(workspace, "small", settings, folder / "votes.csv")
            if number in (EARLY, LATE):
                used[f"after {number}"] = _megabytes(home)
    table = pd.DataFrame(used).sort_index()
    table.loc["All"] = table.sum()
    print(table.assign(growth=table.iloc[:, 1] / table.iloc[:, 0]).round(2).to_string())


def _write_rounds(data: Path, folder: Path) -> None:
    """The first also has the dev and test sets."""
    write_round(data, folder, 2 * TRUSTED + LATE * PER_ROUND)
    rows = pd.read_json(folder / "round.jsonl", lines=True)
    place = rows.groupby("split").cumcount()
    numbers = (place // PER_ROUND + 1).where(rows["split"] == "train", (place < DEV).astype(int))
    scores = {one: pd.read_csv(folder / f"{one}.csv") for one in TEACHERS}
    for number in range(1, LATE + 1):
        rows[numbers == number].to_json(folder / f"round-{number}.jsonl", orient="records", lines=True)
        for one, table in scores.items():
            table[numbers == number].to_csv(folder / f"{one}-{number}.csv", index=False)


def _megabytes(home: Path) -> dict[str, float]:
    """By area. A file with several names counts once."""
    files = {path.stat().st_ino: path for path in home.rglob("*") if path.is_file()}
    sizes: Counter[str] = Counter()
    for path in files.values():
        parts = path.relative_to(home).parts
        sizes[parts[2] if len(parts) > 3 else "ledger"] += path.stat().st_size
    return {area: size / 1e6 for area, size in sizes.items()}
