"""The job that asks an LLM. Answers are saved by prompt, so no retry or later run pays for one twice."""

import logging
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Anchor
from urc2_tasks.core.job import Job, Track
from urc2_tasks.core.throughput import Stopwatch, record
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.models.llm.adjudicate import Adjudicator
from urc2_tasks.models.llm.few_shot import choose_demonstrations
from urc2_tasks.stages.curate.llm.run_llm import TRIAL, RunLlm
from urc2_tasks.stages.curate.llm.verdicts import spent_after_trial
from urc2_tasks.stages.llm import LlmJob, llm_fields
from urc2_tasks.task import PEOPLE, Task
from urc2_tasks.teachers.embedding_cache import EmbeddingCache
from urc2_tasks.teachers.train import usable

log = logging.getLogger(__name__)

OF_THE_REQUEST = {"max_reasoning_tokens", "reasoning_effort", "extra_body", "guidelines", "reasons"}
OF_THE_PLAN = {"fix_value", "min_gain"}


class AdjudicateJob(LlmJob):
    queries: str
    pool: str
    retriever: Checkpoint
    guidelines: str | None = None
    """The key of a table, where an erasure reaches them."""
    gives_reasons: bool = False

    @property
    def needs_models(self) -> bool:
        return super().needs_models or self.settings.demonstrations > 0

    def _ask(self, store: Store, track: Track, llm: Checkpoint, folder: Path) -> None:
        queries = store.table(self.queries)
        texts = list(zip(*self.texts(queries), strict=True))
        shots = self._shots(store, track, queries)
        guidelines = store.table(self.guidelines)["guidelines"].item() if self.guidelines else ""
        adjudicator = Adjudicator(
            *(llm, self.task, self.settings),
            guidelines=guidelines,
            gives_reasons=self.gives_reasons,
            **self._client(store),
        )
        watch = Stopwatch()
        verdicts = pd.DataFrame(map(asdict, adjudicator.judge(texts, shots, watch.around(track(self.title)))))
        # The first report counts the answers that were known, and the model loads before the second.
        (asked, _), (share, seconds) = watch.since(0), watch.since(1)
        if share and self.service is None:
            record(
                store, "llm", self.llm, self.device, verdicts["prompt_tokens"].sum() * share / asked, seconds
            )
        for failure, count in verdicts["failure"].value_counts().items():
            log.warning("The LLM has no answer for %d of %d examples: %s.", count, len(texts), failure)
        save_table(folder, verdicts.assign(example_id=queries["example_id"]))

    def _shots(self, store: Store, track: Track, queries: pd.DataFrame) -> list[list[Anchor]]:
        def choose(_folder: Path) -> Facts:
            dataset = self.prefix.partition("/")[0]
            variant = "retrieval", self.settings.ascii_only, self.settings.max_characters
            progress = track("Retrieve demonstrations")
            chosen = choose_demonstrations(
                *(queries, store.table(self.pool), self.task, self.settings, self.retriever),
                device=self.device,
                progress=progress,
                kept=EmbeddingCache(store, dataset, self.retriever, self.device, progress, variant).of,
            )
            return {"shots": [[shot.model_dump() for shot in shots] for shots in chosen]}

        settings = self.settings.model_dump(mode="json", exclude=OF_THE_REQUEST | OF_THE_PLAN)
        key = f"{self.prefix}/shots/{fingerprint(self.queries, self.pool, self.retriever, settings)}"
        return [list(map(Anchor.model_validate, shots)) for shots in store.make(key, choose).facts["shots"]]


def queries_of(llm: RunLlm, stage: str, rows: pd.DataFrame) -> pd.DataFrame:
    planned = pd.DataFrame({"example_id": llm.plan(stage).example_ids}, dtype="int64")
    columns = ["example_id", *llm.run.dataset.task.stored_columns, "twin"]
    return planned.merge(rows.loc[~rows["erased"], columns])


def adjudication_jobs(llm: RunLlm, stage: str, rows: pd.DataFrame) -> list[Job]:
    """For the stage's frozen plan. `rows` are the routed ones, with their texts."""
    if (queries := queries_of(llm, stage, rows)).empty:
        return []
    store, spent = llm.run.store, llm.spent_before if stage == TRIAL else spent_after_trial(llm, rows)
    shared = llm_fields(llm.run, llm.pinned, spent)
    prefix, guidelines = shared["prefix"], pd.DataFrame({"guidelines": [llm.guidelines]})
    job = AdjudicateJob(
        title=f"{'Try' if stage == TRIAL else 'Ask'} {llm.title}",
        output=llm.key(stage),
        queries=store.put_table(f"{prefix}/queries", queries),
        pool=store.put_table(
            f"{prefix}/pools", _pool(rows, shared["task"], llm.run.settings.policy.has_belief)
        ),
        retriever=llm.pinned.retriever or Checkpoint(source=llm.settings.retriever),
        guidelines=store.put_table(f"{prefix}/guidelines", guidelines) if llm.guidelines else None,
        gives_reasons=llm.gives_reasons,
        settings=llm.settings,
        **shared,
    )
    return [job]


def _pool(rows: pd.DataFrame, task: Task, prefers_reviewed: bool) -> pd.DataFrame:
    """The examples that may be shown with their labels."""
    rows = rows[usable(rows, "train") & (rows["weight"] == 1) & ~rows["conflict"]]
    pool = rows[[*task.stored_columns, "twin", "label", "support"]].fillna({"support": 0.0})
    reviewed = rows["decided_by"].isin(PEOPLE)
    return pool.assign(reviewed=reviewed) if prefers_reviewed and reviewed.any() else pool
