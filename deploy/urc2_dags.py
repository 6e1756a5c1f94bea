"""Copy this file into Airflow's DAGs folder."""

from urc2_airflow.dags import all_dags

globals().update(all_dags())
