"""Time and peak memory of `urc2 label` on a round, and on one ten times its size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.seeds.banking import PER_CLASS, drawn, read
from benchmarks.seeds.trial import Overrides

SIZES, WORDS = (10_000, 100_000), 4
URC2 = Path(sys.executable).with_name("urc2")


def scale(folder: Path, overrides: Overrides = None) -> None:
    """The texts are the first words of Banking77's, each with a number. Embedding and the report count."""
    train, seconds = read(folder, "train"), []
    seeds = drawn(train, PER_CLASS * train["label"].nunique(), 0)
    settings = [word for one in ["label.budget=0", *(overrides or ())] for word in ("--set", one)]
    starts = train["text"].str.split().str[:WORDS].str.join(" ").to_numpy()
    for size in SIZES:
        texts = [f"{text} {n}" for n, text in enumerate(np.resize(starts, size))]
        with tempfile.TemporaryDirectory() as home:
            environment, file = os.environ | {"URC2_HOME": home}, Path(home, "rows.parquet")
            round_ = pd.DataFrame({"id": [f"x{n}" for n in range(size)], "text": texts, "label": ""})
            pd.concat([seeds, round_]).to_parquet(file, index=False)
            subprocess.run([URC2, "ingest", "large", file], env=environment, check=True, capture_output=True)
            began = time.perf_counter()
            command = subprocess.Popen(
                [URC2, "label", "large", "--config", "cpu", *settings], env=environment
            )
            _, status, usage = os.wait4(command.pid, 0)
            waited = time.perf_counter() - began
        if status:
            sys.exit(f"urc2 label failed on {size:,} examples.")
        seconds.append(usage.ru_utime + usage.ru_stime)
        peak = usage.ru_maxrss * 1024 / 1e9
        cpu = f"{seconds[-1]:.0f} s of CPU ({seconds[-1] / seconds[0]:.1f}×)"
        print(f"{size:,} examples: {cpu} in {waited:.0f} s, {peak:.2f} GB", flush=True)
