"""The data card that goes with an export: what is in it, and who or what gave each label."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urc2_tasks.errors import some
from urc2_tasks.ledger.results.certificates import Certificate
from urc2_tasks.report import certificates
from urc2_tasks.report.by_class import ClassResults
from urc2_tasks.report.words import NOT_CERTIFIED
from urc2_tasks.task import CLASSES, Task

ORIGINS = {
    "source": "As delivered. Whether people or models gave them is for the supplier to say",
    "human": "**People**: reviewers' votes or a lead's ruling, weighed with the models' evidence",
    "replay": "**Recorded votes**, replayed from a file: people's only if that file's are",
    "model": "**Models**: the teachers and the LLM, with no vote on the example",
    "belief": "**Models**, which outweighed the votes on the example",
    "labeller": "**Models**: labelled from seeds, with a weight that follows the confidence",
    "llm": "**A model**: the LLM alone",
    "operator": "**Models**: edits that the gate held back and a person accepted",
    "rule": "A rule: weight 0 for a text that is in dev or test too, and a lower one for tied votes",
}
MODELS = ["model", "belief", "llm", "labeller"]
AS_TEXT = '=dict.fromkeys(TEXT, str), keep_default_na=False, na_values=[""]'
LOADERS = {
    ".parquet": ("read_parquet(FILE)", '"parquet", data_files=FILE'),
    ".jsonl": ("read_json(FILE, lines=True, dtype=False)", '"json", data_files=FILE'),
    ".csv": (f"read_csv(FILE, dtype{AS_TEXT})", f'"csv", data_files=FILE, converters{AS_TEXT}'),
    ".tsv": (f"read_table(FILE, dtype{AS_TEXT})", f'"csv", data_files=FILE, sep="\\t", converters{AS_TEXT}'),
    ".xlsx": (f"read_excel(FILE, dtype{AS_TEXT})", None),
}


def card_path(export: Path) -> Path:
    return export.with_name(f"{export.name}.md")


def data_card(name: str, task: Task, rows: pd.DataFrame, export: Path, moment: str, event_id: int) -> str:
    """`rows` are the export's. Nothing here depends on the day, so an as-of export has the same card."""
    splits = rows["split"].mask(rows["held_out"], "dev (held out, unverified)").value_counts().sort_index()
    changed = (rows["label"] != rows["original_label"]).fillna(False)
    # A record with this outcome names the voters who were outweighed.
    origin = rows["decided_by"].mask(rows["outcome"].isin(["upheld"]), "belief")
    about = {"decided_by": origin, "changed": changed, "dropped": rows["weight"] == 0}
    labelled = pd.DataFrame(about)[rows["label"].notna()]
    by = (
        labelled.groupby("decided_by")[["changed", "dropped"]]
        .agg("sum")
        .assign(size=labelled["decided_by"].value_counts())
    )
    models = sorted(rows.loc[rows["decided_by"].isin(MODELS), "decider"].unique())
    in_pandas, in_datasets = LOADERS[export.suffix.lower()]
    lines = [
        f"# {_text(name)}",
        "",
        f"{len(rows):,} examples in {_text(export.name)}, as they stood at {moment}.",
        f"To make it again: `urc2 export DATASET FILE --as-of event:{event_id}`.",
        "",
        f"- Texts: {', '.join(map(_text, task.fields))}",
        f"- {CLASSES[task.kind]}: {', '.join(map(_text, task.classes))}",
        f"- Splits: {', '.join(f'{split} {size:,}' for split, size in splits.items())}",
        f"- With no label: {rows['label'].isna().sum():,}",
        "",
        "## Where the labels come from",
        "",
        "| `decided_by` | Origin | Labels | Differ from `original_label` | Dropped |",
        "|---|---|---|---|---|",
        *(
            "| `{}` | {} | {size:,} | {changed:,} | {dropped:,} |".format(who, ORIGINS[who], **by.loc[who])
            for who in ORIGINS
            if who in by.index
        ),
        "",
        *([f"The models: {some(map(_text, models), len(models), '; ')}.", ""] if models else []),
        "`decider` names the models, or the voters who agree. The source's licence and credit still apply.",
        "",
        "## Use",
        "",
        "Train on `label` with `weight` as the sample weight. Weight 0 is dropped or unlabelled.",
        "",
        "```python",
        *[f"TEXT = {['id', 'round', *task.fields, 'original_label', 'label', 'decider']}"]
        * ("TEXT" in in_pandas),
        f"frame = pandas.{in_pandas}",
        *([f'dataset = datasets.load_dataset({in_datasets}, split="train")'] if in_datasets else []),
        "```",
    ]
    return "\n".join(lines) + "\n"


def certificate_section(found: Sequence[Certificate]) -> str:
    parts = [] if found else [NOT_CERTIFIED]
    for one in found:
        parts.append(f"From run {one.run_id}. {' '.join(certificates.statement(one, _text))}")
        if rows := [list(map(_text, row)) for row in certificates.table(one)]:
            rows = [certificates.HEADER, ["---"] * len(certificates.HEADER), *rows]
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n## Certificate\n\n" + "\n\n".join(parts) + "\n"


def teachers_section(run_id: int, results: ClassResults) -> str:
    lines = [*results.warnings(_text), *results.lines(_text)]
    return f"\n## The teachers of run {run_id}\n\n{' '.join(lines)}\n" if lines else ""


def _text(text: str) -> str:
    """A user's words, which Markdown must not read as its own."""
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.split()))
