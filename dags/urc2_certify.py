"""
### Certify a dataset's labels

Puts a random sample to reviewers, blind, and bounds the share of all the labels that they would overturn.
It works on curated labels and on a delivery as it came, and changes no label.

**Start:** trigger this DAG and fill in the form. To accept or refuse a delivery, name its round and a target.

| You see | It means | Do |
|---|---|---|
| `take_turn` deferred | Another run holds the dataset | Wait, or `urc2 cancel DATASET` |
| `take_turn` failed | There is no such round, or the form is wrong | Read its log |
| `train` and `score` skipped | A curation has judged these labels already | Nothing |
| `wait_for_review` deferred | Votes are needed | Vote under Review. Closing early widens the interval |
| A task failed | The dataset is free, and the votes are kept | Fix what the log names, then trigger again |

**Stop:** mark the DAG run failed, or `urc2 cancel DATASET`.

**Result:** the log and the *Report* link of `publish`, and the view `certificates`. A release with the same
labels gets the certificate in its manifest.
"""

from airflow.sdk import Param

from urc2_airflow.defaults import number, text
from urc2_airflow.runs import pipeline_dag
from urc2_tasks.runner.pipeline import CERTIFY

PARAMS = {
    "votes": number("Votes", "The most to ask for. Empty: certify.votes, which is 400 by default.", 10),
    "round": text("Only this round", "Such as one vendor's delivery. Empty: the whole dataset."),
    "target": Param(
        None,
        type=["null", "number"],
        exclusiveMinimum=0,
        exclusiveMaximum=1,
        title="Target",
        description="An error rate such as 0.05. The review stops once that is met or clearly missed.",
    ),
}

dag = pipeline_dag(CERTIFY, "Bound the share of labels that reviewers would overturn", __doc__, PARAMS)
