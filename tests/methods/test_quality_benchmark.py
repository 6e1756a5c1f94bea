import pytest

from benchmarks.quality import policies, rivals, rounds
from benchmarks.quality.scores import score
from tests.shared import public


@pytest.fixture
def data():
    public("anli")
    return public("snli-writer").parent


def test_on_real_errors_the_belief_beats_cleanlab_and_the_papers_policy_does_harm(data):
    snli = rounds.snli(data).shuffled(0)
    model = snli.examples.teachers.mean(axis=0)
    ours, paper = (score(snli, policy(snli, 300, 0)) for policy in (policies.belief, policies.paper))
    theirs = [rivals.flags(snli, model), *(rivals.ranking(snli, model, votes) for votes in (150, 300))]
    assert ours["votes"] <= 300
    assert ours["wrong"] <= 0.95 * min(score(snli, outcome)["wrong"] for outcome in theirs)
    assert ours["fixed"] >= 4 * ours["broken"]
    assert paper["wrong"] > (snli.given != snli.truth).sum()


@pytest.mark.parametrize("budget", [0, 300])
def test_verified_adversarial_labels_are_left_alone(data, budget):
    anli = rounds.anli(data).shuffled(0)
    assert score(anli, policies.belief(anli, budget, 0))["changed"] <= 0.005 * len(anli)
