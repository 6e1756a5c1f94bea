"""The manual's pages, and what they tell people to type."""

import re
import shlex
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from urc2_tasks import profiles
from urc2_tasks.teachers import spec

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def all_blocks(page):
    """Each with its language."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for its, text in all_blocks(page) if its == language]


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    lines = [re.sub(r" > \S+$", "", line) for line in lines if line.startswith("urc2 ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def commands(page):
    return commands_in("".join(blocks(page, "sh")))


def example(name):
    """The path and the code of the worked example whose file has this name."""
    [code] = [one for one in blocks(ROOT / "CONTRIBUTING.md", "python") if f"/{name}.py\n" in one]
    return Path(code.partition("\n")[0].removeprefix("# ")), code


@contextmanager
def added(name, folder, monkeypatch):
    """Puts a worked example where its first line says, without touching the source."""
    path, code = example(name)
    package = import_module(".".join(path.parent.parts))
    (folder := folder / "added").mkdir(exist_ok=True)
    (folder / path.name).write_text(code)
    monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    forget_kinds()
    try:
        yield import_module(f"{package.__name__}.{name}")
    finally:
        sys.modules.pop(f"{package.__name__}.{name}", None)
        forget_kinds()


def forget_kinds():
    spec.kinds.cache_clear()
    profiles._schema.cache_clear()
