from urc2_tasks.formats import rounds
from urc2_tasks.formats.read import ReadOptions


def read_round(paths, task=None, **options):
    context, options = rounds.Context(task), ReadOptions(**options)
    return rounds.read_round(rounds.read_tables(paths, context, options), context, options)


def labelled(paths, task=None, **options):
    """The task, and the name of each row's label."""
    task, deliveries = read_round(paths, task, **options)
    return task, [task.labels[n] if n >= 0 else None for one in deliveries for n in one.rows["label"]]
