"""Starting and driving a local Airflow from outside, for `urc2 up` and `urc2 demo`."""
