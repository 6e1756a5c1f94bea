"""
### Change the classes

`rename` keeps the old name as a spelling. `add` reopens the class's likely members. `merge` makes one class
count as another, and `retire` sends a class's examples to review; neither can be undone.
"""

from airflow.sdk import Param

from urc2_airflow.changes import change_dag
from urc2_airflow.defaults import lines, text
from urc2_tasks.runner import forms

PARAMS = {
    "action": Param(
        "add",
        type="string",
        enum=["add", "rename", "merge", "retire"],
        title="Action",
        description="What to do.",
    ),
    "class": Param(type="string", minLength=1, title="Class", description="The one to add or change."),
    "to": text("To", "For `rename`, its new name. For `merge`, the class that it goes into."),
    "ids": lines("Examples of it", "For `add`: one id a line."),
    "words": text("Typical words", "For `add`: words that its examples tend to have."),
}


dag = change_dag(
    "urc2_classes",
    "Add, rename, merge or retire a class",
    __doc__,
    PARAMS,
    lambda form, _: forms.classes(form),
)
