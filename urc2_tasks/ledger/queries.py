"""The questions that come with URC², as the files of sql/queries."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

from urc2_tasks.errors import InputError


@dataclass(frozen=True)
class Query:
    name: str
    sql: str

    @property
    def question(self) -> str:
        return self.sql.partition("\n")[0].removeprefix("-- ")

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r":(\w+)", self.sql)))

    def require(self, values: Mapping[str, str]) -> None:
        if set(values) != set(self.parameters):
            wanted = " ".join(f"--param {name}=…" for name in self.parameters)
            raise InputError(f"The query {self.name} takes exactly: {wanted}")


def shipped() -> dict[str, Query]:
    found = sorted((files("urc2_tasks.sql") / "queries").iterdir(), key=str)
    queries = (Query(file.name[:-4], file.read_text("utf-8")) for file in found if file.name.endswith(".sql"))
    return {query.name: query for query in queries}
