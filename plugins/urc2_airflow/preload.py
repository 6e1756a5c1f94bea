"""For a process that forks tasks, so that no task spends seconds on these imports again.

`python -m urc2_airflow.preload ARGUMENTS` is `airflow ARGUMENTS` after them.
"""

from importlib import import_module

import_module("great_expectations")
import_module("urc2_tasks.report.page")
for stage in ("configure", "intake", "local", "notices", "refresh", "undo", "waking"):
    import_module(f"urc2_tasks.stages.{stage}")

if __name__ == "__main__":
    from airflow.__main__ import main

    main()
