"""Which examples an LLM is asked about, given what each answer is worth and what it costs."""

import numpy as np
import pandas as pd

from urc2_tasks.stages.curate.llm.forecast import affordable, expected_usage
from urc2_tasks.stages.curate.llm.run_llm import TRIAL, Plan, RunLlm
from urc2_tasks.stages.curate.llm.verdicts import spent_after_trial
from urc2_tasks.stages.snapshot import with_texts


def trial_within_limits(llm: RunLlm, dev: pd.DataFrame, examples: pd.DataFrame) -> Plan:
    """It leaves half of `max_examples` and half of the spending cap for the questions that follow."""
    if not llm.settings.max_examples:
        return Plan(why_not="no_examples_allowed")
    parts = dev, examples.head(llm.settings.max_examples // 2)
    rows = pd.concat([part.assign(depth=np.arange(len(part)) / max(len(part), 1)) for part in parts])
    rows = with_texts(llm.run, rows[~rows["erased"]].sort_values("depth", kind="stable"))
    doubled = [usage + usage for usage in expected_usage(llm, rows)]
    sample = _dev_first(rows.head(affordable(llm, doubled, llm.spent_before)))
    return Plan(example_ids=sample, why_not=None if sample else "no_trial")


def worth_their_price(llm: RunLlm, rows: pd.DataFrame) -> Plan:
    """`rows` are the snapshot's, with the `gain` of each that may be asked about.

    Dev meets the same rule as the round, since the gate tries its rule on dev.
    """
    settings, spent = llm.settings, spent_after_trial(llm, rows)
    tried = rows["example_id"].isin(llm.plan(TRIAL).example_ids)
    in_lane = int((tried & ~rows["trusted"]).sum())
    gains = (rows["gain"] >= settings.min_gain) & (rows["gain"] > 0)
    answered = rows["example_id"].isin(llm.answered_earlier(rows)["example_id"])
    rows = with_texts(llm.run, rows[gains & ~tried & ~answered & ~rows["erased"]])
    usages = expected_usage(llm, rows)
    rows = rows.assign(
        usage=np.array(usages, dtype=object), price=np.array([one.cost(settings) or 0.0 for one in usages])
    )
    rows = rows[rows["gain"] * settings.fix_value >= rows["price"]]
    rows = rows.iloc[np.lexsort((-rows["gain"], rows["price"] / rows["gain"]))]
    rows = rows[(~rows["trusted"]).cumsum() <= settings.max_examples - in_lane]
    if not in_lane and rows["trusted"].all():
        return Plan()
    # The forecast may be too high, as answers may be cached. The job goes on while the cap holds.
    sure = affordable(llm, rows["usage"].tolist(), spent)
    return Plan(example_ids=_dev_first(rows.iloc[:sure]) + rows["example_id"].iloc[sure:].tolist())


def _dev_first(rows: pd.DataFrame) -> list[int]:
    """The spending cap must not leave the LLM unmeasured, or spare dev the rule that it tests."""
    return rows.sort_values("trusted", ascending=False, kind="stable")["example_id"].tolist()
