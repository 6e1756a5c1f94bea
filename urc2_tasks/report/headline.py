"""A report's first screen: what changed, whether it helped, what it cost and what to do next."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Any

import pandas as pd

from urc2_tasks.report.certificates import another_try
from urc2_tasks.report.facts import Facts, where
from urc2_tasks.report.words import DECIDERS, STOPS, counted, duration, llm_trial, wrong_in_rounds

ROUNDS_SHOWN, SURE = 1, 0.99
WORTH_MORE = 2
"""The labels that 100 more votes must save for them to be advised."""

Step = tuple[str, str]
"""Advice, and its command if it has one."""


@dataclass(frozen=True)
class Headline:
    facts: Facts

    @property
    def edits(self) -> int:
        return int(self.facts.flows["examples"].sum())

    def changed(self) -> Iterator[str]:
        facts, summary = self.facts, self.facts.summary
        if by := facts.flows.groupby("decided_by")["examples"].sum().sort_values(ascending=False).to_dict():
            parts = ", ".join(f"{size:,} by {DECIDERS[str(who)]}" for who, size in by.items())
            yield f"Among {counted(summary.examples, 'example')}: {parts}."
        else:
            yield f"The run looked at {counted(summary.examples, 'example')}."
        kept = where(facts.decisions.drop(index=facts.flows.index), weight=1)
        others = {
            "confirmed": where(kept, outcome="confirmed")["examples"].sum(),
            "kept by the models against the votes": where(kept, outcome="outweighed")["examples"].sum(),
            "kept at a lower weight": summary.down_weighted,
            "dropped": summary.dropped,
            "proposed edits held back": summary.held,
        }
        if found := [f"{size:,} {what}" for what, size in others.items() if size]:
            yield f"Besides: {', '.join(found)}."
        if accepted := where(facts.proposals, state="accepted")["examples"].sum():
            yield f"Someone has since accepted {accepted:,} of the held edits."
        refused = len(where(facts.views["teacher_history"], phase="refused"))
        if facts.retrained:
            yield f"Retrained and promoted: {counted(len(facts.retrained), 'teacher')}."
        if refused:
            yield f"Retrained but not promoted: {counted(refused, 'teacher')}."

    @property
    def _exam(self) -> pd.DataFrame:
        """The paired change in the ensemble's figures: on test, or failing that on dev."""
        found = (self.facts.analysis("change", split=split) for split in ("test", "dev"))
        return next((rows for rows in found if len(rows)), self.facts.analysis("change")).set_index("item")

    @property
    def teachers_are(self) -> str:
        """better, worse, or unclear: by whether the interval of the change in NLL holds 0."""
        if not self.facts.retrained or self._exam.empty:
            return "unclear"
        nll: Any = self._exam.loc["nll"]
        return "better" if nll.high < 0 else "worse" if nll.low > 0 else "unclear"

    @property
    def verdict(self) -> str:
        if self.teachers_are == "worse":
            return "The teachers got worse"
        removed = self.facts.analysis(
            "wrong_removed"
        )  # Before schema 0008 it had an interval, and no chance.
        fewer = self.edits and ((removed["x"] > SURE) | (removed["low"] > 0)).any()
        if self.teachers_are == "better":
            return "Better teachers, and probably labels" if fewer else "The teachers got better"
        if fewer:
            return "Probably: fewer wrong labels"
        return "No clear answer" if self.edits or self.facts.retrained else "Nothing to measure"

    def helped(self) -> Iterator[str]:
        estimates = self.facts.views["error_estimates"]
        yield from islice(wrong_in_rounds(estimates), ROUNDS_SHOWN)
        if self.edits and not (estimates["measure"] == "wrong_before").any():
            yield "This run made no estimate of how many of its edits are right."
        if not self.facts.retrained:
            yield "The teachers are the same as before."
        elif self._exam.empty:
            yield "There is no dev or test set to compare the teachers on."
        else:
            yield from self._on_the_exam()
        yield from self.facts.by_class.lines()

    def _on_the_exam(self) -> Iterator[str]:
        right: Any = self._exam.loc["accuracy"]
        nll: Any = self._exam.loc["nll"]
        yield (
            f"On {right.split}, the teachers' accuracy went from {right.x:.1%} "
            f"to {right.x + right.value:.1%} "
            f"(a change of {100 * right.low:+.1f} to {100 * right.high:+.1f} points). "
            f"Their NLL, where lower is better, went from {nll.x:.3f} to {nll.x + nll.value:.3f} "
            f"({nll.low:+.3f} to {nll.high:+.3f})."
            + " That is within chance."
            * (self.teachers_are == "unclear")
        )
        if right.split == "dev":
            whose = "Its labels are unverified, and it" if right.subject == "unverified" else "That set"
            yield f"{whose} also chose the teachers, so the figure flatters them."

    def cost(self) -> Iterator[str]:
        facts, summary = self.facts, self.facts.summary
        each = (
            f", or {facts.votes / self.edits:.1f} for each changed label"
            if self.edits and facts.votes
            else ""
        )
        budget = counted(facts.run.settings.review.budget, "vote")
        yield f"The chain's budget is {budget}; this run took {facts.votes:,}{each}."
        trials = facts.analysis("llm_trial")[["subject", "item", "examples", "x"]].to_numpy()
        yield from (llm_trial(name, fate, int(tried), int(asked)) for name, fate, tried, asked in trials)
        if pd.notna(summary.llm_tokens):
            price = (
                f", which cost {summary.llm_cost:,.{2 if summary.llm_cost >= 1 else 4}f}"
                if pd.notna(summary.llm_cost)
                else ""
            )
            who = "The LLMs" if len(trials) > 1 else "The LLM"
            yield f"{who} read and wrote {counted(summary.llm_tokens, 'token')}{price}."
        took = (facts.run.heartbeat_at - facts.run.created_at).total_seconds()
        waiting = f", and waited {duration(facts.waited)} for people" if facts.waited else ""
        yield f"It worked for {duration(took - facts.waited)}{waiting}."

    def next_steps(self) -> Iterator[Step]:
        facts, name = self.facts, shlex.quote(self.facts.dataset.name)
        if facts.withdrawn:
            yield "Its release was withdrawn. To judge the examples again:", f"urc2 run {name}"
            return
        if self.teachers_are == "worse":
            yield (
                "Look at the edits below, and consider taking the run back:",
                f"urc2 undo {name} {facts.run.id}",
            )
        if facts.unanswered:
            yield f"Answer the {counted(facts.unanswered, 'request')} that it left open:", "urc2 desk"
        if held := where(facts.proposals, state="open")["examples"].sum():
            yield (
                f"Give the {counted(held, 'held edit')} votes in another run, or look at them:",
                f"urc2 accept {name}",
            )
        if (where(facts.views["error_estimates"], measure="saved_by_100_votes")["value"] >= WORTH_MORE).any():
            yield "More votes would probably fix more labels.", ""
        for votes in (
            facts.analysis("votes_to_target")["value"].fillna(inf) if facts.release.stop_reason else ()
        ):
            yield another_try(votes), ""
        if facts.certificate is None:
            yield "To bound the errors that are left:", f"urc2 certify {name}"
        if "test" not in facts.splits:
            yield (
                "Add a verified test set, to show whether runs help:",
                f"urc2 ingest {name} FILE --split test",
            )
        if facts.release.stop_reason is None:
            yield "The next run of the chain starts by itself.", ""
        else:
            why = STOPS[facts.release.stop_reason]
            yield (
                f"No further run follows: {why}. To train on these labels:",
                f"urc2 export {name} labels.parquet",
            )
