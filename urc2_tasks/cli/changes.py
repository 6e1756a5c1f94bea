"""Commands that change a dataset between runs. Each shows what it would do first."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from urc2_tasks.cli.approvals import ChangesFile, Note, Yes, agreed, check_changes_file, show_or_write
from urc2_tasks.cli.output import DatasetName, Overwrite, open_workspace, say
from urc2_tasks.cli.runs import DryRun

if TYPE_CHECKING:
    from urc2_tasks.changes.base import Change

Class = Annotated[str, Argument(metavar="CLASS", help="The class's name.")]
classes = Typer(help="Rename, add, merge or retire a dataset's classes.", no_args_is_help=True)


def carry_out(
    change: "Change",
    dataset: DatasetName,
    note: Note = "",
    dry_run: DryRun = False,
    yes: Yes = False,
    changes_file: ChangesFile = None,
    overwrite: Overwrite = False,
) -> None:
    """On a terminal it asks first."""
    from urc2_tasks.changes.base import perform, preview
    from urc2_tasks.runner import run_lock

    check_changes_file(changes_file, overwrite)
    workspace = open_workspace()
    plan = preview(workspace, dataset, change)
    say("\n".join(plan.lines))
    show_or_write(plan.rows, changes_file, plan.hidden, overwrite)
    if dry_run or not agreed("Go ahead?", yes or plan.write is None, scripts_may=not change.needs_yes):
        say("Nothing was changed.")
        return
    run_lock.sweep(workspace, dataset)
    done = perform(workspace, dataset, change, note=note, seen=plan)
    more = [line for line in done.lines if line not in plan.lines]
    after = change.done.format(dataset=dataset, event=done.event_id) if done.write else "Nothing was changed."
    say("\n".join([*more, after]))


def change_command(*, lists_rows: bool = False) -> Callable[[Callable[..., "Change"]], Callable[..., None]]:
    """Make a command of a function that returns a change: it gains the arguments of `carry_out`."""
    _, dataset, *flags = list(signature(carry_out).parameters.values())[: None if lists_rows else -2]

    def decorate(make: Callable[..., "Change"]) -> Callable[..., None]:
        own = signature(make).parameters

        @wraps(make, assigned=["__name__", "__doc__"])
        def command(**given: Any) -> None:
            carry_out(make(**{name: given.pop(name) for name in own}), **given)

        command.__signature__ = Signature([dataset, *own.values(), *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in signature(command).parameters.values()}
        return command

    return decorate


@change_command(lists_rows=True)
def undo(
    run: Annotated[
        int | None, Argument(metavar="[RUN]", min=1, max=10**15, help="The run's number in `urc2 status`.")
    ] = None,
    lane: Annotated[
        Literal["llm", "human", "none"] | None,
        Option(case_sensitive=False, help="Only this lane's part: llm, human or none."),
    ] = None,
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Only this reviewer's part.")] = None,
    event: Annotated[
        int | None, Option(min=1, max=10**15, help="Undo this correction or reopening, in place of a run.")
    ] = None,
) -> "Change":
    """Take back a run, or a lane's or a reviewer's part in it. On a terminal it asks first."""
    from urc2_tasks.changes.undo import Undo

    return Undo(run, lane, reviewer, event)


@change_command()
def accept(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Examples' ids. By default all open proposals.")
    ] = None,
    min_probability: Annotated[
        float, Option(min=0, max=1, help="Only proposals at least this probable.")
    ] = 0,
) -> "Change":
    """Make edits that the gate held back, on the record and in your name."""
    from urc2_tasks.changes.accept import Accept

    return Accept(ids or (), min_probability)


@change_command()
def withdraw(round_name: Annotated[str, Argument(metavar="ROUND", help="The round's name.")]) -> "Change":
    """Take a round out of a dataset. Its history stays, and `ingest --replace` brings it back."""
    from urc2_tasks.changes.replace import Withdraw

    return Withdraw(round_name)


@change_command(lists_rows=True)
def reopen(
    ids: Annotated[list[str] | None, Argument(metavar="[ID...]", help="The examples' ids.")] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE", help="Only examples that match, such as label=refund. Any column will do."
        ),
    ] = None,
    contains: Annotated[
        str, Option(metavar="WORDS", help="Only texts with these words, in this order.")
    ] = "",
    votes: Annotated[int, Option(min=1, max=25, help="New votes on each example.")] = 1,
) -> "Change":
    """Send examples back to review, as after a change of the guidelines."""
    from urc2_tasks.changes.reopen import Reopen, conditions

    return Reopen(ids or (), conditions(where or ()), contains, votes)


@change_command()
def verify(
    dev: Annotated[int, Option(min=0, help="Examples for dev.")] = 200,
    test: Annotated[int, Option(min=0, help="Examples for test.")] = 200,
    votes: Annotated[int, Option(min=1, max=25, help="Votes on each, from different people.")] = 3,
    finish: Annotated[
        bool, Option("--finish", help="Make the sets now, from the examples that have their votes.")
    ] = False,
) -> "Change":
    """Have people verify a random sample, which becomes a trusted dev and test set."""
    from urc2_tasks.changes.verify import Finish, Verify

    return Finish() if finish else Verify(dev, test, votes)


@change_command()
def erase(ids: Annotated[list[str], Argument(metavar="ID...", help="The examples' ids.")]) -> "Change":
    """Remove examples' content for good, from the ledger and every stored file. A script must say --yes."""
    from urc2_tasks import home
    from urc2_tasks.changes.erase import Erase
    from urc2_tasks.datasets.inbox_folder import Inbox

    return Erase(ids, Inbox(home.inbox()))


@classes.command()
@change_command()
def rename(old: Class, new: Annotated[str, Argument(metavar="NAME", help="Its new name.")]) -> "Change":
    """Give a class another name. The old one still works in files."""
    from urc2_tasks.changes.classes import Rename

    return Rename(old, new)


@classes.command()
@change_command(lists_rows=True)
def add(
    name: Class,
    like: Annotated[list[str] | None, Option(metavar="ID", help="An example that belongs to it.")] = None,
    words: Annotated[str, Option(help="Words that its examples tend to have.")] = "",
    most: Annotated[int, Option(min=0, help="The most examples to reopen by their words.")] = 50,
) -> "Change":
    """Add a class, and reopen its likely members."""
    from urc2_tasks.changes.classes import Add

    return Add(name, like or (), words, most)


@classes.command()
@change_command()
def merge(
    name: Class, into: Annotated[str, Argument(metavar="INTO", help="The class that remains.")]
) -> "Change":
    """Make a class's labels and votes count as another's. It cannot be undone."""
    from urc2_tasks.changes.classes import Merge

    return Merge(name, into)


@classes.command()
@change_command()
def retire(name: Class) -> "Change":
    """Stop using a class. Its examples lose their label, and go to review. It cannot be undone."""
    from urc2_tasks.changes.classes import Retire

    return Retire(name)
