"""A preference as one reviewer sees it: the answers on random sides, under names that tell nothing."""

import hashlib

from urc2_tasks.task import Task

SIDES = "Left", "Right"


def neutral(task: Task) -> Task:
    """The task as the desk words it. Only a preference differs."""
    if task.kind != "preference":
        return task
    classes = (*(f"{side} is better" for side in SIDES), *task.classes[2:])
    return Task(fields=(*task.fields[:-2], *SIDES), classes=classes, kind=task.kind)


def is_swapped(task: Task, example_id: int, voter_id: int) -> bool:
    """Whether the second answer is on the left. Votes are read by this too, so it must never change."""
    return task.kind == "preference" and hashlib.sha256(f"{example_id} {voter_id}".encode()).digest()[0] < 128
