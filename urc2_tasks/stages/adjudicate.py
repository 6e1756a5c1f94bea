"""The LLM lane. Answers are saved a chunk at a time, so a retry pays for none of them twice."""

from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import pandas as pd

from urc2_tasks.artifacts import Facts, Store, fingerprint, save_table
from urc2_tasks.config import Anchor, Device, LlmSettings
from urc2_tasks.models.checkpoint import Checkpoint
from urc2_tasks.stages.job import Job, Track
from urc2_tasks.stages.shipping import at_hand
from urc2_tasks.stages.sources import Sources
from urc2_tasks.stages.train import usable
from urc2_tasks.stages.workspace import Run


class AdjudicateJob(Job):
    prefix: str
    queries: str
    pool: str
    llm: Checkpoint
    retriever: Checkpoint
    settings: LlmSettings
    device: Device
    seed: int

    def execute(self, store: Store, track: Track) -> None:
        from urc2_tasks.models.memory import memory_advice

        with at_hand(store, self.llm) as llm, memory_advice(self.llm, "Set llm.load_in_8bit"):
            store.make(self.output, partial(self._judge, store, track, llm))

    def _judge(self, store: Store, track: Track, llm: Checkpoint, folder: Path) -> None:
        from urc2_tasks.models.adjudication import Adjudicator

        queries = store.table(self.queries)
        texts = list(zip(*self.texts(queries), strict=True))
        shots = self._shots(store, track, queries)
        load = cache(lambda: Adjudicator(llm, self.task, self.settings, device=self.device, seed=self.seed))

        def answer(chunk: slice, _folder: Path) -> Facts:
            return {"verdicts": [asdict(verdict) for verdict in load().judge(texts[chunk], shots[chunk])]}

        progress, verdicts = track(self.title), []
        for start in range(0, len(texts), self.settings.chunk_size):
            progress(start, len(texts))
            chunk = slice(start, start + self.settings.chunk_size)
            asked = fingerprint(self.llm, self.task, self.settings, self.seed, texts[chunk], shots[chunk])
            verdicts += store.make(f"{self.prefix}/answers/{asked}", partial(answer, chunk)).facts["verdicts"]
        progress(len(texts), len(texts))
        save_table(folder, pd.DataFrame(verdicts).assign(example_id=queries["example_id"]))

    def _shots(self, store: Store, track: Track, queries: pd.DataFrame) -> list[list[Anchor]]:
        from urc2_tasks.models.adjudication import choose_demonstrations

        def choose(_folder: Path) -> Facts:
            with at_hand(store, self.retriever) as retriever:
                chosen = choose_demonstrations(
                    *(queries, store.table(self.pool), self.task, self.settings, retriever),
                    device=self.device,
                    progress=track("Retrieve demonstrations"),
                )
            return {"shots": [[shot.model_dump() for shot in shots] for shots in chosen]}

        key = f"{self.prefix}/shots/{fingerprint(self.queries, self.pool, self.retriever, self.settings)}"
        return [list(map(Anchor.model_validate, shots)) for shots in store.make(key, choose).facts["shots"]]


def adjudication_jobs(run: Run, rows: pd.DataFrame) -> list[Job]:
    sources = run.frozen("sources", Sources)
    queries = rows.loc[rows["lane"] == "llm", ["example_id", "text_a", "text_b", "twin"]]
    if queries.empty or sources.llm is None:
        return []
    clear = usable(rows, "train") & (rows["weight"] == 1) & ~rows["conflict"]
    pool = rows.loc[clear, ["text_a", "text_b", "twin", "label", "support"]].fillna({"support": 0.0})
    prefix = f"{run.dataset.name}/llm"
    job = AdjudicateJob(
        title="Ask the LLM",
        output=run.key("verdicts"),
        task=run.dataset.task,
        prefix=prefix,
        queries=run.store.put_table(f"{prefix}/queries", queries),
        pool=run.store.put_table(f"{prefix}/pools", pool),
        llm=sources.llm,
        retriever=sources.retriever or Checkpoint(source=run.settings.llm.retriever),
        settings=run.settings.llm,
        device=run.settings.device,
        seed=run.settings.seed,
    )
    return [job]


def load_verdicts(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """What the LLM said of each of its examples, with the paper's outcome. Empty if the lane was."""
    asked = rows.loc[rows["lane"] == "llm", ["example_id", "label"]].rename(
        columns={"label": "previous_label"}
    )
    llm = run.frozen("sources", Sources).llm
    if asked.empty or llm is None:
        return asked
    verdicts = asked.merge(run.store.table(run.key("verdicts")), on="example_id", validate="1:1")
    outcome = pd.Series("relabelled", index=verdicts.index).case_when(
        [
            (verdicts["failure"].notna(), verdicts["failure"]),
            (verdicts["label"] < 0, "no_consensus"),
            (verdicts["label"] == verdicts["previous_label"], "confirmed"),
        ]
    )
    return verdicts.assign(outcome=outcome, model=llm.source, model_revision=llm.digest)
