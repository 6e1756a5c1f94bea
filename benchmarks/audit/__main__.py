"""python -m benchmarks.audit peers DATA | million | explorer URL URL"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import average_precision_score

from benchmarks.audit import browsing, made_up, planting
from urc2_tasks.audit.encoders import ENGLISH

app = typer.Typer(add_completion=False)
AUDIT = [sys.executable, "-c", "from urc2_tasks.cli import script; script()", "audit", "--overwrite"]
OURS = {
    "label": ["label"],
    "duplicate": ["duplicate", "near_duplicate"],
    "outlier": ["outlier"],
    "junk": ["junk"],
}


def measured(*command: object) -> dict[str, float]:
    began = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return {
        "cpu s": used.ru_utime + used.ru_stime,
        "wall s": time.monotonic() - began,
        "GB": used.ru_maxrss / 1e6,
    }


@app.command()
def peers(data: Path, only: Annotated[list[str] | None, typer.Option()] = None) -> None:
    """Average precision and CPU time, from a file to the result. A row with no finding scores 0."""
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name, "rows.csv"), Path(name, "found.csv")
        for one in only or (*planting.DEVELOPED_ON, *planting.HELD_OUT):
            rows = planting.planted(data, one)
            rows[["id", "text", "label"]].to_csv(file, index=False)
            table = {"urc2": measured(*AUDIT, file, "--out", out)}
            found = pd.read_csv(out, dtype={"id": str})
            for kind, issues in OURS.items():
                scores = rows["id"].map(found[found["issue"].isin(issues)].groupby("id")["score"].max())
                table["urc2"][kind] = average_precision_score(rows[f"is_{kind}"], scores.fillna(0))
            table["Datalab"] = measured(sys.executable, "-m", "benchmarks.audit.datalab", file, out, ENGLISH)
            for column, scores in pd.read_csv(out).items():
                kind = str(column).removeprefix("near_")
                table["Datalab"][kind] = average_precision_score(rows[f"is_{kind}"], scores)
            print(f"{one}, {len(rows):,} rows\n{pd.DataFrame(table).T.round(3).to_string()}", flush=True)


@app.command()
def clean(data: Path) -> None:
    """The share of Banking77's training rows that are flagged."""
    with tempfile.TemporaryDirectory() as name:
        file, out = data / "banking77/train.csv", Path(name, "found.csv")
        measured(*AUDIT, file, "--out", out)
        found, size = pd.read_csv(out), len(pd.read_csv(file))
    others = found.loc[~found["issue"].isin([*OURS["label"], *OURS["duplicate"]]), "id"].nunique()
    print((found["issue"].value_counts() / size).round(4).to_string())
    print(f"As anything but a label or a duplicate: {others / size:.2%}")


@app.command()
def million(sizes: tuple[int, int] = (100_000, 1_000_000)) -> None:
    """Time and memory with stored embeddings, and how many of the planted near copies are found."""
    table = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            file, vectors, out = (Path(name, one) for one in ("rows.csv", "vectors.npy", "found.parquet"))
            copies = made_up.write(size, file, vectors)
            table[size] = measured(*AUDIT, file, "--embeddings", vectors, "--out", out)
            found = pd.read_parquet(out, columns=["id", "issue"])
            table[size]["copies found"] = np.isin(
                copies, found.loc[found["issue"].isin(OURS["duplicate"]), "id"].astype(int)
            ).mean()
    shown = pd.DataFrame(table).T
    print(shown.assign(ratio=shown["cpu s"] / shown["cpu s"].iloc[0]).round(2).to_string())


@app.command()
def explorer(small: str, large: str, sizes: tuple[int, int] = (10_000, 1_000_000)) -> None:
    """Takes the URLs of two empty PostgreSQL databases."""
    print(browsing.compare((small, large), sizes).round(2).to_string())


if __name__ == "__main__":
    app()
