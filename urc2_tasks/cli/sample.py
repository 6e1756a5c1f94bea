"""The files that the tutorial works on."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument

from urc2_tasks.cli.output import say
from urc2_tasks.errors import InputError


def sample(
    folder: Annotated[Path, Argument(help="Where to write them. It is made if it does not exist.")] = Path(),
) -> None:
    """Write the tutorial's sample: model-written support tickets, with planted errors."""
    sources = sorted((files("urc2_tasks.demo") / "tickets").iterdir(), key=lambda one: one.name)
    contents = {folder / one.name: one.read_bytes() for one in sources}
    if taken := [str(path) for path, ours in contents.items() if path.exists() and path.read_bytes() != ours]:
        raise InputError(
            f"Nothing was written, as that would overwrite {', '.join(taken)}. Name another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    say(f"Wrote {', '.join(map(str, contents))}.")
