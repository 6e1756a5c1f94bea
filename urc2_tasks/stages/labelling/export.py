"""One labelling's labels as a file, whether or not they became the dataset's."""

from pathlib import Path

from urc2_tasks.formats.exports import check_destination, write_export
from urc2_tasks.ledger import examples, labellings, reading, results
from urc2_tasks.report.card import card_path
from urc2_tasks.stages.workspace import Workspace

COLUMNS = ["id", "label", "confidence", "weight", "source", "fits_no_class", "consistent"]


def export_labelling(workspace: Workspace, name: str, run_id: int, path: Path) -> int:
    check_destination(path)
    dataset = workspace.dataset(name)
    with workspace.ledger.read() as connection:
        labellings.get(connection, dataset, run_id)
        event_id = results.published_at(connection, dataset, run_id)
        texts = examples.states(connection, dataset, ["id", "round", *dataset.task.text_columns], event_id)
        given = reading.view(connection, "assigned_labels", run_id=run_id)[COLUMNS]
    rows = texts.merge(given.astype({"fits_no_class": bool, "consistent": "boolean"}), on="id")
    write_export(path, rows.rename(columns=dataset.task.field_names))
    card_path(path).unlink(missing_ok=True)  # It would describe the file that this one replaced.
    return len(rows)
