"""What a run says before it starts work: about how long it will take, and what the LLM will cost."""

from urc2_tasks.stages.workspace import Run


def announce(run: Run) -> None:
    pass
