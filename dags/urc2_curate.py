"""
### Curate a dataset

Scores the examples with the teachers, tries each LLM on a sample and asks it where that pays, sends the
doubtful examples to people, retrains and calibrates the teachers, and publishes a release. While calibration
improves, it triggers another pass.

**Start:** `urc2_ingest` starts it for rounds that reach the inbox. Otherwise add data with
`urc2 ingest DATASET FILE...`, then trigger this DAG and fill in the form.

| You see | It means | Do |
|---|---|---|
| `take_turn` deferred | Another run holds the dataset | Wait, or `urc2 cancel DATASET` |
| `wait_for_review` deferred | Votes are needed | Vote under Review, or `urc2 review export` |
| `wait_for_approval` deferred | Many labels would change | Read its log; trigger `urc2_approve` or stop |
| `try_llm` skipped | No LLM needs a trial, or its answers could not count | See `plan_questions`' log |
| `adjudicate` skipped | Each LLM was dropped, or no answer is worth its price | The same |
| A stage skipped | It had no work, or an earlier run did it | Nothing |
| Every stage skipped | A run that was triggered just before did the same work | Nothing |
| A task failed | No label changed, and the dataset is free | Fix what the log names, then trigger again |

A new run reuses the scores, models, LLM answers and votes of a failed one. A review comes in waves, and
ends by itself after `review.timeout_hours`; later votes count in the next run.

**Stop:** mark the DAG run failed, or `urc2 cancel DATASET`.

**Result:** the *Report* link of `publish`, or `urc2 status DATASET`. `publish` emits the Asset
`urc2://releases/DATASET`, and the event's extra names the release's files. `urc2_undo` takes a run back.
"""

from airflow.sdk import Param

from urc2_airflow.runs import pipeline_dag
from urc2_tasks.runner.pipeline import CURATE

PARAMS = {
    "follows_run": Param(
        None,
        type=["null", "integer"],
        title="Continue the chain of run",
        description="The DAG sets this for its next pass, which keeps that run's settings and budget.",
        section="Chain",
    )
}

dag = pipeline_dag(
    CURATE, "Find and settle a dataset's doubtful labels, then publish a release", __doc__, PARAMS
)
