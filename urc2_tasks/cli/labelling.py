"""Commands that label from seeds."""

import json
from typing import Annotated

from typer import Argument, Option

from urc2_tasks.cli.output import (
    Config,
    DatasetName,
    Encoding,
    Overrides,
    open_workspace,
    progress_bars,
    show_table,
)
from urc2_tasks.cli.runs import Desk, DryRun, ReplayVotes, carry_on, run_settings
from urc2_tasks.errors import InputError
from urc2_tasks.runner.pipeline import LABEL


def label(
    dataset: DatasetName,
    config: Config = None,
    overrides: Overrides = None,
    person: Annotated[
        str | None,
        Option(metavar="NAME", help="Use only this person's votes as seeds, and keep the result apart."),
    ] = None,
    adopt: Annotated[
        bool, Option("--adopt", help="Add the labels to the dataset, even if weak or from --person.")
    ] = False,
    no_wait: Annotated[
        bool, Option("--no-wait", help="Publish at once. Requests for votes stay in the queue.")
    ] = False,
    replay_votes: ReplayVotes = None,
    dry_run: DryRun = False,
    desk: Desk = False,
    encoding: Encoding = "",
) -> None:
    """Label a dataset's unlabelled examples from seeds. Exits with 3 to wait for people; it then resumes."""
    flags = {"dry_run=true": dry_run, "label.adopt=true": adopt}
    flags[f"label.person={json.dumps(person, ensure_ascii=False)}"] = person is not None
    settings = run_settings(dataset, config, overrides, encoding, flags)
    carry_on(LABEL, dataset, settings, replay_votes, desk, wait=not no_wait)


def rank_llms(
    dataset: DatasetName,
    candidates: Annotated[
        list[str],
        Argument(metavar="LLM...", help="Values of llm.model, or TOML files whose [llm] table names one."),
    ],
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Rank LLMs on a dataset's unlabelled examples by the CAI ratio, which needs no true labels."""
    from urc2_tasks.datasets.settings import settings_for
    from urc2_tasks.runner import rank_llms

    workspace, overrides, chosen = open_workspace(), overrides or [], {}
    base = settings_for(workspace, workspace.dataset(dataset).name, config, overrides)
    on = ["llm.backend=transformers"] * (base.llm.backend == "none")
    for name in candidates:
        if name.lower().endswith(".toml"):
            llm = settings_for(workspace, dataset, name).llm
        else:
            named = [*overrides, *on, f"llm.model={json.dumps(name, ensure_ascii=False)}"]
            llm = settings_for(workspace, dataset, config, named).llm
        if llm.backend == "none":
            raise InputError(f"{name} names no LLM: set `backend` in its [llm] table.")
        chosen[name] = base.model_copy(update={"llm": llm})
    with progress_bars() as track:
        ranked = rank_llms.rank_llms(workspace, dataset, chosen, track)
    rows = []
    for title, cai, low, high, size, tokens in ranked.itertuples(index=False):
        ratio = (f"{cai:.2f}", f"{low:.2f} to {high:.2f}") if size else ("no answer", "")
        rows.append((title, *ratio, size, f"{tokens:,.0f}" if tokens >= 0 else ""))
    show_table(["LLM", "CAI ratio", "95% interval", "examples", "tokens"], rows)
