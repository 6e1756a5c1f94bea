"""The reference pages say what the code does."""

import pytest

from manual import pages, settings, sql
from manual.markup import ManualError, fill
from urc2_tasks.config.base import Section
from urc2_tasks.ledger import views
from urc2_tasks.ledger.scoped_query import documented_views


def test_the_pages_are_what_the_generator_writes():
    stale = [
        name for name, text in pages.generate().items() if (pages.DOCS / name).read_text("utf-8") != text
    ]
    assert not stale, "Run `python -m manual`."


def test_every_column_of_every_documented_view_is_described(workspace):
    with workspace.ledger.read() as connection:
        for name in documented_views():
            described = [column for columns in sql.read_view(name).columns for column in columns]
            assert sorted(described) == sorted(set(views.view(connection, name).columns) - {"dataset"}), name


class Undescribed(Section):
    size: int = 1


def test_a_key_with_no_description_is_refused():
    with pytest.raises(ManualError, match=r"Undescribed\.size"):
        list(settings._rows(Undescribed, ["size"]))


def test_a_section_with_no_place_on_its_page_is_refused():
    with pytest.raises(ManualError, match="review"):
        fill("settings.md", "# Settings\n", {"review": "a table"})
