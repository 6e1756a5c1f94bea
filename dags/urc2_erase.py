"""
### Erase examples

Removes their content for good from the ledger, the artifacts, reports, releases and the inbox's archive, and
lists the teachers that trained on them. It cannot reach backups, exported files or models' weights.
If it fails half way, trigger it again with the same ids.
"""

from typing import TYPE_CHECKING

from urc2_airflow.changes import Surroundings, change_dag
from urc2_airflow.defaults import lines
from urc2_tasks.runner.forms import Form

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change


def to_change(form: Form, around: Surroundings) -> "Change":
    from urc2_tasks.changes.erase import Erase

    return Erase(form.needed("ids"), around.deployment.inbox())


dag = change_dag(
    "urc2_erase",
    "Remove examples' content for good",
    __doc__,
    {"ids": lines("Ids", "One a line.")},
    to_change,
)
