"""python -m benchmarks.seeds banking path/to/banking77
python -m benchmarks.seeds nli path/to/snli-writer
python -m benchmarks.seeds scale path/to/banking77
"""

import typer

from benchmarks.seeds.banking import banking
from benchmarks.seeds.nli import nli
from benchmarks.seeds.scale import scale

app = typer.Typer()
for command in (banking, nli, scale):
    app.command()(command)
app()
