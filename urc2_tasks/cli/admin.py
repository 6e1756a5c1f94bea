"""Commands that keep an installation healthy."""

from typing import Annotated

from typer import Argument, Exit, Option

from urc2_tasks import home
from urc2_tasks.cli.output import Config, Overrides, open_workspace, say
from urc2_tasks.errors import Urc2Error, some

Place = Annotated[str, Argument(metavar="PLACE", help="A folder or an object-store URL.")]
AnyDataset = Annotated[str | None, Argument(metavar="[DATASET]", help="Only this dataset.")]


def doctor(
    dataset: AnyDataset = None,
    config: Config = None,
    overrides: Overrides = None,
    deep: Annotated[bool, Option("--deep", help="Also check every artifact's checksum.")] = False,
) -> None:
    """Try the database, storage, inbox, GPU, models and LLM. This downloads the models."""
    from urc2_tasks.admin.doctor import examine

    failed = False
    for finding in examine(dataset, config, overrides or (), deep=deep):
        say(f"{finding.subject:<10}{finding.state:<9}{finding.detail}")
        failed |= finding.state == "failed"
    raise Exit(int(failed))


def prune(
    dataset: AnyDataset = None,
    keep_runs: Annotated[int, Option(min=1, help="Keep the teachers of this many published runs.")] = 3,
    history: Annotated[
        bool, Option("--history", help="Also remove earlier runs' releases, working files and repeated rows.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Remove. Without this, only list.")] = False,
) -> None:
    """Remove the weights of old teachers, and the leftovers of failed attempts."""
    from urc2_tasks.ledger import datasets
    from urc2_tasks.stages.prune import prune as remove
    from urc2_tasks.stages.prune import prune_history

    workspace, total = open_workspace(), 0
    with workspace.ledger.read() as connection:
        names = [dataset] if dataset else datasets.names(connection)
    for name in names:
        going = remove(workspace.ledger, workspace.store, workspace.dataset(name), keep_runs, dry=not yes)
        if history:
            going |= prune_history(
                workspace.ledger, workspace.store, workspace.dataset(name), keep_runs, dry=not yes
            )
        for folder, size in going.items():
            say(f"{size / 1e6:>10,.1f} MB  {folder}")
        total += sum(going.values())
    say(f"Removed {total / 1e6:,.1f} MB." if yes else f"With --yes, this removes {total / 1e6:,.1f} MB.")


def backup(
    place: Place,
    keep: Annotated[
        int | None, Option(min=1, metavar="N", help="Then remove all but the latest N backups from PLACE.")
    ] = None,
) -> None:
    """Copy the ledger, and the artifacts and reports that PLACE lacks. Safe while runs and reviews go on."""
    from urc2_tasks.admin.backup import back_up, keep_latest, with_erased_text
    from urc2_tasks.artifacts import Store
    from urc2_tasks.ledger.db.database import Ledger

    done = back_up(Ledger(home.database_url()), Store(home.artifact_root()), place)
    say(f"Wrote the backup {done.name} to {place}, with {done.copied:,} new artifacts.")
    if keep and not done.damaged:
        say(f"Earlier backups removed: {keep_latest(Store(place), keep):,}.")
    if earlier := with_erased_text(Store(place)):
        say(f"Backups from before an erasure, which still hold its text: {len(earlier):,}. See --keep.")
    _complain(done.damaged)


def restore(
    place: Place, name: Annotated[str | None, Option(help="Which backup. By default the latest.")] = None
) -> None:
    """Fill an empty ledger, SQLite or PostgreSQL, and the artifact root from a backup."""
    from urc2_tasks.admin.restore import restore as load
    from urc2_tasks.artifacts import Store
    from urc2_tasks.ledger.db.database import Ledger

    ledger = Ledger(home.database_url())
    done = load(ledger, Store(home.artifact_root()), place, name)
    say(f"Restored the backup {done.name} to {ledger}")
    _complain(done.damaged)


def _complain(damaged: list[str]) -> None:
    if damaged:
        raise Urc2Error(
            f"These artifacts are damaged, and were left out: {some(damaged, len(damaged))}. "
            "Runs make again what they need, but not an earlier run's release."
        )


def migrate() -> None:
    """Bring the ledger's schema up to date, in one locked transaction. Waiting runs go on afterwards."""
    from urc2_tasks.ledger.db import migrate as schema
    from urc2_tasks.ledger.db.database import Ledger

    found = schema.migrate(Ledger(home.database_url()))
    say(f"The ledger has schema {schema.HEAD}" + (" already." if found == schema.HEAD else " now."))


def analyst(role: Annotated[str, Argument(metavar="ROLE", help="A PostgreSQL role, new or not.")]) -> None:
    """Let a PostgreSQL role read the ledger and change nothing. A new role's password is printed once."""
    from urc2_tasks.ledger.db.roles import add_analyst

    password = add_analyst(open_workspace().ledger, role)
    say(f"{role} can read the ledger." + (f" Password: {password}" if password else ""))
