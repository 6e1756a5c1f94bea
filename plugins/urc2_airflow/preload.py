"""For a process that forks tasks, so that no task spends seconds on these imports again.

`python -m urc2_airflow.preload ARGUMENTS` is `airflow ARGUMENTS` after them.
"""

import gc
from importlib import import_module

from urc2_tasks.runner.pipeline import PIPELINES

OURS = (
    "admin.notifications",
    "changes.undo",
    "inbox.process",
    "inbox.schedule",
    "report.page",
    "runner.local",
)

import_module("great_expectations")
for module in OURS:
    import_module(f"urc2_tasks.{module}")
for pipeline in PIPELINES.values():
    pipeline.load()
gc.freeze()  # Or each task would copy all this memory in its first collection.

if __name__ == "__main__":
    from airflow.__main__ import main

    main()
