"""The explorer's pages over HTTP, on two ledgers in turn. The findings are drawn at random."""

import tempfile
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
from fastapi import Request
from fastapi.testclient import TestClient

from benchmarks.audit import made_up
from urc2_tasks.artifacts import Store
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.ingest import ingest
from urc2_tasks.formats.readers.frame import frame_table
from urc2_tasks.ledger import datasets, examples
from urc2_tasks.ledger.db.database import Ledger
from urc2_tasks.ledger.db.migrate import migrate
from urc2_tasks.ledger.results import issues
from urc2_tasks.review.access import Caller
from urc2_tasks.review.app import create_app
from urc2_tasks.review.loopback import local_host
from urc2_tasks.runner.supervisor import Supervisor

COMMON, USUAL, RARE = (made_up.word(number) for number in (5, 400, 25_000))
PAGES = {
    "no filter": {},
    "by label": {"label": made_up.word(1)},
    "most doubtful of a label": {"label": made_up.word(1), "order": "score"},
    "by suggestion and score": {"suggestion": made_up.word(2), "score": "0.5"},
    "by issue": {"issue": "outlier"},
    "by your column": {"column": "vendor", "value": "vendor3"},
    "by a value that none has": {"column": "vendor", "value": "nobody"},
    "by an empty lane": {"lane": "human"},
    "a common word": {"words": COMMON},
    "a usual word": {"words": USUAL},
    "a rare word": {"words": RARE},
    "two words": {"words": f"{COMMON} {USUAL}"},
    "a word that none has": {"words": "absent"},
}
REPEATS = 9


def compare(urls: Sequence[str], sizes: Sequence[int]) -> pd.DataFrame:
    """Medians, in milliseconds."""
    clients, times = [_client(*one) for one in zip(urls, sizes, strict=True)], []
    for name, wanted in [*PAGES.items()] * REPEATS:
        for client, size in zip(clients, sizes, strict=True):
            began = time.perf_counter()
            client.get("/datasets/large/explore", params=wanted).raise_for_status()
            times.append({"page": name, "size": size, "ms": 1000 * (time.perf_counter() - began)})
    table = pd.DataFrame(times).pivot_table("ms", "page", "size", aggfunc="median", sort=False)
    return table.assign(ratio=table[sizes[1]] / table[sizes[0]])


def _client(url: str, size: int) -> TestClient:
    async def identify(_request: Request) -> Caller:
        return Caller("lead", lambda: True)

    migrate(ledger := Ledger(url, pool=2))
    with ledger.read() as connection:
        is_filled = datasets.find(connection, "large")
    if not is_filled:
        _fill(ledger, size)
    return TestClient(create_app(local_host(identify, Supervisor(Workspace(ledger, Store("memory://"))))))


def _fill(ledger: Ledger, size: int) -> None:
    random, began = np.random.default_rng(0), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        dataset = ingest(
            Workspace(ledger, Store(folder)), "large", [frame_table(made_up.table(size)[0], "rows")]
        ).dataset
    print(f"Ingested {size:,} in {time.monotonic() - began:.0f} s.", flush=True)
    with ledger.write() as connection:
        rows = examples.of_round(connection, dataset, "rows")[["example_id", "revision_id", "label"]]
        found = pd.concat(
            rows.sample(frac=share, random_state=random).assign(issue=issue)
            for issue, share in [("label", 0.1), ("outlier", 0.01)]
        )
        suggested = (found["label"] + random.integers(1, made_up.CLASSES, len(found))) % made_up.CLASSES
        found = found.assign(score=random.random(len(found)), suggested=suggested, detail="")
        issues.add(connection, dataset, datasets.add_event(connection, dataset, "audit"), found, None)
    with ledger.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")
