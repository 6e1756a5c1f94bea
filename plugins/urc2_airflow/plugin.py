"""What Airflow loads through the `airflow.plugins` entry point."""

from airflow.plugins_manager import AirflowPlugin

from urc2_airflow import listener


class Urc2Plugin(AirflowPlugin):
    name = "urc2"
    listeners = [listener]  # noqa: RUF012
