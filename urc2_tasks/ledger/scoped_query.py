"""Rewriting a lead's query so that it can read only one dataset's rows of the documented views.

The database gets what is written out from the parsed query, never the typed text, and a part of SQL that is
not listed here is refused.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import chain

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
    lateral unnest array bracket fetch limitoptions rollup cube groupingsets collate glob similarto attimezone
"""
FUNCTIONS = """
    count sum avg min max stddev variance groupconcat logicaland logicalor percentilecont percentiledisc
    rownumber rank denserank ntile lag lead firstvalue lastvalue percentrank corr
    abs round floor ceil sqrt pow exp ln log sign coalesce nullif greatest least
    length lower upper trim substring replace strposition concat left right regexplike regexpilike
    date extract timestamptrunc timetostr tsordstotimestamp interval currentdate currenttimestamp
    jsonextract jsonextractscalar jsonpath jsonpathroot jsonpathkey jsonpathsubscript jsonkeyvalue
    jsonbextract jsonbextractscalar jsonbcontains jsonbcontainstopkey arraycontainsall arraycontainedby
"""
"""As sqlglot calls them."""
BY_NAME = """
    cume_dist nth_value mode covar_pop covar_samp stddev_pop stddev_samp var_pop var_samp total grouping
    array_agg array_length array_to_string cardinality string_to_array generate_series width_bucket trunc
    random split_part regexp_replace regexp_match regexp_matches regexp_split_to_array regexp_split_to_table
    md5 chr char concat_ws initcap lpad rpad reverse starts_with translate printf format typeof hex now age
    date datetime time julianday unixepoch strftime to_date to_timestamp make_date json jsonb json_type
    json_valid json_each json_tree json_object json_array json_group_array json_group_object json_typeof
    json_array_length json_object_keys json_each_text json_array_elements json_array_elements_text
    jsonb_typeof jsonb_array_length jsonb_object_keys jsonb_each jsonb_each_text jsonb_array_elements
    jsonb_array_elements_text json_agg jsonb_agg json_object_agg jsonb_object_agg json_build_object
    jsonb_build_object json_build_array jsonb_build_array to_json to_jsonb row_to_json
"""
"""Further functions, as the databases call them. None runs SQL or reads anything but its arguments."""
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
    tree = _parsed(query, dialect)
    for one in list(tree.find_all(exp.Placeholder)):
        one.replace(exp.Literal.string(values.get(one.name, "")))
    tree = _as_written(tree, dialect)
    defined = {one.alias.lower() for one in tree.find_all(exp.CTE)}
    tables = [table for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier)]
    for table, is_own in [(table, _sees_own(table)) for table in tables]:
        name, alias = table.name.lower(), table.args.get("alias") or exp.TableAlias(this=table.this.copy())
        rest = {"alias": alias, "joins": table.args.get("joins")}
        if name in documented_views() and not is_own:
            ours = exp.select("*").from_(name).where(exp.column("dataset").eq(exp.Literal.string(dataset)))
            # With an OFFSET the planner keeps the query's own conditions outside. Inside, they could meet
            # another dataset's rows first, and quote one in an error.
            table.replace(exp.Subquery(this=ours.limit(2**62).offset(0), **rest))
        elif name in defined:
            table.replace(exp.Table(this=exp.to_identifier(OWN + name, quoted=True), **rest))
        else:
            raise InputError(f"There is no view {table.name!r}.{did_you_mean(name, documented_views())}")
    for own in tree.find_all(exp.CTE):
        own.args["alias"].set("this", exp.to_identifier(OWN + own.alias.lower(), quoted=True))
    return tree.sql(dialect, comments=False)


def _as_written(tree: exp.Query, dialect: str) -> exp.Query:
    """The checked tree of the very text that it is written out as.

    A part that sqlglot wrote without escaping its quotes would otherwise turn into others, unchecked.
    """
    text = ""
    for _ in range(4):
        _check(tree, dialect)
        text, before = tree.sql(dialect, comments=False), text
        if text == before:
            return tree
        tree = _parsed(text, dialect)
    raise InputError("The query cannot be run here. `urc2 sql` takes any query.")


def _check(tree: exp.Query, dialect: str) -> None:
    allowed = {*PARTS.split(), *FUNCTIONS.split()}
    faults = (
        one
        for one in tree.walk()
        if not ((one.key in allowed or _is_listed(one, dialect)) and _is_plain(one))
    )
    for node in chain(faults, _calls_in_disguise(tree) if dialect == "postgres" else ()):
        raise InputError(f"{node.sql(dialect)[:80]} is not available here. `urc2 sql` takes any query.")


def _is_listed(node: exp.Expr, dialect: str) -> bool:
    is_call = isinstance(node, exp.Func) and not isinstance(node, exp.Binary)
    return is_call and node.sql(dialect, comments=False).partition("(")[0].lower() in BY_NAME.split()


def _is_plain(node: exp.Expr) -> bool:
    if isinstance(node, exp.Table):
        parts = {name for name, value in node.args.items() if value}
        return isinstance(node.this, exp.Identifier | exp.Func) and parts <= {
            "this",
            "alias",
            "joins",
            "ordinality",
        }
    if isinstance(node, exp.DataType):
        return bool(node.this != exp.DataType.Type.USERDEFINED)
    # These are written out with no quotes.
    if isinstance(node, exp.Var):
        return node.name.isidentifier()
    if isinstance(node, exp.In):  # SQLite takes a table's name after IN.
        return not node.args.get("field")
    return not isinstance(node, exp.Column) or not node.args.get("db")


def _calls_in_disguise(tree: exp.Query) -> Iterator[exp.Expr]:
    """PostgreSQL reads t.f as f(t), and where t is a function in FROM, f could be any function of a text."""

    def exact(name: exp.Expr) -> str:
        return name.name if name.args.get("quoted") else name.name.lower()

    for source in (one.this for one in tree.find_all(exp.From, exp.Join)):
        while isinstance(source, exp.Subquery):
            source = source.this
        if isinstance(source, exp.Query | exp.Values) or isinstance(source.this, exp.Identifier | exp.Query):
            continue
        if not source.alias:
            raise InputError("Give each function in FROM a name, as in unnest(…) AS word.")
        named = [*source.args["alias"].columns, source.args.get("offset")]
        own = {
            "key",
            "value",
            "ordinality",
            *(exact(one) for one in named if isinstance(one, exp.Identifier)),
        }
        for column in tree.find_all(exp.Column):
            # Long names are cut, so only the start tells them apart for certain.
            if (
                column.table.lower()[:15] == source.alias.lower()[:15]
                and not column.is_star
                and exact(column.this) not in own
            ):
                yield column


def _sees_own(table: exp.Table) -> bool:
    """Whether a WITH around it defines its name. Only a recursive one does so for its own body."""
    node: exp.Expr = table
    while parent := node.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: None if parent.recursive else node.index]
        else:
            visible = parent.ctes if isinstance(parent, exp.Query) and not isinstance(node, exp.With) else []
        if any(one.alias.lower() == table.name.lower() for one in visible):
            return True
        node = parent
    return False


def _parsed(query: str, dialect: str) -> exp.Query:
    try:
        statements = [one for one in sqlglot.parse(query, dialect) if one and one.key != "semicolon"]
    except (SqlglotError, RecursionError) as error:
        raise InputError(f"The query cannot be read: {str(error).splitlines()[0]}") from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query) or "\0" in query:
        raise InputError("Give one SELECT.")
    return statements[0]
