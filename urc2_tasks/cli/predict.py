"""The command that puts a release's teachers to work on a file."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from urc2_tasks.cli.data import column_roles
from urc2_tasks.cli.output import DatasetName, Encoding, NoHeader, Overwrite, say
from urc2_tasks.errors import InputError


def predict(
    dataset: DatasetName,
    file: Annotated[Path, Argument(metavar="FILE", help="Any file that ingest reads, labelled or not.")],
    out: Annotated[Path, Argument(metavar="OUT", help="A .parquet, .csv, .tsv, .jsonl or .xlsx file.")],
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="The column for id, text or text_pair, or texts=A,B,C."),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="Where the models run: auto, cpu or cuda.")
    ] = "auto",
    encoding: Encoding = "utf-8",
    no_header: NoHeader = None,
    overwrite: Overwrite = False,
) -> None:
    """Write calibrated probabilities, a label and uncertainty for each row, by the latest release."""
    from urc2_tasks.api.predict import load_ensemble
    from urc2_tasks.formats.io.overwrite import Outputs
    from urc2_tasks.formats.io.write import check_destination, write_table

    check_destination(out)
    if out.resolve() == file.resolve():
        raise InputError(f"{out} is the file to predict on, and would be overwritten. Choose another name.")
    outputs = Outputs("`urc2 predict`", overwrite)
    outputs.check(out)
    ensemble = load_ensemble(dataset, device)
    found = ensemble.predict_file(file, column_roles(column), encoding, no_header)
    with outputs.writing(out):
        write_table(out, found, task=ensemble.task)
    say(f"Wrote {len(found):,} predictions to {out}, by the teachers of run {ensemble.run_id}.")
