"""Which page takes which generated blocks."""

from pathlib import Path

from manual import commands, settings, sql
from manual.markup import fill

DOCS = Path(__file__).parents[1] / "docs"


def generate() -> dict[str, str]:
    """Each page as it should be, by its file name."""
    blocks = {
        "commands.md": commands.blocks(),
        "settings.md": settings.blocks(),
        "views.md": sql.view_blocks(),
        "sql.md": sql.query_blocks(),
    }
    return {name: fill(name, (DOCS / name).read_text("utf-8"), own) for name, own in blocks.items()}
