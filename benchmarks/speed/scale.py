"""The commands from ingest to report, on a round of ANLI's size and on one ten times as large."""

import tempfile
from pathlib import Path

from sqlalchemy import func, select

from benchmarks.speed.large import ANLI_SIZE, new_ledger, urc2, write_round
from benchmarks.speed.measure import Cost, show
from urc2_tasks.ledger.db.database import Ledger

NO_AUDIT = "--set=audit.enabled=false"
"""The audit holds every text and its vector, and has a benchmark of its own."""


def scale(data: Path, database: str | None) -> None:
    servers = {"SQLite": None} | ({"PostgreSQL": database} if database else {})
    first: dict[str, float] = {}
    for size in (ANLI_SIZE, 10 * ANLI_SIZE):
        with tempfile.TemporaryDirectory() as folder:
            write_round(data, Path(folder), size)
            for name, server in servers.items():
                print(f"{size:,} examples on {name}")
                total, disk = _commands(Path(folder), server)
                show(
                    "All",
                    total,
                    f"{total.seconds / first.setdefault(name, total.seconds):.1f}× the time; {disk}",
                )


def _commands(folder: Path, server: str | None) -> tuple[Cost, str]:
    commands: dict[str, list[str | Path]] = {
        "ingest": [folder / "round.jsonl"],
        "run": ["--config", folder / "settings.toml", "--replay-votes", folder / "votes.csv", NO_AUDIT],
        "export": [folder / "labels.parquet"],
        "report": [],
    }
    total = Cost()
    with new_ledger(server) as place:
        for command, arguments in commands.items():
            show(f"urc2 {command}", cost := urc2(place, command, "large", *arguments))
            total = Cost(total.seconds + cost.seconds, max(total.peak, cost.peak))
        return total, _disk(place)


def _disk(place: dict[str, str]) -> str:
    home, ledger = Path(place["URC2_HOME"]), Ledger(place["URC2_DATABASE_URL"])
    artifacts = sum(file.stat().st_size for file in home.glob("artifacts/**/*") if file.is_file())
    with ledger.read() as connection:
        if ledger.is_sqlite:
            stored = (home / "ledger.db").stat().st_size
        else:
            stored = connection.execute(select(func.pg_database_size(func.current_database()))).scalar_one()
    return f"ledger {stored / 1e9:.2f} GB, artifacts {artifacts / 1e9:.2f} GB"
