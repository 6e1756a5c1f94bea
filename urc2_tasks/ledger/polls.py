"""What polling asks of the ledger."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db.database import batches, read_first
from urc2_tasks.ledger.db.tables import arrivals, dataset_settings, examples
from urc2_tasks.ledger.inbox_files import Arrival


def configured(connection: Connection) -> list[str]:
    """The names that have settings, with or without a dataset so far."""
    name = dataset_settings.c.dataset
    return list(connection.scalars(select(name).distinct().order_by(name)))


def known_keys(connection: Connection, dataset: Dataset, keys: Sequence[str]) -> set[str]:
    """With those that were withdrawn or erased."""
    query = select(examples.c.key).filter_by(dataset_id=dataset.id)
    return {
        key for some in batches(keys) for key in connection.scalars(query.where(examples.c.key.in_(some)))
    }


def last_arrival(connection: Connection, file: str) -> Arrival | None:
    return read_first(
        connection, Arrival, select(arrivals).filter_by(file=file).order_by(arrivals.c.id.desc())
    )
