"""The belief policy: what follows from the evidence and the votes so far."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from urc2_tasks.methods.aggregation.votes import Votes
from urc2_tasks.methods.arrays import Floats, Ints, Mask, blocks
from urc2_tasks.methods.belief.decision_rule import Decisions, Rules
from urc2_tasks.methods.belief.evidence import GROUPS, REGION, Evidence, EvidenceSet, TaughtEvidence
from urc2_tasks.methods.belief.gate import (
    RISK,
    Audit,
    Edits,
    Group,
    Trial,
    collapsing,
    dev_trial,
    groups_of,
    is_as_hard,
)
from urc2_tasks.methods.belief.model import Reliability, ReliabilityFit
from urc2_tasks.methods.belief.ordinal import OrdinalDecisions
from urc2_tasks.methods.belief.teaching import teach
from urc2_tasks.methods.kernel_ridge import KernelRidge
from urc2_tasks.methods.routing import top
from urc2_tasks.methods.uncertainty import entropy

CERTAIN = 200.0
"""In nats, what a trusted label says. No other evidence outweighs it."""


def llm_trial(evidence: EvidenceSet, size: int) -> Ints:
    """The trusted examples on which the LLM is measured: those that the teachers are least sure of."""
    doubt = entropy(softmax(evidence.trusted.teachers, axis=1))
    return top(doubt, np.ones(len(doubt), dtype=bool), size)


@dataclass(frozen=True)
class Judgement:
    known: EvidenceSet
    rules: Rules
    editable: Mask
    """The other examples only help to measure the sources."""
    votes: Votes = field(default_factory=Votes)
    audit: Audit | None = None
    earlier_audit: Audit | None = None
    """The last that an earlier run drew from these examples."""
    earlier_labels: Ints | None = None
    """The given labels with the machine edits of earlier runs, which count towards a class's collapse."""
    checks: Votes = field(default_factory=Votes)
    """The same voters' answers on the trusted examples."""
    strays: Mask | bool = False
    """They may fit no class, so only votes change their labels."""

    @property
    def given(self) -> Ints:
        return self.known.examples.given

    @cached_property
    def evidence(self) -> TaughtEvidence:
        return teach(self.known, self.votes, llm_trial(self.known, self.rules.llm_trial))

    @cached_property
    def fit(self) -> ReliabilityFit:
        voted, checked = np.unique(self.votes.example), np.unique(self.checks.example)
        trusted, checks = self.evidence.trusted[checked], self.checks.among(checked)
        certain = replace(trusted, label=CERTAIN * np.equal.outer(trusted.given, range(len(self.known.mix))))
        votes = self.votes.among(voted) + replace(checks, example=len(voted) + checks.example)
        return ReliabilityFit(
            self.evidence.examples[voted] + certain, self.evidence.mix, votes, self.known.nearness
        )

    @property
    def reliability(self) -> Reliability:
        return self.fit.best

    @cached_property
    def decisions(self) -> Decisions:
        belief = self.reliability.belief(self.evidence.examples, self.votes)
        return self._decided(belief, self.given, self.votes)

    @property
    def learner(self) -> KernelRidge | None:
        return self.evidence.learner

    def before_votes(self, rows: Ints) -> Floats:
        return self.reliability.before_votes(self.evidence.examples[rows])

    def vote_value(self, standing: Ints, room: Ints) -> Floats:
        def of(some: slice) -> Floats:
            decisions = self._decided(self.decisions.belief[some], self.given[some], Votes())
            bias = self.reliability.bias(self.evidence.examples[some])
            return decisions.vote_value(standing[some], bias, self.reliability.accuracy, room[some])

        return np.concatenate([of(some) for some in blocks(len(room))])

    @cached_property
    def doubt(self) -> Floats:
        """The belief that the given label is wrong."""
        return self.decisions.doubt(self.given)

    @cached_property
    def open_to_models(self) -> Mask:
        return np.asarray(self.editable & ~self.decisions.answered & np.logical_not(self.strays))

    @cached_property
    def proposals(self) -> Mask:
        """The labels that the belief would change, though nobody has voted on them."""
        return np.asarray(self.open_to_models & (self.decisions.favoured != self.given))

    @cached_property
    def dev_is_alike(self) -> bool:
        """By the teachers alone, which have learnt from neither side's truth."""
        sides = np.split(np.exp(self.known.expected), [len(self.given)])
        return all(map(len, sides)) and is_as_hard(sides[1], sides[0])

    @cached_property
    def by_audit(self) -> dict[Group, Trial]:
        """Its groups are tested only if the whole fails."""
        if not (self.audit and (whole := self._trial(self.audit))):
            return {}
        if whole.passes:
            return {Group(): whole}
        trials = {
            group: self._trial(self.audit, group.holds(self._audited), group.risk)
            for group in groups_of(self._audited, self._audited.proposed != self.given)
        }
        return {group: trial for group, trial in trials.items() if trial}

    @cached_property
    def by_dev(self) -> dict[Group, Trial]:
        """Votes have taken some edits away, so the rule is judged by those that are left."""
        if not self.dev_is_alike:
            return {}
        trusted, edits, trials = self.evidence.trusted, self._tested_on_dev, {}
        on_dev, unvoted = self._edits(trusted), self.open_to_models
        models = sum(table for name, table in trusted.sources.items() if name not in (REGION, GROUPS))
        right, classes = float(np.mean(np.argmax(models, axis=1) == trusted.given)), len(self.known.mix)
        # Where the models and a label are wrong alike, there is no edit.
        accuracy = right / max(right + (1 - right) * (classes - 2) / (classes - 1), 1e-9)
        for group in groups_of(edits, unvoted & (edits.proposed != edits.given)):
            made = (group.holds(edits) & unvoted)[group.could_hold(edits)]
            overruled = group.holds(on_dev)[group.could_hold(on_dev)]
            trials[group] = dev_trial(made, overruled, accuracy, group.risk)
            if trials[Group()].passes:  # All edits come first, and hold every other group.
                break
        return trials

    @cached_property
    def dev_is_refuted(self) -> bool:
        """An audit that goes against the proposals outweighs dev, also in the runs that follow."""
        earlier = self._trial(self.earlier_audit) if self.earlier_audit else None
        audits = self.by_audit.get(Group()), earlier
        return any(audit and audit.for_label >= audit.for_edit for audit in audits)

    @cached_property
    def vouched(self) -> Mask:
        """The proposals that evidence supports. An audit speaks only for those that it was drawn from."""
        covered = np.zeros(len(self.given), dtype=bool)
        if self.by_dev and not self.dev_is_refuted:
            covered = self._passed(self.by_dev, self._tested_on_dev)
        if self.audit and self.by_audit:
            edits = self._drawn(self.doubt) if self.by_audit[Group()].passes else self._audited
            covered |= self._passed(self.by_audit, edits)
        return np.asarray(self.proposals & covered)

    @cached_property
    def machine_edits(self) -> Mask:
        so_far = self.given if self.earlier_labels is None else self.earlier_labels
        after, classes = np.where(self.vouched, self.decisions.favoured, so_far), len(self.known.mix)
        sizes = np.bincount(self.given, minlength=classes).astype(float)
        if self.dev_is_alike:  # A class that wrong labels have swollen may shrink to its share of dev.
            counts = np.bincount(self.known.trusted.given, minlength=classes) + 1
            sizes = np.minimum(sizes, (counts + 2 * np.sqrt(counts)) / len(self.known.trusted) * len(after))
        return self.vouched & ~collapsing(self.given, after, sizes, self.rules.max_class_loss)

    @cached_property
    def labels(self) -> Ints:
        voted = np.where(self.editable, self.decisions.labels, self.given)
        return np.where(self.machine_edits, self.decisions.favoured, voted)

    @cached_property
    def held_for(self) -> np.ndarray:
        """Why the gate holds a proposal back."""
        audit = self.by_audit.get(Group())
        why = "no_evidence" if audit is None else "not_audited" if audit.passes else "audit_failed"
        return np.array([why, "class_collapse"], dtype=object).take(self.vouched)

    def _decided(self, belief: Floats, given: Ints, votes: Votes) -> Decisions:
        return (Decisions if self.known.nearness is None else OrdinalDecisions)(
            belief, given, votes, self.rules
        )

    def _trial(self, audit: Audit, among: Mask | None = None, risk: float = RISK) -> Trial | None:
        return audit.trial(self.votes, self.given, among, risk, self.decisions.distance)

    def _edits(self, evidence: Evidence) -> Edits:
        made = self._decided(self.reliability.before_votes(evidence), evidence.given, Votes())
        return Edits(evidence.given, made.favoured, made.sureness)

    @property
    def _unheard(self) -> Edits:
        """Those of the examples, each without its own votes."""
        return self._edits(self.evidence.examples)

    def _passed(self, trials: dict[Group, Trial], edits: Edits) -> Mask:
        """Those of these edits that are in a group which passed, and that the belief still favours."""
        held = (group.holds(edits) for group, trial in trials.items() if trial.passes)
        passed = np.any([np.zeros(len(self.given), dtype=bool), *held], axis=0)
        return np.asarray(passed & (edits.proposed == self.decisions.favoured))

    def _drawn(self, sureness: Floats) -> Edits:
        """The edits that the audit was drawn from."""
        proposed = self.given.copy()
        if self.audit:
            proposed[self.audit.examples] = self.audit.proposed
        return Edits(self.given, proposed, sureness)

    @cached_property
    def _audited(self) -> Edits:
        """As sure as they were without the audit's votes, which must not choose the groups that they test."""
        votes = self.votes
        others = ~np.isin(votes.example, self.audit.sample if self.audit else [])
        before = replace(self, votes=Votes(votes.example[others], votes.voter[others], votes.answer[others]))
        return self._drawn(before._unheard.sureness)

    @cached_property
    def _tested_on_dev(self) -> Edits:
        """The rule without any table that says much less on dev than on the round."""
        examples, trusted = self.evidence.examples, self.evidence.trusted
        tested = {
            name: table
            for name, table in examples.sources.items()
            if 2 * trusted.sources[name].any(axis=1).mean() >= table.any(axis=1).mean()
        }
        return self._edits(replace(examples, sources=tested))
