"""
### Reopen examples

Sends the examples that meet every condition back to review, as after a change of the guidelines. Their
earlier votes stop counting, and their labels stay until there are new votes.
"""

from typing import TYPE_CHECKING

from airflow.sdk import Param

from urc2_airflow.changes import Surroundings, change_dag
from urc2_airflow.defaults import lines, text
from urc2_tasks.runner.forms import Form

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change

PARAMS = {
    "where": lines(
        "Where", "One COLUMN=VALUE a line, such as label=refund, round=week-3 or a column of yours."
    ),
    "contains": text("Containing", "Words that the text has, in this order."),
    "ids": lines("Ids", "One a line."),
    "votes": Param(1, type="integer", minimum=1, maximum=25, title="Votes", description="New ones on each."),
}


def to_change(form: Form, around: Surroundings) -> "Change":
    from urc2_tasks.changes.reopen import Reopen, conditions

    return Reopen(form["ids"] or [], conditions(form["where"] or ()), form["contains"] or "", form["votes"])


dag = change_dag("urc2_reopen", "Send examples back to review, by a filter", __doc__, PARAMS, to_change)
