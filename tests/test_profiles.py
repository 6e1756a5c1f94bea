import pytest

from tests import toy
from urc2_tasks.errors import InputError
from urc2_tasks.profiles import load_settings


def test_a_file_lies_over_its_profile_and_set_over_both(tmp_path, monkeypatch):
    path = tmp_path / "mine.toml"
    path.write_text(
        '\ufeffprofile = "cpu"\n[[teachers]]\nposteriors = "p.csv"\n[review]\nbudget = 7\ntimeout_hours = 1'
    )
    monkeypatch.chdir("/")
    settings = load_settings(str(path), ["review.budget = 9", "llm.backend=none"], preset="nli")
    assert (settings.review.budget, settings.review.timeout_hours, settings.training.epochs) == (9, 1, 2)
    assert settings.llm.backend == "none"
    assert [teacher.posteriors for teacher in settings.teachers] == [[str(tmp_path / "p.csv")]]


def test_only_nli_gets_nli_teachers_and_prompts():
    nli, other = (load_settings("cpu", [], preset=preset) for preset in ("nli", None))
    assert all("nli" in teacher.model for teacher in nli.teachers)
    assert [teacher.kind for teacher in other.teachers] == ["embedding", "embedding", "ngrams"]
    assert nli.llm.anchors
    assert not other.llm.anchors


def test_the_paper_profile_has_the_published_settings():
    paper = load_settings("paper", [], preset="nli")
    llm = paper.llm
    assert (llm.max_examples, llm.samples, llm.agreement, llm.max_characters) == (6000, 3, 0.7, (180, 120))
    assert (paper.routing.epistemic_share, paper.routing.margin) == (0.35, 0.2)
    assert (paper.review.budget, paper.review.keep_hard_weight) == (500, 0.3)


@pytest.mark.parametrize(
    ("config", "override", "cause"),
    [
        ("cpu", "review.budgt=3", "review.budgt: no such setting"),
        ("cpu", "review.budgt=3", "Did you mean 'review.budget'"),
        ("cpu", "reviw.budget=3", "Did you mean 'review'"),
        ("cpu", "max_votes=3", "Did you mean 'review.max_votes'"),
        ("cpu", "llm.epochs=3", "Did you mean 'training.epochs'"),
        ("cpu", "teachers.1.modle=x", "Did you mean 'teachers.1.model'"),
        ("cpu", "zebra=3", "zebra: no such setting.$"),
        ("papre", "seed=1", "Did you mean 'paper'"),
        ("cpu", "review.budget=-1", "review.budget: Input should be greater"),
        ("cpu", "review.budget", "KEY=VALUE"),
        ("cpu", "teachers.9.name=x", "no setting teachers.9.name"),
        ("cpu", "teachers.0.name=ensemble", "is taken"),
        ("cpu", "teachers=[{}]", "exactly one of"),
        ("tpu", "seed=1", "one of cpu, gpu, paper"),
    ],
)
def test_a_wrong_setting_is_named(config, override, cause):
    with pytest.raises(InputError, match=cause):
        load_settings(config, [override], preset="nli")


def test_settings_kept_for_a_mistyped_dataset_say_so(urc2):
    urc2("ingest", "tickets", toy.write(".") / "rows.csv")
    assert "Did you mean 'tickets'?" in urc2("configure", "tikets", "--set", "seed=1").err
