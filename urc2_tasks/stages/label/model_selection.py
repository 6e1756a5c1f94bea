"""The labellers at hand, measured on the seeds, and the best of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urc2_tasks.core.workspace import Run
from urc2_tasks.ledger.results import labellings
from urc2_tasks.methods.arrays import Ints, Mask
from urc2_tasks.methods.calibration.pooling import LEAST
from urc2_tasks.methods.few_shot.acquisition import outliers
from urc2_tasks.methods.few_shot.coalignment import by_top_k
from urc2_tasks.methods.few_shot.embedding_space import Space
from urc2_tasks.methods.few_shot.propagation import Prediction, by_similarity
from urc2_tasks.methods.few_shot.seeds import Seeds, at_random, evenly
from urc2_tasks.methods.few_shot.selection import FEWEST, SURE, Blend, best_of, fit_blend
from urc2_tasks.methods.routing import Reason
from urc2_tasks.stages.label.embed import load_space
from urc2_tasks.stages.label.llm_job import QUESTIONS, SHORTLIST, TRIAL, said_by_llm
from urc2_tasks.stages.label.seeds import SeedVotes, load_rows, space_key
from urc2_tasks.stages.review_state import ReviewState
from urc2_tasks.teachers.score import Scoring
from urc2_tasks.teachers.train import FEW

PROPAGATION, EMBEDDINGS, NAMELESS = "propagation", "embeddings", "propagation without names"
TOP_K, TEACHERS, LLM = "top-k", "teachers", "llm"
LLM_WEIGHT = 1.0


@dataclass(frozen=True)
class LabellingInputs:
    """What the jobs made, which no vote changes."""

    run: Run

    @cached_property
    def rows(self) -> pd.DataFrame:
        return load_rows(self.run)

    @cached_property
    def wanted(self) -> Mask:
        return self.rows["wanted"].to_numpy(bool)

    @cached_property
    def space(self) -> Space:
        return load_space(self.run.store, space_key(self.run))

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Wanted rows in a random order, with their places on the map."""
        return self.run.store.table(space_key(self.run), "sample")

    @cached_property
    def scores(self) -> tuple[np.ndarray, Mask] | None:
        """Each teacher's probabilities, NaN where it has none, and the rows that none has trained on."""
        scoring = self.run.frozen("scores-before", Scoring)
        if not scoring.teachers:
            return None
        scores, _, unseen = scoring.with_flags(self.run.store, self.rows, self.run.dataset.task)
        return scores, unseen & ~np.isnan(scores[..., 0]).any(axis=0)


class Labellers:
    def __init__(self, inputs: LabellingInputs, review: ReviewState) -> None:
        self.inputs, self.review = inputs, review
        self.run, self.rows, self.settings = inputs.run, inputs.rows, inputs.run.settings.label
        self.classes = len(self.run.dataset.task.classes)
        self.said = SeedVotes(self.run, self.rows, review)

    @cached_property
    def unknown(self) -> Mask:
        """The wanted rows on which nobody has spoken."""
        return self.inputs.wanted & ~self.rows.index.isin(self.said.places)

    @cached_property
    def seeds(self) -> Seeds:
        rows, said = self.rows, self.said
        labels = np.where(self.inputs.wanted | bool(self.settings.person), -1, rows["label"])
        weights, clear = rows["weight"].to_numpy(float, copy=True), said.labels >= 0
        labels[said.places[clear]] = said.labels[clear]
        weights[said.places[clear]] = said.shares[clear].max(axis=1)
        known = labels >= 0
        # Dev stays independent of the training labels, unless train knows little of a class.
        teaches = known & (rows["split"] == "train").to_numpy()
        thin = np.bincount(labels[teaches], minlength=self.classes)[labels] < FEW
        teaches = evenly(labels, teaches | (known & thin))
        # Held out, a class's only seed would measure a labeller that has none.
        fair = known & (~teaches | (np.bincount(labels[teaches], minlength=self.classes)[labels] > 1))
        checks = fair & ~self._picked
        checks = checks if checks.sum() >= FEWEST else fair
        if self.inputs.scores and (checks & self.inputs.scores[1]).sum() >= FEWEST:
            checks &= self.inputs.scores[1]
        checks = at_random(checks & (len(np.unique(labels[checks])) > 1))
        used = np.flatnonzero(teaches | checks)
        groups = pd.factorize(rows["twin"].iloc[used])[0]
        return Seeds(used, labels[used], weights[used], groups, teaches[used], checks[used], self.classes)

    @cached_property
    def checks(self) -> Ints:
        return self.seeds.rows[self.seeds.checks]

    @cached_property
    def truth(self) -> Ints:
        return self.seeds.labels[self.seeds.checks]

    @cached_property
    def predictions(self) -> dict[str, Prediction]:
        """In order of preference. With no seed and no teacher there is none."""
        space, seeds, found = self.inputs.space, self.seeds, {}
        if seeds.teaches.any() and self.settings.method == "best":
            names = np.arange(len(self.rows), len(space.vectors))
            unknown = np.concatenate([self.inputs.wanted, np.zeros(len(names), dtype=bool)])
            found[PROPAGATION] = by_similarity(space, seeds, names, unknown, propagate=True)
            found[EMBEDDINGS] = by_similarity(space, seeds, names, unknown, propagate=False)
            if len(names) and seeds.sizes.all():
                found[NAMELESS] = by_similarity(space, seeds, names[:0], unknown, propagate=True)
        if seeds.teaches.any():
            found[TOP_K] = by_top_k(space.plain, seeds, self.settings.top_k)
        if self.inputs.scores and self.inputs.scores[1][self.checks].all():
            mean = np.nan_to_num(self.inputs.scores[0], nan=1 / self.classes).mean(axis=0)
            logits = np.log(np.maximum(mean, LEAST), dtype=np.float32)
            teachers = {TEACHERS: Prediction(logits, logits[self.checks])}
            # Likeness says little of how two texts relate.
            found = teachers | found if len(self.run.dataset.task.fields) > 1 else found | teachers
        return {name: Prediction(one.rows[: len(self.rows)], one.held_out) for name, one in found.items()}

    @cached_property
    def blends(self) -> dict[str, Blend]:
        """Every labeller alone, then the teachers together with the best of the others."""
        found = {name: self._fit({name: 1.0}) for name in self.predictions}
        if TEACHERS in found and (others := [name for name in found if name != TEACHERS]):
            other = best_of(found, others)
            found[f"{TEACHERS} + {other}"] = self._fit({TEACHERS: 0.5, other: 0.5})
        return found

    @cached_property
    def own_choice(self) -> str:
        """The best without the LLM. The seeds cannot show that the top-k rule is blind to a class."""
        able = [name for name in self.blends if name != TOP_K or self.seeds.sizes.all()]
        return best_of(self.blends, able or [TOP_K])

    @cached_property
    def llm_trial(self) -> tuple[Blend, Blend] | None:
        """That choice without and with the LLM's answers, on the seeds that it answered."""
        answers = said_by_llm(self.run, self.rows, TRIAL, SHORTLIST)[self.checks]
        if not (asked := answers >= 0).any():
            return None
        own = self.blends[self.own_choice].apply(
            {name: one.held_out for name, one in self.predictions.items()}
        )
        held_out = {"own": np.log(np.maximum(own[asked], LEAST)), LLM: np.eye(self.classes)[answers[asked]]}
        alone, joined = {"own": 1.0}, {"own": 1.0, LLM: LLM_WEIGHT}
        return fit_blend(held_out, self.truth[asked], alone), fit_blend(held_out, self.truth[asked], joined)

    @cached_property
    def llm_helps(self) -> bool:
        return bool(self.llm_trial and self.llm_trial[1].beats(self.llm_trial[0], SURE))

    @cached_property
    def own_probabilities(self) -> np.ndarray:
        return self.blends[self.own_choice].apply({name: one.rows for name, one in self.predictions.items()})

    def with_llm(self) -> tuple[np.ndarray, Mask]:
        """New probabilities, and the rows on which the LLM had a say."""
        probabilities = self.own_probabilities.copy()
        answers = said_by_llm(self.run, self.rows, QUESTIONS, SHORTLIST)
        asked = (answers >= 0) & self.llm_helps
        if self.llm_trial and asked.any():
            own = np.log(np.maximum(probabilities[asked], LEAST))
            probabilities[asked] = self.llm_trial[1].apply(
                {"own": own, LLM: np.eye(self.classes)[answers[asked]]}
            )
        return probabilities, asked

    @cached_property
    def by_teachers(self) -> bool:
        return bool(self.predictions) and TEACHERS in self.blends[self.own_choice].weights

    @cached_property
    def outliers(self) -> Mask:
        """Distance from the seeds means nothing to teachers, and a class with no seed is far from all."""
        if self.by_teachers or not self.predictions:
            return np.zeros(len(self.rows), dtype=bool)
        seeded = self.seeds.sizes[self.own_probabilities.argmax(axis=1)] > 0
        return np.asarray(
            outliers(self.inputs.space.plain[: len(self.rows)], self.seeds) & self.unknown & seeded
        )

    @cached_property
    def _picked(self) -> Mask:
        with self.run.ledger.read() as connection:
            earlier = labellings.picked(connection, self.run.dataset)
        now = self.review.asked.loc[self.review.asked["reason"] != Reason.FIRST_BATCH, "example_id"]
        sampled = self.rows["delivered"] & (not self.settings.person)
        return (self.rows["example_id"].isin([*earlier, *now]) & ~sampled).to_numpy()

    def _fit(self, usual: dict[str, float]) -> Blend:
        return fit_blend({name: self.predictions[name].held_out for name in usual}, self.truth, usual)
