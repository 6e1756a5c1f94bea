"""A run's evidence on each example: teachers' scores, the given label, other sources and the votes."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urc2_tasks.artifacts import save_table
from urc2_tasks.config import Settings
from urc2_tasks.core.label_sets import RunSets
from urc2_tasks.core.vote_counts import VoteCounts
from urc2_tasks.core.workspace import Run
from urc2_tasks.memory import give_back
from urc2_tasks.methods.aggregation.votes import DROP, KEEP_HARD, SKIP, Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, by_class
from urc2_tasks.methods.belief.decision_rule import Rules
from urc2_tasks.methods.belief.evidence import TEACHERS, Evidence, EvidenceSet, build_evidence, with_delivered
from urc2_tasks.methods.belief.gate import Audit
from urc2_tasks.methods.belief.label_noise import class_mix
from urc2_tasks.methods.belief.ordinal import nearness
from urc2_tasks.methods.belief.policy import Judgement
from urc2_tasks.methods.belief.set_policy import SetJudgement, build_set_evidence
from urc2_tasks.registry import discover
from urc2_tasks.report.issues import STRAYS
from urc2_tasks.stages.curate import sources
from urc2_tasks.stages.curate.context import source_columns, text_features
from urc2_tasks.stages.curate.llm.run_llm import STAGES
from urc2_tasks.stages.curate.llm.verdicts import asked, load_verdicts
from urc2_tasks.stages.curate.sources.delivered_votes import delivered
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.stages.snapshot import IDS, load_snapshot
from urc2_tasks.task import ACTIONS as ACTION_NAMES

SIDES = ("examples", "trusted")
ACTIONS = dict(zip(ACTION_NAMES, (KEEP_HARD, DROP, SKIP), strict=True))
EXPECTED, GROUP = "expected", "group"
MEASURES = ["total", "aleatoric", "epistemic", "epistemic_share", "support"]
LONG_STRETCH = 5000
GATE, LLM = "gate", "llm"
"""The kinds of audit."""
AUDIT = "issues"
"""The artifact with what is wrong with the run's texts."""


def rules_of(settings: Settings) -> Rules:
    return Rules.among(settings.routing.model_dump() | settings.review.model_dump())


def freeze_evidence(
    run: Run, folder: Path, rows: pd.DataFrame, teachers: Floats, judged: Ints, dev: Ints
) -> EvidenceSet:
    """What the teachers and the given labels say of the rounds under judgement and of trusted dev."""
    task, seed, given = run.dataset.task, run.settings.seed, rows["original_label"].to_numpy()
    give_back(len(rows))
    if task.is_multi_label:
        both = np.append(judged, dev)
        known = build_set_evidence(teachers[:, both], given[both], np.isin(both, dev), RunSets(run))
    else:
        votes = delivered(run).merge(rows[["example_id"]].assign(row=np.arange(len(rows))))
        tally = np.zeros((len(rows), len(task.classes)), dtype=np.int64)
        tally[votes["row"], votes["label"]] = votes["votes"]
        sets = teachers[:, judged], given[judged], teachers[:, dev], given[dev]
        known = with_delivered(build_evidence(*sets, seed, _nearness(run)), tally[judged], tally[dev], seed)
    columns = source_columns(run, rows[["round", *IDS]].iloc[judged])
    own = {"fixed": known.fixed} | {f"{GROUP}{n}": groups for n, groups in enumerate(columns)}
    sides = (known.examples, known.trusted), (judged, dev), np.split(known.expected, [len(judged)])
    for side, evidence, where, expected in zip(SIDES, *sides, strict=True):
        tables = {TEACHERS: evidence.teachers, "label": evidence.label, EXPECTED: expected}
        values = {f"{name}{n}": one for name, table in tables.items() for n, one in enumerate(table.T)}
        table = pd.DataFrame({"position": where, "given": evidence.given, **values})
        save_table(folder, table.assign(**own) if evidence is known.examples else table, side)
    return replace(
        known, features=text_features(run, rows[IDS].iloc[np.append(judged, dev)]), columns=columns
    )


def judgement_on(run: Run, known: EvidenceSet, rules: Rules, editable: Mask, **more: Any) -> Judgement:
    if run.dataset.task.is_multi_label:
        return SetJudgement(known, rules, editable, **more, sets=RunSets(run))
    return Judgement(known, rules, editable, **more)


def _nearness(run: Run) -> Floats | None:
    return nearness(len(run.dataset.class_ids)) if run.dataset.task.kind == "ordinal" else None


@dataclass(frozen=True)
class RunEvidence:
    run: Run
    stages: tuple[str, ...] = STAGES
    """Those of the LLMs' stages whose answers it sees."""

    @property
    def classes(self) -> int:
        return len(self.run.dataset.task.classes)

    @cached_property
    def routed(self) -> pd.DataFrame:
        """The lane `llm` holds the examples under judgement that were put to some LLM."""
        rows = self._before_llms
        put = rows["example_id"].isin(asked(self.verdicts)["example_id"]) & ~rows["trusted"]
        return rows.assign(lane=rows["lane"].mask(put & (rows["lane"] == "none"), "llm"))

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each LLM and example."""
        return load_verdicts(self.run, self._before_llms, self.stages)

    @cached_property
    def has_belief(self) -> bool:
        return bool(self.routed["doubt"].notna().any())

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Those that the belief judges, in the order of its arrays. They lack the `MEASURES`."""
        rows = self.routed.drop(columns=MEASURES, errors="ignore")
        return _rows_at(rows, self._positions("examples")).reset_index(drop=True)

    @cached_property
    def dev(self) -> pd.DataFrame:
        """The trusted rows that measure the sources, in the order of their arrays."""
        return self.routed.iloc[self._positions("trusted")].reset_index(drop=True)

    @cached_property
    def arrays(self) -> EvidenceSet:
        tables = [self.run.store.table(self.run.key("routing"), side) for side in SIDES]
        (examples, trusted), own = map(self._side, tables), tables[0]
        # A run of schema 0007 stored neither, and its labels' table stays as it is.
        expected = EXPECTED if f"{EXPECTED}0" in own else TEACHERS
        fixed = own.get("fixed", pd.Series(True, own.index))
        return EvidenceSet(
            *(examples, trusted, class_mix(examples.given, self.classes)),
            np.vstack([self._table(table, expected) for table in tables]),
            fixed.to_numpy(bool),
            text_features(self.run, pd.concat([self.rows[IDS], self.dev[IDS]])),
            tuple(own[name].to_numpy() for name in own.columns if name.startswith(GROUP)),
            _nearness(self.run),
        )

    @cached_property
    def strays(self) -> Mask:
        """Junk and outliers, by the run's audit."""
        if not self.run.store.find(key := self.run.key(AUDIT)):
            return np.zeros(len(self.rows), dtype=bool)
        found = self.run.store.table(key, columns=["example_id", "issue"])
        return self.among(found.loc[found["issue"].isin(STRAYS), "example_id"])

    def among(self, example_ids: "pd.Series[int] | pd.Index") -> Mask:
        return self.rows["example_id"].isin(example_ids).to_numpy()

    def counts(self, review: ReviewState, example_ids: "pd.Series[int]") -> VoteCounts:
        theirs = review.votes[review.votes["example_id"].isin(example_ids)]
        return VoteCounts(theirs, len(self.run.dataset.label_ids))

    def certain(self, labels: "Ints | pd.Series[int]") -> Floats:
        """The soft labels that leave no doubt."""
        return self.run.dataset.task.indicators(labels)

    def models(self, rows: Mask) -> list[str]:
        """For each of these rows, the names of the teachers and of the other sources that spoke on it."""
        titles = [teacher.title for teacher in self.run.settings.teachers]
        tables = {one.title: self.arrays.examples.sources[one.name][rows] for one in self._sources}
        spoke = ([name for name, table in tables.items() if table[n].any()] for n in range(rows.sum()))
        return [", ".join(titles + others) for others in spoke]

    def editable(self, review: ReviewState) -> Mask:
        weighed = self.rows["doubt"].notna() & ~self.rows["erased"]
        return np.asarray(weighed & ~self.among(review.rulings["example_id"]))

    def judge(self, review: ReviewState) -> Judgement:
        rows, earlier, settings = self.rows, self._drawn(review.audited_earlier), self.run.settings
        heard = earlier.loc[review.answers(earlier["example_id"]) > 0, "run_id"]
        votes, checks, _ = self.votes(review)
        give_back(len(self.arrays.examples))
        return judgement_on(
            *(self.run, self.arrays),
            replace(rules_of(settings), waves=review.most_waves(settings.review.waves, settings.review)),
            editable=self.editable(review),
            votes=votes,
            audit=self._audit(self._drawn(review.audited)),
            earlier_audit=self._audit(earlier[earlier["run_id"] == max(heard, default=0)]),
            earlier_labels=np.where(rows["decided_by"] == "model", rows["label"], rows["original_label"]),
            checks=checks,
            strays=self.strays,
        )

    def votes(self, review: ReviewState) -> tuple[Votes, Votes, list[str]]:
        """Those on the examples, the checks on dev, and the name of each voter."""
        ids, size = review.votes["example_id"], len(self.rows)
        # The votes that made a verified set say nothing of their voters.
        counted = review.votes[ids.isin(self.rows["example_id"]) | ids.isin(review.checked)]
        both, names = votes_on(pd.concat([self.rows[["example_id"]], self.dev[["example_id"]]]), counted)
        return both.among(np.arange(size)), both.among(size + np.arange(len(self.dev))), names

    def _drawn(self, audited: pd.DataFrame) -> pd.DataFrame:
        return audited[(audited["kind"] == GATE) & audited["example_id"].isin(self.rows["example_id"])]

    def _audit(self, drawn: pd.DataFrame) -> Audit | None:
        examples, size = _positions(self.rows, drawn["example_id"]), int(drawn["sampled"].sum())
        return Audit(examples, drawn["label"].to_numpy(int), size) if size else None

    @cached_property
    def _before_llms(self) -> pd.DataFrame:
        return load_routed(self.run, texts=False)

    @cached_property
    def _sources(self) -> list[sources.Source]:
        kinds = discover(sources.__name__, sources.Source)
        return [one for kind in kinds for one in kind.of(self.run, self.verdicts)]

    def _positions(self, side: str) -> Ints:
        return self.run.store.table(self.run.key("routing"), side, columns=["position"])[
            "position"
        ].to_numpy()

    def _table(self, table: pd.DataFrame, name: str) -> Floats:
        return by_class(table[[f"{name}{n}" for n in range(self.classes)]].to_numpy())

    def _side(self, table: pd.DataFrame) -> Evidence:
        teachers, label = self._table(table, TEACHERS), self._table(table, "label")
        evidence = Evidence(table["given"].to_numpy(), label, {TEACHERS: teachers})
        for source in self._sources:
            answers = source.probabilities(_rows_at(self.routed, table["position"].to_numpy()))
            evidence = evidence.with_source(
                source.name, answers, multi_label=self.run.dataset.task.is_multi_label
            )
        return evidence


def votes_on(rows: pd.DataFrame, votes: pd.DataFrame) -> tuple[Votes, list[str]]:
    """With the name of each voter."""
    votes = votes[votes["example_id"].isin(rows["example_id"])]
    voters, names = pd.factorize(votes["voter"])
    answers = votes["answer"].map(ACTIONS).fillna(votes["label"]).to_numpy().astype(int)
    return Votes(_positions(rows, votes["example_id"]), voters.astype(int), answers), list(names)


def _rows_at(rows: pd.DataFrame, positions: Ints) -> pd.DataFrame:
    """Rounds lie in long stretches, which can share their memory with the whole."""
    stretches = np.flatnonzero(np.diff(positions) != 1) + 1
    if len(stretches) >= len(positions) / LONG_STRETCH:
        return rows.iloc[positions]
    parts = [rows.iloc[some[0] : some[-1] + 1] for some in np.split(positions, stretches)]
    return parts[0] if len(parts) == 1 else pd.concat(parts)


def _positions(rows: pd.DataFrame, example_ids: "pd.Series[int]") -> Ints:
    return np.asarray(pd.Index(rows["example_id"]).get_indexer(pd.Index(example_ids)))


def load_routed(run: Run, *, texts: bool = True) -> pd.DataFrame:
    """The snapshot, with each example's reason and uncertainty. `RunEvidence.routed` has the final lanes."""
    routing = run.store.table(run.key("routing"), without=["revision_id"]).set_index("example_id")
    return load_snapshot(run, texts=texts).join(routing, on="example_id", validate="1:1")
