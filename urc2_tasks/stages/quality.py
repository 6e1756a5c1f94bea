"""A run's estimate of wrong labels, broken down by the user's own columns."""

import json
from functools import cache

import numpy as np
import pandas as pd

from urc2_tasks.formats.cells import as_text
from urc2_tasks.ledger import examples
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.sources import wrong_by_group
from urc2_tasks.stages.workspace import Run

MOST_VALUES, LONGEST, FEWEST_EACH = 2000, 100, 3
"""A column with more values, longer ones, or fewer examples for each on average, names no source."""


def by_source(run: Run, rows: pd.DataFrame, chances: Floats, totals: Floats) -> pd.DataFrame:
    """`totals` has a column of draws for each round, in the order in which `rows` first name them."""
    with run.ledger.read() as connection:
        extras = examples.extras(connection, run.dataset, rows["revision_id"].tolist())
    parse = cache(json.loads)
    cells = [parse(extras.get(revision, "{}")) for revision in rows["revision_id"].tolist()]
    found, (rounds, names) = [], pd.factorize(rows["round"])
    for n, name in enumerate(names):
        its = np.flatnonzero(rounds == n)
        for attribute in dict.fromkeys(key for row in its for key in cells[row]):
            values = [as_text(cells[row].get(attribute)) for row in its]
            groups, sources = pd.factorize(pd.Series(values, dtype=object))
            if attribute == "round" or (groups < 0).any() or sources.str.len().max() > LONGEST:
                continue
            if len(sources) <= min(MOST_VALUES, len(its) / FEWEST_EACH):
                value, low, high = wrong_by_group(chances[its], groups, totals[:, n], run.settings.seed).T
                about = {"round": name, "attribute": attribute, "source": sources.str.replace("\0", "\ufffd")}
                found.append(
                    pd.DataFrame(about).assign(examples=np.bincount(groups), value=value, low=low, high=high)
                )
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()
