"""The Dockerfile's instructions for one target."""

import re

from tests.wheel import ROOT


def instructions(target):
    """(verb, arguments) pairs, those of the stages that it starts from first."""
    stages, text = {}, (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    current = []
    for verb, arguments in re.findall(r"^([A-Z]+) (.*)$", text, re.MULTILINE):
        if verb == "FROM":
            parent, _, name = arguments.split()
            current = stages[name] = list(stages.get(parent, ()))
        else:
            current.append((verb, arguments))
    return stages[target]
