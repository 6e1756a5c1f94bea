"""`urc2 ingest` of 1,000 rows, beside starting Python with the two libraries that it cannot do without."""

import statistics
import sys
from pathlib import Path

import pandas as pd

from benchmarks.speed.large import new_ledger, urc2

ROWS, REPEATS = 1000, 7


def ingest(data: Path, database: str | None) -> None:
    rows = pd.read_json(data / "snli-writer" / "round1.jsonl", lines=True, dtype=False).head(ROWS)
    print(f"Ingest of {len(rows):,} rows: medians of {REPEATS}, taken in turn")
    times: dict[str, list[float]] = {
        "import pandas, sqlalchemy": [],
        "into a new home": [],
        "a later one": [],
    }
    for _ in range(REPEATS):
        with new_ledger(database) as place:
            rows.to_csv(file := Path(place["URC2_HOME"], "round.csv"), index=False)
            bare = urc2({}, "-c", "import pandas, sqlalchemy", program=Path(sys.executable))
            costs = bare, urc2(place, "ingest", "first", file), urc2(place, "ingest", "second", file)
        for its, cost in zip(times.values(), costs, strict=True):
            its.append(cost.seconds)
    medians = [statistics.median(its) for its in times.values()]
    for name, median in zip(times, medians, strict=True):
        print(f"  {name:52}{median:8.2f} s  {median / medians[0]:.1f}× as long")
