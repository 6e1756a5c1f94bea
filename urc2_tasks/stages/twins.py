"""Examples with the same text: leaks into trusted splits, and conflicting labels."""

import hashlib
import json

import pandas as pd

from urc2_tasks.task import fold


def text_hash(*texts: str) -> str:
    return hashlib.blake2b(json.dumps(texts).encode(), digest_size=12).hexdigest()


def with_hashes(rows: pd.DataFrame) -> pd.DataFrame:
    """`text_hash` identifies what a model sees; `twin` also ignores letter case and spacing."""
    pairs = list(zip(rows["text_a"], rows["text_b"], strict=True))
    return rows.assign(
        text_hash=pd.array([text_hash(a, b) for a, b in pairs], dtype="str"),
        twin=pd.array([text_hash(fold(a), fold(b)) for a, b in pairs], dtype="str"),
    )


def with_flags(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `trusted`, `leaked` and `conflict`, from split, held_out, twin, label and weight."""
    trusted = (rows["split"] != "train") & ~rows["held_out"]
    leaked = ~trusted & rows["twin"].isin(rows.loc[trusted, "twin"])
    live = rows[~leaked & (rows["weight"] > 0)]
    conflict = live.groupby("twin")["label"].transform("nunique") > 1
    return rows.assign(
        trusted=trusted, leaked=leaked, conflict=conflict.reindex(rows.index, fill_value=False)
    )
