"""The product's two policies without its stages, and the LLM on its own. All settings are the defaults."""

from dataclasses import dataclass, fields, replace

import numpy as np

from benchmarks.quality.crowd import Crowd
from benchmarks.quality.rounds import Round, Scored
from urc2_tasks.config import LlmSettings, ReviewSettings, RoutingSettings
from urc2_tasks.methods.arrays import Floats, Ints, Mask
from urc2_tasks.methods.belief.acquisition import play_out
from urc2_tasks.methods.belief.decision_rule import Rules
from urc2_tasks.methods.belief.evidence import EvidenceSet, build_evidence
from urc2_tasks.methods.belief.llm_value import llm_gains
from urc2_tasks.methods.belief.policy import Judgement, llm_trial
from urc2_tasks.methods.routing import Reason, route_paper
from urc2_tasks.methods.self_consistency import NO_CLASS, accepted
from urc2_tasks.methods.uncertainty import decompose

ROUTING, REVIEW, LLM = RoutingSettings(), ReviewSettings(), LlmSettings()
RULES = Rules(**{rule.name: dict([*ROUTING, *REVIEW])[rule.name] for rule in fields(Rules)})


@dataclass(frozen=True)
class Outcome:
    labels: Ints
    votes: int = 0


def review(data: Round, budget: int, seed: int, crowd: Crowd | None = None) -> Judgement:
    """The belief policy, from the models' probabilities to the last vote."""
    everyone = np.ones(len(data), dtype=bool)
    start = Judgement(with_llm(data, budget, seed), RULES, everyone)
    return play_out(start, budget, (crowd or Crowd(data)).answer, ~everyone, seed)


def belief(data: Round, budget: int, seed: int) -> Outcome:
    judgement = review(data, budget, seed)
    return Outcome(judgement.labels, len(judgement.votes))


def paper(data: Round, budget: int, seed: int) -> Outcome:
    """The LLM's samples are drawn from its probabilities, at the paper's temperature."""
    teachers, crowd = data.examples.teachers, Crowd(data)
    reasons = route_paper(
        *(teachers, decompose(teachers), np.ones(len(data), dtype=bool)),
        share_cut=ROUTING.epistemic_share,
        min_margin=ROUTING.margin,
        llm_limit=LLM.max_examples,
        budget=budget,
    )
    lane, labels = reasons == Reason.TEACHERS_DISAGREE, data.given.copy()
    tempered = data.examples.llm[lane] ** (1 / LLM.temperature)
    samples = np.random.default_rng(seed).multinomial(LLM.samples, tempered / tempered.sum(axis=1)[:, None])
    verdicts = accepted(samples, LLM.samples, LLM.agreement)
    labels[lane] = np.where(verdicts == NO_CLASS, labels[lane], verdicts)
    votes = crowd.answer(np.flatnonzero(reasons == Reason.AMBIGUOUS))
    labels[votes.example] = votes.answer
    return Outcome(labels, len(votes))


def llm_for_all(data: Round) -> Outcome:
    """Its answer is taken wherever it is as sure as the paper asks."""
    verdicts = accepted(data.examples.llm, 1, LLM.agreement)
    return Outcome(np.where(verdicts == NO_CLASS, data.given, verdicts))


def with_llm(data: Round, budget: int, seed: int) -> EvidenceSet:
    """The LLM answers its trial, and then wherever that shows an answer to be worth having."""
    known = build_evidence(data.examples.teachers, data.given, data.dev.teachers, data.dev.labels, seed)
    if np.isnan(data.examples.llm).all() or not (len(data.dev) or budget):
        return known
    sample = np.random.default_rng([seed, 1]).permutation(len(data))[: RULES.llm_trial]
    asked = np.isin(np.arange(len(data)), sample)
    asked_dev = np.isin(np.arange(len(data.dev)), llm_trial(known, RULES.llm_trial))

    def answered() -> EvidenceSet:
        return replace(
            known,
            examples=known.examples.with_source("llm", _answers(data.examples, asked)),
            trusted=known.trusted.with_source("llm", _answers(data.dev, asked_dev)),
        )

    if gains := llm_gains(Judgement(answered(), RULES, np.ones(len(data), dtype=bool)), "llm"):
        asked |= gains[0] >= LLM.min_gain
        asked_dev |= gains[1] >= LLM.min_gain
    return answered()


def _answers(rows: Scored, asked: Mask) -> Floats:
    return np.where(asked[:, None], rows.llm, np.nan)
