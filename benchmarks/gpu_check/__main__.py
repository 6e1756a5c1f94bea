"""python -m benchmarks.gpu_check [PART]... [--small] [--teacher NAME]...

It needs no network, data, database server or Airflow.
"""

import os

import typer

# The libraries read these as they are imported.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
os.environ["TRANSFORMERS_VERBOSITY"] = "error"

from benchmarks.gpu_check.check import main

typer.run(main)
