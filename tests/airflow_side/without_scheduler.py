"""Single tasks and runners, each as a worker would call it, in a process that may import Airflow."""

import json
import os
import subprocess
import sys
from copy import deepcopy
from datetime import UTC, datetime
from types import SimpleNamespace

from tests.wheel import ROOT


def call(folder, function, *arguments, **variables):
    """What a function of this file returns in that process."""
    command = [sys.executable, "-m", __name__, function.__name__, json.dumps(arguments)]
    environment = os.environ | {"AIRFLOW_HOME": str(folder / "airflow"), "URC2_HOME": str(folder / "home")}
    environment |= {"AIRFLOW__URC2__LEDGER_CONN_ID": "none", **variables}
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def _context(dag, task, conf):
    ids = {"dag_id": dag.dag_id, "run_id": "manual"}
    run = SimpleNamespace(**ids, conf=conf, run_after=datetime.now(UTC), triggering_user_name="ann")
    instance = SimpleNamespace(**ids, task_id=task.task_id, map_index=-1, try_number=1, log_url="")
    instance.xcom_push = lambda **_: None
    params = deepcopy(dag.params)
    params.update(conf)
    return ids | {"dag": dag, "task": task, "dag_run": run, "ti": instance, "params": params.validate()}


def first_tasks(forms):
    """For each DAG and form, the class and message of its first task's error, or None."""
    from urc2_airflow.dags import all_dags

    dags, endings = all_dags(), []
    for dag_id, conf in forms:
        [task] = dags[dag_id].roots
        try:
            task.execute(_context(dags[dag_id], task, conf))
            endings.append(None)
        except Exception as error:
            endings.append([type(error).__name__, str(error)])
    return endings


def _runner(script):
    from urc2_airflow.dags.urc2_curate import dag
    from urc2_airflow.deployment import Deployment
    from urc2_airflow.runners import runner_class

    deployment = Deployment.load()
    kind = type("Scripted", (runner_class(deployment.options.runner),), {"arguments": ["-c", script]})
    return kind(deployment, _context(dag, dag.get_task("score"), {"dataset": "toy"}), {"file": "job.json"})


def launch(script):
    """The exit code and output of a job that is this Python script."""
    ending = _runner(script).launch()
    return ending.code, ending.output


def device_requests():
    return _runner("")._build().device_requests


def pod():
    from kubernetes.client import ApiClient

    return ApiClient().sanitize_for_serialization(_runner("").build().build_pod_request_obj())


if __name__ == "__main__":
    print(f"\n{json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2])))}")
