"""The commands, with their arguments and flags, from the Typer app."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from typer.core import TyperGroup
from typer.main import get_command

from manual.markup import code, described, table
from urc2_tasks.cli import app


def blocks() -> dict[str, str]:
    found = dict(_commands(get_command(app), "urc2"))
    index = [
        (
            f"[`{name}`](#{name.replace(' ', '-')})",
            described(command.help, name).partition(". ")[0].rstrip("."),
        )
        for name, command in found.items()
    ]
    return {
        "index": table(["Command", "What it does"], index),
        "commands": "\n\n".join(_section(name, command) for name, command in found.items()),
    }


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(command, TyperGroup):
        for word, one in command.commands.items():
            yield from _commands(one, f"{name} {word}")
    else:
        yield name, command


def _section(name: str, command: Any) -> str:
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    flags = [one for one in command.params if one.param_type_name == "option"]
    usage = " ".join([name, *map(_in_usage, arguments), *["[FLAGS]"] * bool(flags)])
    rows = [
        (code(*re.sub(r"[][]", "", _placeholder(one)).split("|")), _meaning(name, one)) for one in arguments
    ]
    rows += [(_spelling(one), _meaning(name, one)) for one in flags]
    parts = [f"## `{name}`", described(command.help, name), f"```text\n{usage}\n```"]
    return "\n\n".join([*parts, table(["Argument or flag", "Meaning"], rows)] if rows else parts)


def _placeholder(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _in_usage(argument: Any) -> str:
    shown = _placeholder(argument)
    return shown if argument.required or shown.startswith("[") else f"[{shown}]"


def _spelling(flag: Any) -> str:
    if flag.is_flag:
        return code(*flag.opts, *flag.secondary_opts)
    # MkDocs would show the backslash that a bar needs in a table.
    return code(*(f"{flag.opts[0]} {value}" for value in _placeholder(flag).split("|")))


def _meaning(command: str, parameter: Any) -> str:
    text = described(parameter.help, f"`{command}`: {parameter.name}")
    if parameter.multiple and "Repeatable" not in text:
        text += " Repeatable."
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    return text if default is None or default is False or default == "" else f"{text} Default: `{default}`."
