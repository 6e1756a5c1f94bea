"""How far a labelling can be trusted: its figures, and what to warn of."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from urc2_tasks.errors import some
from urc2_tasks.ledger.results.analyses import Rows, as_table, row
from urc2_tasks.ledger.results.labellings import Labelling
from urc2_tasks.methods.arrays import Mask
from urc2_tasks.methods.few_shot.coalignment import cai_ratio
from urc2_tasks.methods.few_shot.selection import FEWEST, Blend
from urc2_tasks.report.words import counted
from urc2_tasks.stages.label.assign import CO_ALIGNMENT, VOTED, Labels
from urc2_tasks.stages.label.llm_job import QUESTIONS, TRIAL, load_answers
from urc2_tasks.stages.label.model_selection import LLM, TEACHERS
from urc2_tasks.stages.label.seeds import truncated_ids

LEAST_SKILL = 1 / 3
"""Of the way from chance to no error. Below it, a labelling is not adopted unless that is asked for."""
BARS, OUTLIERS_SHOWN = 20, 10


class Findings:
    def __init__(self, labels: Labels) -> None:
        self.labels, self.labellers, self.run = labels, labels.labellers, labels.run
        self._machine = labels.table[labels.table["source"] != VOTED]

    @cached_property
    def summary(self) -> Labelling:
        labellers, settings = self.labellers, self.labellers.settings
        sound = not (settings.person or self._is_guessing)
        labeller = labellers.own_choice if labellers.predictions else "none"
        return Labelling(
            adopted=bool(labellers.predictions) and (sound or settings.adopt),
            method=settings.method,
            labeller=labeller
            + f" + {LLM}" * labellers.llm_helps
            + f" + {CO_ALIGNMENT}" * bool(self.labels.aligned),
            seeds=len(labellers.seeds.rows),
            examples=len(self.labels.table),
            expected_accuracy=float(self._machine["confidence"].mean())
            if self._chance and len(self._machine)
            else None,
            chance=self._chance,
            warnings=[*self._on_the_seeds(), *self._on_the_labeller()],
        )

    @cached_property
    def analyses(self) -> pd.DataFrame:
        return as_table(
            one for part in (self._cai, self._labellers, self._labels, self._map) for one in part()
        )

    @cached_property
    def _chance(self) -> float | None:
        """The share of the commonest class among the seeds that measure, if there are enough."""
        truth = self.labellers.truth
        return float(np.bincount(truth).max() / len(truth)) if len(truth) >= FEWEST else None

    @cached_property
    def _is_guessing(self) -> bool:
        """By the mean of the classes' recalls, which a skewed sample neither flatters nor wrongs."""
        labellers = self.labellers
        if self._chance is None:
            return (
                bool(labellers.predictions)
                and not labellers.by_teachers
                and bool((labellers.seeds.sizes > 0).sum() < 2)
            )
        held_out = {name: one.held_out for name, one in labellers.predictions.items()}
        right = pd.Series(
            labellers.blends[labellers.own_choice].apply(held_out).argmax(axis=1) == labellers.truth
        )
        recalls = right.groupby(labellers.truth).mean()
        chance = 1 / len(recalls)
        return bool(recalls.mean() - chance < LEAST_SKILL * (1 - chance)) and not labellers.llm_helps

    def _on_the_seeds(self) -> Iterator[str]:
        labellers, names = self.labellers, np.array(self.run.dataset.task.classes)
        if not labellers.predictions:
            yield "There is no seed and no teacher, so nothing was labelled. Label a few first."
            return
        has_names = (
            len(labellers.inputs.space.vectors) > len(labellers.rows) and labellers.settings.method == "best"
        )
        how = "only the teachers know them" if labellers.by_teachers else "they go by their names alone"
        if len(none := names[labellers.seeds.sizes == 0]):
            how = how if has_names or labellers.by_teachers else "no example gets them"
            yield f"These classes have no seed, so {how}: {some(none, len(none))}."
        if len(one := names[labellers.seeds.sizes == 1]):
            yield f"These classes have a single seed, so none measures them: {some(one, len(one))}."
        if self._chance is None:
            yield f"Fewer than {FEWEST} seeds can measure the labeller, so its confidence is not calibrated."

    def _on_the_labeller(self) -> Iterator[str]:
        labellers, settings = self.labellers, self.labellers.settings
        if cut := len(truncated_ids(self.run)):
            yield f"Too long for an encoder to read whole: {counted(cut, 'example')}."
        if self._is_guessing:
            kept = "" if settings.adopt else " Its labels are kept apart; `--adopt` makes them the dataset's."
            yield f"No labeller beats chance by much. Add seeds, teachers or a better LLM.{kept}"
        if labellers.predictions and labellers.inputs.scores and TEACHERS not in labellers.predictions:
            yield "The teachers are left out: too few seeds are new to them, or have their scores."
        if (
            labellers.predictions
            and settings.method == "best"
            and self.run.settings.llm.backend != "none"
            and settings.llm_trial
        ):
            tried = len(labellers.llm_trial[0].losses) if labellers.llm_trial else 0
            yield from [f"The LLM is left out: its answers on {tried} seeds did not help."] * (
                not labellers.llm_helps
            )
        answers = load_answers(self.run, TRIAL, QUESTIONS)
        if garbled := (answers["failure"].isna() & (answers["label"] < 0)).sum():
            yield f"The LLM named no listed class in {garbled:,} of {len(answers):,} answers."
        if labellers.predictions and settings.method == "paper" and not self.labels.aligned:
            yield "No LLM has answered, so the paper's method is its top-k rule alone."
        for name, (saw, agrees) in self.labels.second_opinions.items():
            if (ratio := cai_ratio(agrees.sum(), saw.sum())) < settings.low_cai and saw.sum() >= FEWEST:
                yield (
                    f"The CAI ratio with {name} is low, {ratio:.2f}: it agrees with the labeller on "
                    f"{agrees.sum():,} of {saw.sum():,} examples, so at least one of the two is often wrong."
                )

    def _cai(self) -> Rows:
        for name, (saw, agrees) in self.labels.second_opinions.items():
            yield _ratio(agrees[saw], name, "before")
        if aligned := self.labels.aligned:
            yield _ratio(aligned.consistent_after, LLM, "after")

    def _labellers(self) -> Rows:
        labellers = self.labellers
        blends: list[tuple[str, str, Blend]] = [("seeds", *one) for one in labellers.blends.items()]
        if labellers.predictions and labellers.llm_trial:
            names = labellers.own_choice, f"{labellers.own_choice} + {LLM}"
            blends += [("llm_trial", *one) for one in zip(names, labellers.llm_trial, strict=True)]
        for split, name, blend in blends:
            for metric, value in blend.quality.items():
                yield row(
                    "labeller",
                    split=split,
                    subject=name,
                    item=metric,
                    value=value,
                    examples=len(blend.losses),
                )

    def _labels(self) -> Rows:
        table, classes = self.labels.table, self.run.dataset.task.classes
        sizes = np.bincount(table["label"], minlength=len(classes))
        for name, seeds, size in zip(classes, self.labellers.seeds.sizes, sizes, strict=True):
            yield row("labelled", item=name, x=seeds, examples=size)
        for source, size in table["source"].value_counts().items():
            yield row("source", subject=source, examples=size)
        counts, edges = np.histogram(self._machine["confidence"], BARS, (0, 1))
        for low, size in zip(edges, counts, strict=False):
            yield row("confidence", low=low, high=low + 1 / BARS, examples=size)
        outliers = table[table["fits_no_class"]]
        for stray in outliers.nsmallest(OUTLIERS_SHOWN, "confidence").itertuples():
            yield row("stray", example_id=stray.example_id, value=stray.confidence, examples=len(outliers))

    def _map(self) -> Rows:
        dots = self.labellers.inputs.sample.join(
            self.labels.table[["label", "consistent"]], on="row", how="inner"
        )
        kinds = (
            dots["consistent"]
            .astype(object)
            .map({True: "consistent", False: "inconsistent"})
            .fillna("unseen")
        )
        for x, y, label, kind in zip(dots["x"], dots["y"], dots["label"], kinds, strict=True):
            yield row("map", subject=kind, item=self.run.dataset.task.classes[label], x=x, value=y)


def _ratio(consistent: Mask, labeller: str, phase: str) -> dict[str, object]:
    count, size = int(consistent.sum()), len(consistent)
    value, low, high = (
        cai_ratio(part, size)
        for part in (count, *np.multiply(binomtest(count, size).proportion_ci(method="wilson"), size))
    )
    return row("cai", phase=phase, subject=labeller, x=count, value=value, low=low, high=high, examples=size)
