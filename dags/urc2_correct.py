"""
### Replace or withdraw a round

`replace` takes corrected files in place of a round. Votes survive a new label but not a new text, and a label
that contradicts people goes back to review. `withdraw` takes the round out, and keeps its history.
"""

from typing import TYPE_CHECKING

from airflow.sdk import Param

from urc2_airflow.changes import Surroundings, change_dag
from urc2_airflow.defaults import lines, text
from urc2_tasks.runner.forms import Form

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change

PARAMS = {
    "action": Param(
        "replace", type="string", enum=["replace", "withdraw"], title="Action", description="What to do."
    ),
    "files": lines(
        "Corrected files", "One path or URL a line, such as a file in an inbox folder that starts with _."
    ),
    "round": text("Round", "For `replace` it may be empty: the round that holds the files' ids."),
    "split": Param(
        None,
        type=["null", "string"],
        enum=[None, "train", "dev", "test"],
        title="Split",
        description="Empty: the files' split column, or else train.",
    ),
    "columns": lines("Columns", "One ROLE=NAME a line, such as texts=prompt,a,b. Empty: as under [intake]."),
    "multi_label": text("Separator", "Between a label's classes, if not that of the multi-label dataset."),
    "no_labels": text("Word for no class", "In a multi-label dataset, if these files have another."),
}


def to_change(form: Form, around: Surroundings) -> "Change":
    from urc2_tasks.changes.replace import Replace, Withdraw
    from urc2_tasks.cli.data import column_roles
    from urc2_tasks.datasets.settings import settings_for
    from urc2_tasks.formats.read import ReadOptions

    if form["action"] == "withdraw":
        return Withdraw(form.needed("round"))
    paths = [around.fetched(name) for name in form.needed("files")]
    intake = settings_for(around.workspace, form["dataset"]).intake
    typed = {name: form[name] for name in ("split", "multi_label", "no_labels")}
    typed["columns"] = intake.columns | column_roles(form["columns"])
    options = ReadOptions(**intake.model_dump() | {name: value for name, value in typed.items() if value})
    return Replace(paths, form["round"], options)


dag = change_dag(
    "urc2_correct", "Replace a round with corrected files, or withdraw it", __doc__, PARAMS, to_change
)
