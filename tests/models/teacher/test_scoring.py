import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.models.gpu import GPU
from tests.tiny_teachers import ARCHITECTURES, COLOURS, WINDOW, WORDS, colour_rows, tiny_teacher
from urc2_tasks.config import ScoringSettings
from urc2_tasks.errors import InputError, Urc2Error
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher import score as scoring
from urc2_tasks.models.teacher.classifier import Classifier, loaded
from urc2_tasks.models.teacher.heads import match_head
from urc2_tasks.models.teacher.tokenize import batches_within
from urc2_tasks.task import Task

pytestmark = pytest.mark.models

CPU = torch.device("cpu")
TEXTS = colour_rows(23).texts


def score(
    checkpoint,
    texts=TEXTS,
    head=(0, 1, 2),
    precision="fp32",
    token_budget=64,
    max_length=256,
    device="cpu",
    progress=lambda done, total: None,
):
    with loaded(checkpoint, max_length, device) as classifier:
        return scoring.score(classifier, head, texts, precision, token_budget, progress)


def choose(checkpoint, device="cpu", **settings):
    with loaded(checkpoint, 64, device) as classifier:
        return scoring.choose_precision(classifier, TEXTS, ScoringSettings(**settings))


def one_by_one(checkpoint, texts, max_length=WINDOW):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.source)
    model = AutoModelForSequenceClassification.from_pretrained(checkpoint.source)
    options = {"truncation": "longest_first", "max_length": max_length, "return_tensors": "pt"}
    with torch.no_grad():
        logits = [
            model(**tokenizer(*([text] for text in row), **options)).logits
            for row in zip(*texts, strict=True)
        ]
    return torch.cat(logits).softmax(dim=1).numpy()


def words(count):
    return " ".join(WORDS[position % len(WORDS)] for position in range(count))


def altered(folder, change):
    model = AutoModelForSequenceClassification.from_pretrained(tiny_teacher(folder, "roberta", COLOURS))
    with torch.no_grad():
        change(model.classifier.out_proj)
    model.save_pretrained(folder)
    return resolve(str(folder))


@pytest.fixture(scope="module", params=[*ARCHITECTURES, "bart"])
def checkpoint(request, tmp_path_factory):
    return resolve(str(tiny_teacher(tmp_path_factory.mktemp("teacher"), request.param, COLOURS)))


@pytest.fixture
def native_16_bit(monkeypatch):
    monkeypatch.setattr(scoring, "native_low_precisions", lambda device: ["bf16", "fp16"])


@pytest.mark.parametrize("fields", [1, 2])
def test_batches_and_blocks_equal_scoring_one_by_one(checkpoint, monkeypatch, fields):
    monkeypatch.setattr(scoring, "BLOCK_ROWS", 10)
    texts, told = [[*column, ""] for column in TEXTS[:fields]], []
    probabilities, truncated = score(
        checkpoint, texts, (2, 0, 1), progress=lambda *counts: told.append(counts)
    )
    np.testing.assert_allclose(probabilities, one_by_one(checkpoint, texts)[:, [2, 0, 1]], atol=1e-6)
    assert probabilities.dtype == np.float32
    assert not truncated.any()
    assert told[-1] == (24, 24)


def test_no_rows_give_empty_arrays(checkpoint):
    assert [array.shape for array in score(checkpoint, [[], []])] == [(0, 3), (0,)]


def test_batches_fill_the_token_budget_and_a_longer_row_goes_alone():
    rows = [range(length) for length in (3, 50, 10, 9, 4, 10, 2)]
    assert [batch.tolist() for batch in batches_within(rows, 20)] == [[1], [2, 5], [3, 4], [0, 6]]


@pytest.mark.parametrize("max_length", [20, 21, 10_000])
def test_windows_hold_a_short_field_whole_and_cover_the_others(checkpoint, max_length):
    limit, tokenizer = min(max_length, WINDOW), AutoTokenizer.from_pretrained(checkpoint.source)
    room = limit - tokenizer.num_special_tokens_to_add(pair=True)
    sizes = [(room - 3, 3), (room - 2, 3), (3, 4 * room), (2 * room, 3 * room), (17 * room, 3)]
    texts = [[words(size) for size in column] for column in zip(*sizes, strict=True)]
    rows = Classifier(checkpoint, max_length, CPU).encoder.encode(texts)
    assert [(len(row), bool(row.later)) for row in rows] == [(limit, False)] + [(limit, True)] * 4
    assert score(checkpoint, texts, max_length=max_length)[1].tolist() == [False] * 4 + [True]
    for row, window, side in [(2, 0, "right"), (2, -1, "left"), (4, 0, "right"), (4, -1, "left")]:
        tokenizer.truncation_side = side
        expected = tokenizer(texts[0][row], texts[1][row], truncation="longest_first", max_length=limit)
        assert [rows[row], *rows[row].later][window].ids.tolist() == expected["input_ids"]


def test_further_fields_follow_the_separator_and_share_the_window(checkpoint):
    encoder = Classifier(checkpoint, 40, CPU).encoder
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.source)
    short, long = encoder.encode([["a", "a"], ["dog", "dog " * 90], ["cat", "cat " * 300]])
    _, dog, *between, cat, end = tokenizer("dog", "cat")["input_ids"]
    assert short.ids.tolist() == [*tokenizer("a", "dog")["input_ids"][:-1], *between, cat, end]
    assert len(long) == 40
    assert abs((long.ids == dog).sum() - (long.ids == cat).sum()) <= 1


def test_special_token_strings_stay_text(checkpoint):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.source)
    text = "a " + " dog".join(tokenizer.all_special_tokens)
    plain, marked = Classifier(checkpoint, WINDOW, CPU).encoder.encode([["a", text], ["dog", "dog"]])
    special = tokenizer.all_special_ids
    assert (
        marked.ids[np.isin(marked.ids, special)].tolist() == plain.ids[np.isin(plain.ids, special)].tolist()
    )
    assert np.isfinite(score(checkpoint, [["a", text], ["dog", "dog"]], token_budget=512)[0]).all()


def test_an_explicit_precision_or_none_to_try_runs_nothing(checkpoint, monkeypatch):
    monkeypatch.setattr(scoring, "native_low_precisions", lambda device: [])
    monkeypatch.delattr(scoring, "predict")
    assert (choose(checkpoint, precision="fp16"), choose(checkpoint)) == ("fp16", "fp32")


@pytest.mark.usefixtures("native_16_bit")
def test_the_first_precision_that_matches_is_chosen_and_used(checkpoint):
    assert choose(checkpoint, min_agreement=0.9) == "fp16"
    for precision in ("fp16", "bf16"):
        assert 0 < np.abs(score(checkpoint, precision=precision)[0] - score(checkpoint)[0]).max() < 0.02


@pytest.mark.usefixtures("native_16_bit")
@pytest.mark.parametrize(
    ("bias", "chosen"),
    [
        pytest.param([8, 8.002, 0], "fp32", id="both change only the argmax"),
        pytest.param([2000, 1998.6, 0], "fp32", id="both change only the probabilities"),
        pytest.param([1e5, 0, 0], "bf16", id="fp16 overflows"),
        pytest.param([1e5, 1e5 + 1, 0], "fp32", id="bf16 rounds and fp16 overflows"),
    ],
)
def test_a_precision_that_differs_from_fp32_is_refused(tmp_path, bias, chosen):
    constant = altered(tmp_path, lambda layer: (layer.weight.zero_(), layer.bias.copy_(torch.tensor(bias))))
    assert choose(constant) == chosen


def test_a_batch_that_overflows_is_scored_again_in_fp32(tmp_path):
    large = altered(tmp_path, lambda layer: layer.bias.fill_(1e5))
    np.testing.assert_array_equal(score(large, precision="fp16")[0], score(large)[0])


def test_broken_weights_are_named_rather_than_scored(tmp_path):
    with pytest.raises(Urc2Error, match="not numbers"):
        score(altered(tmp_path, lambda layer: layer.bias.fill_(torch.nan)))


@pytest.mark.parametrize(
    ("labels", "removed", "message"),
    [
        (None, "nothing", "lacks weights that it needs: classifier"),
        (COLOURS, "tokenizer*", "no fast tokenizer"),
        (COLOURS, "*.safetensors", "could not be loaded"),
    ],
)
@pytest.mark.parametrize("architecture", ["roberta", "deberta-v3"])
def test_an_incomplete_folder_is_refused(tmp_path, architecture, labels, removed, message):
    for path in tiny_teacher(tmp_path, architecture, labels).glob(removed):
        path.unlink()
    with pytest.raises(InputError, match=message):
        score(resolve(str(tmp_path)))


def test_a_real_teacher_reads_entailment_neutral_and_contradiction():
    real = resolve("cross-encoder/nli-MiniLM2-L6-H768")
    task = Task(fields=("premise", "hypothesis"), classes=("entailment", "neutral", "contradiction"))
    hypotheses = [
        "A man is making music.",
        "A man is playing his favourite song.",
        "The man is asleep in bed.",
    ]
    texts = [["A man is playing a guitar on stage."] * 3, hypotheses]
    assert (score(real, texts, match_head(real, task, {}))[0].diagonal() > 0.8).all()


@pytest.mark.parametrize("device", [GPU])
def test_a_gpu_matches_the_cpu(checkpoint, device):
    exact, precision = score(checkpoint)[0], choose(checkpoint, device, min_agreement=0.9)
    assert precision != "fp32"
    np.testing.assert_allclose(score(checkpoint, device=device)[0], exact, atol=1e-4)
    np.testing.assert_allclose(score(checkpoint, device=device, precision=precision)[0], exact, atol=0.02)
