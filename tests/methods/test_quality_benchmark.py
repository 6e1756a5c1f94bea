import pytest

from benchmarks.quality import policies, rivals, rounds
from benchmarks.quality.real_noise import sets
from benchmarks.quality.real_noise.product import ingested
from benchmarks.quality.scores import score
from benchmarks.quality.stress import good_llms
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


def test_a_good_llm_mends_most_labels_and_a_random_one_is_only_tried(data):
    found = good_llms(rounds.snli(data), 1).set_index(["accuracy", "dev"])
    assert found.loc[(1.0, True), "wrong"] <= 20
    assert found.loc[(0.97, True), "wrong"] <= 80
    assert found.loc[1 / 3, "asked"].tolist() == [policies.RULES.llm_trial] * 2


def test_on_labels_that_rules_made_ngrams_and_votes_leave_under_half_of_the_errors(tmp_path):
    hausa = sets.load(public("real-noise").parent, "hausa-topics")
    with ingested(hausa, tmp_path, with_dev=True) as project:
        (project.folder / "settings.toml").write_text('profile = "cpu"\nteachers = [{ngrams = true}]')
        labels = project.curated(len(hausa.round) // 10, 0, first_pass=True)
    assert hausa.wrong(labels) < hausa.wrong(hausa.round["label"]) / 2
