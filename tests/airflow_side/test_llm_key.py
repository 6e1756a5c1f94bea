import json
import os
import subprocess
import sys

from urc2_tasks.artifacts import Store

TASK = """
import json, os
from urc2_airflow import deployment

masked = []
deployment.mask_secret = masked.append
loaded = deployment.in_task()
jobs = {name: loaded.llm_credentials(name) for name in ("usual", "named", "scoring", "gone")}
print(json.dumps([jobs, masked, os.environ["URC2_LLM_API_KEY"], repr(loaded), loaded.job_credentials()]))
"""


def test_the_key_is_masked_and_reaches_only_the_job_that_asks_the_server(home):
    store = Store(str(home / "artifacts"))
    store.write("scoring", json.dumps({"job": {}}))
    for name, variable in [("usual", "URC2_LLM_API_KEY"), ("named", "OTHER_API_KEY")]:
        job = {"service": {"served": "it"}, "settings": {"api_key_env": variable}}
        store.write(name, json.dumps({"job": job}))
    environment = {
        "AIRFLOW_HOME": str(home / "airflow"),
        "AIRFLOW__URC2__LEDGER_CONN_ID": "none",
        "AIRFLOW__URC2__LLM_CONN_ID": "llm",
        "AIRFLOW_CONN_LLM": json.dumps({"conn_type": "generic", "password": "first-secret"}),
        "OTHER_API_KEY": "second-secret",
        "URC2_DATABASE_URL": f"sqlite:///{home}/ledger.db",
    }
    printed = subprocess.check_output([sys.executable, "-c", TASK], env=os.environ | environment, text=True)
    jobs, masked, for_the_trial, shown, for_every_job = json.loads(printed.splitlines()[-1])
    assert jobs == {
        "usual": {"URC2_LLM_API_KEY": "first-secret"},
        "named": {"OTHER_API_KEY": "second-secret"},
        "scoring": {},
        "gone": {},
    }
    assert {"first-secret", "second-secret"} <= set(masked)
    assert for_the_trial == "first-secret"
    assert "-secret" not in f"{shown} {for_every_job}"
