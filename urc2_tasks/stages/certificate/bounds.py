"""A certificate's intervals, for the labels as the run leaves them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.db.database import Connection
from urc2_tasks.ledger.results import certificates
from urc2_tasks.methods.arrays import Floats, Mask
from urc2_tasks.methods.certificate.betting import CONFIDENCE
from urc2_tasks.methods.certificate.sample import ENOUGH, after_edits, verdicts
from urc2_tasks.stages.certificate.sample import RunSample
from urc2_tasks.stages.columns import source_names

BOUNDS, OUTCOMES = "bounds", "outcomes"
"""Tables of the run's artifact `decisions`."""
GROUP = {"scope": "all", "label": -1, "round": None, "attribute": None, "source": None}


@dataclass(frozen=True)
class Bounds:
    sample: RunSample
    rows: pd.DataFrame
    """The run's snapshot."""
    final: pd.DataFrame
    """The example_id and label of those rows that the certificate is about."""

    @cached_property
    def overall(self) -> dict[str, Any]:
        return self._bound(self._both["drawn_as"] >= 0, self._both["label"] >= 0)

    def tables(self) -> dict[str, pd.DataFrame]:
        outcomes = pd.DataFrame({"overturned": self.sample.state.overturned}).dropna().astype(bool)
        return {
            BOUNDS: pd.DataFrame([GROUP | one for one in (self.overall, *self._of_groups())]).assign(
                votes=self.sample.votes, reused=self.sample.reused
            ),
            OUTCOMES: outcomes.reset_index(names="position"),
        }

    def _of_groups(self) -> Iterator[dict[str, Any]]:
        rows, drawn = self._both, len(self.sample.state)
        was, now = rows["drawn_as"] >= 0, rows["label"] >= 0

        def with_enough(values: "pd.Series[Any]") -> list[Any]:
            sampled, sizes = values[:drawn].value_counts(), values[was].value_counts()
            return sorted(sampled.index[sampled >= np.minimum(ENOUGH, sizes[sampled.index])])

        task = self.sample.run.dataset.task
        had, has = (task.indicators(rows[name]) > 0 for name in ("drawn_as", "label"))
        sampled = had[:drawn].sum(axis=0)
        for label in np.flatnonzero(
            (sampled > 0) & (sampled >= np.minimum(ENOUGH, had.sum(axis=0)))
        ).tolist():
            members = (pd.Series(one[:, label]) for one in (had, has))
            yield {"scope": "class", "label": label} | self._bound(*members)
        for name in with_enough(rows["round"]):
            yield {"scope": "round", "round": name} | self._bound(
                *(one & (rows["round"] == name) for one in (was, now))
            )
        for column, values in source_names(self.sample.run, rows).items():
            for name in with_enough(values):
                about = {"scope": "source", "attribute": column, "source": name.replace("\0", "\ufffd")}
                yield about | self._bound(was & (values == name), now & (values == name))

    def _bound(self, members: "pd.Series[bool]", members_now: "pd.Series[bool]") -> dict[str, Any]:
        rows, state = self._both, self.sample.state
        was, now = members.to_numpy(), members_now.to_numpy()
        kept: Mask = was & now & (rows["drawn_as"] == rows["label"]).to_numpy()
        before, after = self._verdicts
        found = state.interval(was[: len(state.levels)])
        found = after_edits(found, int(now.sum()), before[was & ~kept], after[now & ~kept])
        outcomes = state.overturned[was[: len(state)]]
        counts = {"sampled": len(outcomes), "answered": int(np.isfinite(outcomes).sum())}
        return {
            "examples": int(now.sum()),
            **counts,
            "overturned": int(np.nansum(outcomes)),
            **found._asdict(),
        }

    @cached_property
    def _both(self) -> pd.DataFrame:
        """In the order of drawing, and then any that came into use later. A label not in use is -1."""
        drawn_as, labels = (one.set_index("example_id")["label"] for one in (self.sample.labels, self.final))
        ids = drawn_as.index.append(labels.index.difference(drawn_as.index))
        rows = self.rows.set_index("example_id").loc[ids, ["revision_id", "round"]]
        rows = rows.assign(
            drawn_as=drawn_as.reindex(ids, fill_value=-1), label=labels.reindex(ids, fill_value=-1)
        )
        return rows.reset_index(drop=True)

    @cached_property
    def _verdicts(self) -> tuple[Floats, Floats]:
        """On each label as it was drawn, and by the same votes on the label as it is."""
        state, (before, after) = self.sample.state, np.full((2, len(self._both)), np.nan)
        before[: len(state)] = state.overturned
        after[: len(state)] = verdicts(self.sample.against(self._both["label"].to_numpy()[: len(state)]))
        return before, np.where(np.isnan(before), np.nan, after)


def meets(overall: Any, target: float) -> bool:
    return bool(overall["high"] <= target * overall["examples"])


def record_certificate(
    connection: Connection, run: Run, event_id: int, release_run_id: int | None, round_name: str | None = None
) -> bool | None:
    """Whether it meets the target: the run's own, or else the last that the release was held to."""
    key, settings = run.key("decisions"), run.settings.review
    bounds, outcomes = (run.store.table(key, name) for name in (BOUNDS, OUTCOMES))
    if release_run_id != run.id and not bounds["answered"].iloc[0]:  # It says nothing, so it replaces none.
        release_run_id = None
    target = settings.target_error
    if target is None and release_run_id:
        target = certificates.last_target(connection, release_run_id)
    met = meets(bounds.iloc[0], target) if target else None
    holds = release_run_id is not None and (
        settings.on_missed_target == "hold" or certificates.is_held_now(connection, release_run_id)
    )
    certificates.add(
        *(connection, run.dataset, bounds, outcomes),
        round_name=round_name,
        run_id=run.id,
        event_id=event_id,
        release_run_id=release_run_id,
        confidence=CONFIDENCE,
        votes=int(bounds["votes"].iloc[0]),
        reused=int(bounds["reused"].iloc[0]),
        target=target,
        met=met,
        held=met is False and holds,
    )
    return met
