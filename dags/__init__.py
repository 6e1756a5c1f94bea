"""The DAGs, installed as `urc2_airflow.dags`."""
