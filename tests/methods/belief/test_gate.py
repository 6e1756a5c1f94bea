import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.methods.simulated import cast, scores
from urc2_tasks.methods.aggregation.votes import SKIP
from urc2_tasks.methods.belief.gate import (
    LEAST_AUDIT,
    RISK,
    Audit,
    Edits,
    collapsing,
    dev_trial,
    draw_audit,
    groups_of,
    is_as_hard,
    lower_bound,
)


@pytest.mark.parametrize("trials", [1, 5, 20, 50])
def test_the_bound_is_too_high_as_often_as_stated_and_no_more(trials):
    counts, shares = np.arange(trials + 1), np.linspace(0.001, 0.999, 999)[:, None]
    bounds = np.array([lower_bound(count, trials) for count in counts])
    risks = (stats.binom.pmf(counts, trials, shares) * (bounds > shares)).sum(axis=1)
    assert 0.9 * RISK < risks.max() <= RISK + 1e-9


def test_the_least_audit_is_the_smallest_that_can_pass():
    assert lower_bound(LEAST_AUDIT - 1, LEAST_AUDIT - 1) < 0.5 < lower_bound(LEAST_AUDIT, LEAST_AUDIT)


def test_an_audit_counts_only_the_first_class_named_for_each_sampled_edit():
    audit, labels = Audit(np.array([4, 2, 0, 1, 3]), np.ones(5, dtype=int), 4), np.zeros(5, dtype=int)
    trial = audit.trial(cast([4, 4, 2, 2, 2, 0, 3], [SKIP, 1, 0, 1, 1, 2, 1]), labels)
    assert (trial.examples, trial.for_edit, trial.for_label) == (3, 1, 1)
    assert audit.trial(cast([3], [1]), labels) is None


def test_every_edit_is_as_likely_to_be_audited():
    random, edits = np.random.default_rng(0), np.arange(10)
    audits = [draw_audit(edits, edits % 3, 3, random) for _ in range(2000)]
    drawn = np.bincount(np.concatenate([audit.sample for audit in audits])) / len(audits)
    assert drawn == pytest.approx(audits[0].chance, abs=0.04)
    assert (audits[0].proposed == audits[0].examples % 3).all()


@pytest.mark.parametrize(
    ("edits", "overruled", "dev", "passes"),
    [(200, 10, 1000, True), (200, 200, 1000, False), (200, 0, 5, False), (0, 0, 1000, False)],
)
def test_dev_vouches_for_a_rule_that_edits_far_more_than_it_overrules(edits, overruled, dev, passes):
    assert dev_trial(np.arange(1000) < edits, np.arange(dev) < overruled, 0.9).passes == passes


def test_an_easier_dev_set_is_noticed():
    random = np.random.default_rng(0)
    hard, easy = (scores(np.arange(300) % 2, np.full(2, 0.5), skill, random)[0] for skill in (1, 2))
    assert not is_as_hard(easy, hard)
    assert is_as_hard(hard, easy)
    assert is_as_hard(hard, hard)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), st.floats(0, 1))
def test_no_class_loses_more_than_its_share(pairs, max_loss):
    before, after = np.array(pairs).T
    held = collapsing(before, after, np.bincount(before, minlength=4), max_loss)
    least = (1 - max_loss) * np.bincount(before, minlength=4)
    assert (np.bincount(np.where(held, before, after), minlength=4) >= least).all()
    assert held.any() == (np.bincount(after, minlength=4) < least).any()


@pytest.mark.parametrize("wrong", [0.1, 0.5])
def test_dev_passes_a_rule_that_breaks_as_many_as_it_fixes_no_more_often_than_stated(wrong):
    random, overrules, passed = np.random.default_rng(0), 0.1, 0
    edits_of_wrong = overrules * (1 - wrong) / wrong
    for _ in range(1000):
        edits = random.random(3000) < np.where(random.random(3000) < wrong, edits_of_wrong, overrules)
        passed += dev_trial(edits, random.random(200) < overrules, 1.0).passes
    assert passed <= 1000 * RISK * 1.3


def test_the_groups_share_one_risk_and_each_holds_some_of_the_edits():
    random = np.random.default_rng(0)
    edits = Edits(random.integers(3, size=600), random.integers(3, size=600), random.random(600))
    whole, *others = groups_of(edits, changed := edits.given != edits.proposed)
    assert (whole.holds(edits) == changed).all()
    assert sum(group.risk for group in others) == pytest.approx(whole.risk)
    assert all(20 <= group.holds(edits).sum() < changed.sum() for group in others)
