"""The Airflow side of URC²."""
