"""
### Take in new rounds

Ingests the files in the inbox, then wakes `urc2_label` or `urc2_curate` for each dataset with work to do. It
runs when a file has settled, when a run has published, and on a timer. Each time it also frees datasets that
an abandoned run holds, and sends the notifications that are due.

**Drop files as** `DATASET/FILE`, or `DATASET/dev/FILE` and `DATASET/test/FILE` for trusted splits.
`DATASET/settings.toml` becomes the dataset's settings. If they have a `[poll]` section, `take_files` also
runs its query, and makes a round of the new rows.

| You see | It means | Do |
|---|---|---|
| The file in `_accepted/` | It is in the ledger | Nothing |
| The file in `_refused/` | None of it was ingested | Read the `.reason.txt` beside it, and drop a new file |
| The file stays | It is open or looks cut short | Finish the copy; `urc2 status` says why it waits |
| `DATASET/(poll)` refused | The query failed, or a new row is bad | See `urc2 status`; it is tried again |
| `wake` skipped | No dataset is both free and due | Nothing |
| `take_files` failed | A wrong form, or trouble with ledger or storage | Read its log; no file is lost |

A dataset whose run failed is woken again after six hours, or as soon as a file or settings arrive.

**Stop:** pause this DAG. Files wait in the inbox meanwhile.
"""

from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import Asset, AssetOrTimeSchedule, AssetWatcher, DeltaTriggerTimetable

from urc2_airflow.assets import LABELLINGS, RELEASES
from urc2_airflow.defaults import our_dag, text, trigger_curation
from urc2_airflow.options import options
from urc2_airflow.sweep import InboxOperator, SweepOperator
from urc2_airflow.triggers import InboxTrigger

INBOX = Asset("urc2://inbox/files", watchers=[AssetWatcher(name="urc2_inbox", trigger=InboxTrigger())])

SCHEDULE = AssetOrTimeSchedule(
    timetable=DeltaTriggerTimetable(timedelta(minutes=options().sweep_minutes)),
    assets=INBOX | RELEASES | LABELLINGS,
)
PARAMS = {"dataset": text("Dataset", "Take only its files and rows. Empty: all.")}
DESCRIPTION = "Validate and ingest the files in the inbox, then wake curation"

with our_dag(
    "urc2_ingest", DESCRIPTION, __doc__, PARAMS, schedule=SCHEDULE, catchup=False, max_active_runs=1
) as dag:
    dag.default_args["retries"] = 1  # The next run is the real retry, and this one must not stand in its way.
    # One file in trouble holds up no dataset, and `all_taken` still shows the run as failed.
    sweep = SweepOperator(task_id="sweep", trigger_rule="all_done")
    all_taken = EmptyOperator(task_id="all_taken", execution_timeout=timedelta(minutes=1))
    InboxOperator(task_id="take_files") >> [sweep, all_taken]
    trigger_curation("wake", sweep)
