"""
### Take an uploaded file

Ingests a file that a lead has uploaded or mended under **Review**, where the form is filled in.

| You see | It means | Do |
|---|---|---|
| `take_file` failed | The dataset changed after the check, and no row was taken | Open the file again |

**Result:** the dataset's page lists the round, in your name.
"""

from airflow.sdk import Param

from urc2_airflow.defaults import RUN_PARAMS, our_dag, text
from urc2_airflow.operators import UploadOperator

PARAMS = {
    "dataset": RUN_PARAMS["dataset"],
    "file": Param(type="string", minLength=1, title="File", description="The end of its page's address."),
    "round": text("Round", "Empty: a new one, named after the file."),
    "options": Param(
        None, type=["null", "object"], title="How to read it", description="As under [intake], and `split`."
    ),
}

with our_dag("urc2_upload", "Ingest a file that was uploaded at the desk", __doc__, PARAMS) as dag:
    UploadOperator(task_id="take_file")
