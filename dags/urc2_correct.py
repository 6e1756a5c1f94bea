"""
### Replace or withdraw a round

`replace` takes corrected files in place of a round. Votes survive a new label but not a new text, and a label
that contradicts people goes back to review. `withdraw` takes the round out, and keeps its history.
"""

from airflow.sdk import Param

from urc2_airflow.upkeep import change_dag, lines, text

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
}

dag = change_dag("urc2_correct", "Replace a round with corrected files, or withdraw it", __doc__, PARAMS)
