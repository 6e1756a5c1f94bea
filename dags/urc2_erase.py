"""
### Erase examples

Removes their content for good from the ledger, the artifacts, reports, releases and the inbox's archive, and
lists the teachers that trained on them. It cannot reach backups, exported files or models' weights.
If it fails half way, trigger it again with the same ids.
"""

from urc2_airflow.upkeep import change_dag, lines

dag = change_dag(
    "urc2_erase", "Remove examples' content for good", __doc__, {"ids": lines("Ids", "One a line.")}
)
