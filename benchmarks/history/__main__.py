"""python -m benchmarks.history queries SMALL_URL LARGE_URL
python -m benchmarks.history report
"""

import typer

from benchmarks.history.queries import queries
from benchmarks.history.report import report

app = typer.Typer()
for command in (queries, report):
    app.command()(command)
app()
