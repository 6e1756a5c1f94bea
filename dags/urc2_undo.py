"""
### Undo a run

Takes back a curation, labelling or reopening, or only one lane's or one reviewer's part in it. Nothing is
deleted: the ledger gains rows, in your name. Later decisions stand, the undone votes stop being evidence, and
the earlier teachers and release become current again.

**Start:** trigger it with *Dry run* on, and read the log of `undo`. Then trigger it again with *Dry run* off.

| You see | It means | Do |
|---|---|---|
| `undo` deferred | A run holds the dataset | Wait, or `urc2 cancel DATASET` |
| `undo` failed | There is no such run or reviewer, and nothing changed | Read its log |
| "Nothing … is left to undo" | It was undone before, or had no such part | Nothing |

**Result:** exports show it at once. If an earlier release becomes the latest, `undo` emits the Asset
`urc2://releases/DATASET` for it. To judge the examples again, trigger `urc2_curate`.
"""

from airflow.sdk import DAG, Param

from urc2_airflow.defaults import RUN_PARAMS, task_defaults
from urc2_airflow.undo import UndoSensor

PARAMS = {
    "dataset": RUN_PARAMS["dataset"],
    "run": Param(type="integer", minimum=1, title="Run", description="Its number, as in its report."),
    "lane": Param(
        None,
        type=["null", "string"],
        enum=[None, "llm", "human", "none"],
        title="Only this lane",
        description="The lane none holds the edits of the teachers alone, and leaks. Empty: every lane.",
    ),
    "reviewer": Param(
        None,
        type=["null", "string"],
        title="Only this reviewer",
        description="Their votes in the run, and the decisions in which they had a say.",
    ),
    "note": Param(None, type=["null", "string"], title="Why", description="For the record."),
    "dry_run": Param(
        True, type="boolean", title="Dry run", description="Change nothing, and log what would change."
    ),
}

with DAG(
    dag_id="urc2_undo",
    description="Take back a run, or a lane's or a reviewer's part in it",
    doc_md=__doc__,
    schedule=None,
    params=PARAMS,
    tags={"urc2"},
    is_paused_upon_creation=False,
    default_args=task_defaults(),
) as dag:
    UndoSensor(task_id="undo")
