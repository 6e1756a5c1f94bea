import pytest
import torch

from tests.models.gpu import GPU
from tests.tiny_teachers import ARCHITECTURES, COLOURS, WINDOW, WORDS, tiny_teacher
from urc2_tasks.models.checkpoint import resolve
from urc2_tasks.models.teacher import fast_forward
from urc2_tasks.models.teacher.classifier import Classifier

pytestmark = pytest.mark.models

DEVICES = ["cpu", GPU]


def load(folder, device="cpu"):
    return Classifier(resolve(str(folder)), WINDOW, torch.device(device))


def with_gradient(classifier, rows):
    classifier.model.zero_grad()
    logits = classifier.logits(rows)
    logits.square().sum().backward()
    return logits, {name: weight.grad for name, weight in classifier.model.named_parameters()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("lengths", [[0], [3, 3], [1, 9, 4], [100, 2, 37]])
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "bert"])
def test_logits_and_gradients_are_the_librarys(tmp_path, architecture, lengths, device):
    classifier = load(tiny_teacher(tmp_path, architecture, COLOURS), device)
    classifier.check_gradients()
    assert classifier.takes_shortcut
    with torch.no_grad():
        for name, weight in classifier.model.named_parameters():
            if name.endswith("bias"):
                weight.normal_(std=0.2)
    rows = classifier.encoder.encode([[" ".join((WORDS * 4)[:n]) for n in lengths], ["a dog"] * len(lengths)])
    ours = with_gradient(classifier, rows)
    with torch.no_grad():
        fused = classifier.logits(rows)
    classifier.takes_shortcut = False
    theirs = with_gradient(classifier, rows)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(fused, theirs[0], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "change"),
    [("bart", {}), ("bert", {"is_decoder": True}), ("deberta-v3", {"pos_att_type": ["c2p"]})],
)
def test_a_model_that_computes_otherwise_is_left_to_the_library(tmp_path, architecture, change):
    config = load(tiny_teacher(tmp_path, architecture, COLOURS)).model.config
    config.update(change)
    config.save_pretrained(tmp_path)
    assert not load(tmp_path).takes_shortcut


def test_a_pass_with_the_right_logits_and_a_wrong_gradient_does_not_train(tmp_path, monkeypatch):
    attend = fast_forward._attend
    monkeypatch.setattr(
        fast_forward, "_attend", lambda *given: 0.5 * (a := attend(*given)) + 0.5 * a.detach()
    )
    classifier = load(tiny_teacher(tmp_path, "roberta", COLOURS))
    assert classifier.takes_shortcut
    classifier.check_gradients()
    assert not classifier.takes_shortcut
