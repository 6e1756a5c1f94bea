"""
### Undo a run

Takes back a curation or labelling, one lane's or reviewer's part in it, or a change's requests. Nothing is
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

from airflow.sdk import Param

from urc2_airflow.changes import change_dag
from urc2_airflow.defaults import number, text
from urc2_tasks.runner import forms

PARAMS = {
    "run": number("Run", "Its number, as in its report."),
    "lane": Param(
        None,
        type=["null", "string"],
        enum=[None, "llm", "human", "none"],
        title="Only this lane",
        description="The lane none holds the edits of the teachers alone, and leaks. Empty: every lane.",
    ),
    "reviewer": text(
        "Only this reviewer", "Their votes in the run, and the decisions in which they had a say."
    ),
    "event": number("Event", "In place of a run, a change that asked for votes."),
}


dag = change_dag(
    "urc2_undo",
    "Take back a run, or a lane's or a reviewer's part in it",
    __doc__,
    PARAMS,
    lambda form, _: forms.undo(form),
    "undo",
)
