"""
### Make a trusted dev and test set

`draw` puts a random sample into the review queue. Once its votes are in, the next curation makes it a
verified version of dev and test. `finish` does that now, with the examples that have their votes.
"""

from typing import TYPE_CHECKING

from airflow.sdk import Param

from urc2_airflow.changes import Surroundings, change_dag
from urc2_tasks.runner.forms import Form

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change

PARAMS = {
    "action": Param(
        "draw", type="string", enum=["draw", "finish"], title="Action", description="What to do."
    ),
    "dev": Param(200, type="integer", minimum=0, title="Dev", description="Examples for dev."),
    "test": Param(200, type="integer", minimum=0, title="Test", description="Examples for test."),
    "votes": Param(
        3, type="integer", minimum=1, maximum=25, title="Votes", description="On each, by different people."
    ),
}


def to_change(form: Form, around: Surroundings) -> "Change":
    from urc2_tasks.changes.verify import Finish, Verify

    return Finish() if form["action"] == "finish" else Verify(form["dev"], form["test"], form["votes"])


dag = change_dag(
    "urc2_verify", "Have people verify a random sample as dev and test", __doc__, PARAMS, to_change
)
