"""What a run learnt beside its decisions."""

from urc2_tasks.ledger.database import Connection
from urc2_tasks.stages.workspace import Run


def record_findings(connection: Connection, run: Run) -> None:
    pass
