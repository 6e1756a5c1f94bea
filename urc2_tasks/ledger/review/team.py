"""Who may review a dataset, and how its desk is set. The latest row counts, and the earlier ones stay."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, bindparam, func, select

from urc2_tasks.artifacts import fingerprint
from urc2_tasks.ledger.datasets import Dataset
from urc2_tasks.ledger.db import tables as t

Role = Literal["lead", "reviewer", "none"]
STORABLE = r"^[^\x00]*$"
MAX_GUIDELINES = 100_000


class DeskSettings(BaseModel):
    guidelines: Annotated[str, Field(max_length=MAX_GUIDELINES, pattern=STORABLE)] = ""
    blind: bool = True
    lease_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 10

    def edition(self, dataset: Dataset) -> str:
        """Tells an open page that its classes or its guidelines are out of date."""
        return fingerprint(dataset.task.classes, self.guidelines)


_ROLES = (
    select(*t.desk_roles.c["login", "role"])
    .filter_by(dataset_id=bindparam("dataset"))
    .where(t.desk_roles.c.login.in_(bindparam("logins", expanding=True)))
    .order_by(t.desk_roles.c.id)
)
_SETTINGS = (
    select(*(t.desk_settings.c[name] for name in DeskSettings.model_fields))
    .filter_by(dataset_id=bindparam("dataset"))
    .order_by(t.desk_settings.c.id.desc())
    .limit(1)
)


def role_of(connection: Connection, dataset: Dataset, login: str) -> Role:
    return roles_of(connection, dataset, [login])[login]


def roles_of(connection: Connection, dataset: Dataset, logins: Sequence[str]) -> dict[str, Role]:
    roles: dict[str, Role] = dict.fromkeys(logins, "none")
    for row in connection.execute(_ROLES, {"dataset": dataset.id, "logins": logins}):
        roles[row.login] = row.role
    return roles


def set_role(connection: Connection, dataset: Dataset, login: str, role: Role, actor: str) -> None:
    if role_of(connection, dataset, login) != role:
        row = {"dataset_id": dataset.id, "login": login, "role": role, "actor": actor}
        connection.execute(t.desk_roles.insert(), row)


def members(connection: Connection, dataset: Dataset) -> list[Row[Any]]:
    latest = (
        select(func.max(t.desk_roles.c.id)).filter_by(dataset_id=dataset.id).group_by(t.desk_roles.c.login)
    )
    query = select(t.desk_roles).where(t.desk_roles.c.id.in_(latest.correlate(None)))
    return list(connection.execute(query.where(t.desk_roles.c.role != "none").order_by(t.desk_roles.c.login)))


def settings_of(connection: Connection, dataset: Dataset) -> DeskSettings:
    row = connection.execute(_SETTINGS, {"dataset": dataset.id}).mappings().first()
    return DeskSettings.model_construct(**row) if row else DeskSettings()


def guidelines_at(connection: Connection, dataset: Dataset, run_id: int) -> str:
    """As they stood when the run began."""
    began = select(t.runs.c.created_at).filter_by(id=run_id).scalar_subquery()
    query = _SETTINGS.where(t.desk_settings.c.created_at <= began)
    row = connection.execute(query, {"dataset": dataset.id}).first()
    return row.guidelines if row else ""


def last_saved(connection: Connection, dataset: Dataset) -> tuple[int, str]:
    """The id of the present settings and who saved them. The defaults have the id 0."""
    query = select(*t.desk_settings.c["id", "actor"]).filter_by(dataset_id=dataset.id)
    row = connection.execute(query.order_by(t.desk_settings.c.id.desc()).limit(1)).first()
    return (row.id, row.actor) if row else (0, "")


def keep_settings(connection: Connection, dataset: Dataset, settings: DeskSettings, actor: str) -> None:
    if settings_of(connection, dataset).model_dump() != settings.model_dump():
        row = {"dataset_id": dataset.id, "actor": actor, **settings.model_dump()}
        connection.execute(t.desk_settings.insert(), row)
