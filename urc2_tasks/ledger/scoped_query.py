"""Rewriting a lead's query so that it can read only one dataset's rows of the documented views.

The database gets what is written out from the parsed query, never the typed text, and a part of SQL that is
not listed here is refused.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from urc2_tasks.errors import InputError, did_you_mean

FIRST_DOCUMENTED = "20"
"""The files of the internal views have lower numbers."""
PARTS = """
    select from where group having order ordered limit offset distinct join with cte union intersect except
    subquery table tablealias alias column identifier star literal null boolean paren tuple values placeholder
    and or not eq neq gt gte lt lte is in between like ilike escape exists nullsafeeq nullsafeneq any all
    add sub mul div mod neg dpipe case if cast datatype datatypeparam window windowspec filter withingroup var
"""
FUNCTIONS = """
    count sum avg min max stddev variance groupconcat logicaland logicalor percentilecont percentiledisc
    rownumber rank denserank ntile lag lead firstvalue lastvalue percentrank
    abs round floor ceil sqrt pow exp ln log sign coalesce nullif greatest least
    length lower upper trim substring replace strposition concat left right regexplike regexpilike
    date extract timestamptrunc timetostr tsordstotimestamp interval currentdate currenttimestamp
    jsonextract jsonextractscalar jsonpath jsonpathroot jsonpathkey jsonpathsubscript
"""
OWN = "own_"
"""Goes before the names that a query defines, so that none of them can stand for a table."""


@cache
def documented_views() -> list[str]:
    names = (
        file.name for file in (files("urc2_tasks.sql") / "views").iterdir() if file.name.endswith(".sql")
    )
    return sorted({name[3:].partition(".")[0] for name in names if name >= FIRST_DOCUMENTED})


def parameters_of(query: str, dialect: str) -> list[str]:
    return list(
        dict.fromkeys(one.name for one in _parsed(query, dialect).find_all(exp.Placeholder, bfs=False))
    )


def scoped(query: str, dialect: str, dataset: str, values: Mapping[str, str]) -> str:
    """`values` fill its `:name` parameters."""
    tree, allowed = _parsed(query, dialect), {*PARTS.split(), *FUNCTIONS.split()}
    for node in tree.walk():
        is_a_table_in_disguise = isinstance(node, exp.In) and node.args.get("field")
        if node.key not in allowed or is_a_table_in_disguise or not _is_plain(node):
            raise InputError(f"{node.sql(dialect)[:80]} is not available here. `urc2 sql` takes any query.")
    for one in list(tree.find_all(exp.Placeholder)):
        one.replace(exp.Literal.string(values.get(one.name, "")))
    defined = {one.alias.lower() for one in tree.find_all(exp.CTE)}
    for own in tree.find_all(exp.CTE):
        own.args["alias"].set("this", exp.to_identifier(OWN + own.alias.lower(), quoted=True))
    for table in list(tree.find_all(exp.Table)):
        name, alias = table.name.lower(), table.args.get("alias") or exp.TableAlias(this=table.this.copy())
        if name in defined:
            table.replace(exp.Table(this=exp.to_identifier(OWN + name, quoted=True), alias=alias))
        elif name in documented_views():
            ours = exp.select("*").from_(name).where(exp.column("dataset").eq(exp.Literal.string(dataset)))
            table.replace(exp.Subquery(this=ours, alias=alias))
        else:
            raise InputError(f"There is no view {table.name!r}.{did_you_mean(name, documented_views())}")
    return tree.sql(dialect, comments=False)


def _is_plain(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table):
        parts = {name for name, value in node.args.items() if value}
        return isinstance(node.this, exp.Identifier) and parts <= {"this", "alias"}
    if isinstance(node, exp.DataType):
        return bool(node.this != exp.DataType.Type.USERDEFINED)
    # These are written out with no quotes.
    if isinstance(node, exp.Var):
        return node.name.isidentifier()
    return not isinstance(node, exp.Column) or not node.args.get("db")


def _parsed(query: str, dialect: str) -> exp.Query:
    try:
        statements = [one for one in sqlglot.parse(query, dialect) if one and one.key != "semicolon"]
    except (SqlglotError, RecursionError) as error:
        raise InputError(f"The query cannot be read: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query) or "\0" in query:
        raise InputError("Give one SELECT.")
    return statements[0]
