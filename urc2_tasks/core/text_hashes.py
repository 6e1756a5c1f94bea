"""Examples with the same text: leaks into trusted splits, and conflicting labels."""

import hashlib
import json
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urc2_tasks.methods.arrays import Ints
from urc2_tasks.task import fold, text_columns_among

BLOCK = 10_000
FEW = 10


def text_hash(*texts: str) -> str:
    return hashlib.blake2b(json.dumps(texts).encode(), digest_size=12).hexdigest()


def with_hashes(rows: pd.DataFrame) -> pd.DataFrame:
    """`text_hash` identifies what a model sees; `twin` also ignores letter case and spacing."""
    exact, loose = [], []
    for start in range(0, len(rows), BLOCK):
        block = rows.iloc[start : start + BLOCK]
        for texts in zip(*(block[name].tolist() for name in text_columns_among(rows.columns)), strict=True):
            exact.append(text_hash(*texts))
            loose.append(text_hash(*map(fold, texts)))
    return rows.assign(text_hash=pd.array(exact, dtype="str"), twin=pd.array(loose, dtype="str"))


def places(keys: "pd.Series[str]", among: "pd.Series[str]") -> Ints:
    """Where each key first stands among the others, or -1. `isin` would make an object of each of those."""
    wanted, known = (pa.array(one, pa.large_string(), from_pandas=True) for one in (keys, among))
    if len(wanted) * FEW < len(known):  # Then only the few are hashed into a table.
        kept = np.flatnonzero(is_wanted := pc.is_in(known, wanted))
        found: Ints = np.asarray(pc.index_in(wanted, known.filter(is_wanted)).fill_null(-1), dtype=np.int64)
        return np.append(kept, -1)[found]
    return np.asarray(pc.index_in(wanted, known).fill_null(-1), dtype=np.int64)


def first_texts(rows: pd.DataFrame) -> "pd.Series[str]":
    """Folded. Many pairs share theirs, so each is folded once."""
    codes, texts = pd.factorize(rows["text_a"])
    return pd.Series(texts.map(fold).to_numpy(object)[codes], rows.index, dtype=object)


def joined_texts(rows: pd.DataFrame, between: str) -> "pd.Series[str]":
    texts = (rows[name] for name in text_columns_among(rows.columns))
    return reduce(lambda first, second: first + between + second, texts)


def with_flags(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `trusted`, `leaked` and `conflict`, from split, held_out, twin, label and weight."""
    trusted = (rows["split"] != "train") & ~rows["held_out"]
    leaked = ~trusted & rows["twin"].isin(rows.loc[trusted, "twin"])
    live = rows.loc[~leaked & (rows["weight"] > 0) & rows["twin"].duplicated(keep=False), ["twin", "label"]]
    conflict = live.groupby("twin")["label"].transform("nunique") > 1
    return rows.assign(
        trusted=trusted, leaked=leaked, conflict=conflict.reindex(rows.index, fill_value=False)
    )
