"""A Hugging Face sequence classifier with its tokenizer: loading, running, changing its head and saving."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import sdpa_kernel
from torch.utils.checkpoint import checkpoint as recomputed
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from urc2_tasks.config import Device
from urc2_tasks.errors import InputError, Urc2Error, some
from urc2_tasks.methods.logistic import SHARPNESS
from urc2_tasks.models import int8
from urc2_tasks.models.checkpoint import Checkpoint, window
from urc2_tasks.models.device import ATTENTION_KERNELS, BatchSizeLimit, memory_advice, pick_device
from urc2_tasks.models.teacher import fast_forward
from urc2_tasks.models.teacher.tokenize import TextEncoder, Tokens

NEW_HEAD_STD = 0.02
PROBE = (["A man is not at the door of the house.", "A dog"], ["The man is in", "No"])


class Classifier:
    def __init__(
        self,
        checkpoint: Checkpoint,
        max_length: int,
        device: torch.device,
        new_outputs: int | None = None,
        *,
        multi_label: bool = False,
    ) -> None:
        """With `new_outputs`, a random output layer of that size takes the place of any that was there."""
        self.checkpoint, self.device, self.multi_label = checkpoint, device, multi_label
        self.room = BatchSizeLimit()
        """For scoring, in tokens."""
        self._recomputes = False
        self._quantised: dict[bytes, Any] = {}
        tokenizer = _load_tokenizer(checkpoint)
        self.model = _load_model(checkpoint, new_outputs)
        self.model.config.pad_token_id = tokenizer.pad_token_id
        self.model.config.use_cache = False
        if new_outputs is not None:
            self._randomise_outputs()
        self.model.to(device)
        self.encoder = TextEncoder(tokenizer, window(self.model, min(max_length, tokenizer.model_max_length)))
        self._probe = self.encoder.pad(self.encoder.encode(PROBE), device)
        self.takes_shortcut = fast_forward.applies(self.model, self._probe)

    def check_gradients(self) -> None:
        """Before training. The library's forward pass takes over if ours would learn otherwise."""
        if self.takes_shortcut:
            self.takes_shortcut = fast_forward.gradients_agree(self.model.eval(), self._probe)

    def logits(self, rows: Sequence[Tokens]) -> torch.Tensor:
        """For a row with several windows, each output is judged by the windows that speak most for it."""
        windows = [window for row in rows for window in (row, *row.later)]
        if len(windows) == len(rows):
            return self._forward(self.encoder.pad(rows, self.device))
        # No more windows at once than there are rows, and no activations kept, so it takes no more memory.
        starts = range(0, len(windows), len(rows))
        groups = (self.encoder.pad(windows[start : start + len(rows)], self.device) for start in starts)
        logits = torch.cat([self._forgetting(inputs) for inputs in groups])
        if not self.multi_label:
            logits = logits - logits.mean(dim=1, keepdim=True)
        parts = (SHARPNESS * logits).split([1 + len(row.later) for row in rows])
        return torch.stack([part.logsumexp(dim=0) - math.log(len(part)) for part in parts]) / SHARPNESS

    def _forgetting(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        def forward(*tensors: torch.Tensor) -> torch.Tensor:
            return self._forward(dict(zip(inputs, tensors, strict=True)))

        if not torch.is_grad_enabled():
            return self._forward(inputs)
        logits: torch.Tensor = recomputed(forward, *inputs.values(), use_reentrant=False)
        return logits

    def _forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        with sdpa_kernel(ATTENTION_KERNELS):
            if self.takes_shortcut:
                return fast_forward.logits(self.model, inputs, recomputes=self._recomputes).float()
            logits: torch.Tensor = self.model(**inputs).logits
        return logits.float()

    def recompute_activations(self) -> None:
        """In the backward pass, to save memory."""
        self._recomputes = True
        # The method has a new name, but not in the transformers that Airflow's constraints allow.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def halved(self) -> "Classifier":
        """A copy with its weights in fp16, which spares a GPU every cast."""
        twin = copy(self)
        twin.model = deepcopy(self.model).half()
        return twin

    @property
    def takes_int8(self) -> bool:
        return self.device.type == "cpu" and self.takes_shortcut and int8.is_available()

    def quantised(self, rows: Sequence[Tokens]) -> "Classifier":
        """A copy in int8, fitted to these rows. The last layer does little work, and stays in fp32.

        The fit takes seconds, and is kept while the rows are the same. So the weights must not change.
        """
        inputs = self.encoder.pad(rows, self.device)
        if (key := inputs["input_ids"].numpy().tobytes()) not in self._quantised:
            layers = self.model.eval().base_model.encoder.layer[:-1]
            self._quantised = {key: int8.quantised(self.model, layers, lambda: self._forward(inputs))}
        twin = copy(self)
        twin.model = self._quantised[key]
        return twin

    def select_outputs(self, outputs: Sequence[int], names: Sequence[str]) -> None:
        """Keep these outputs, in this order and under these names."""
        layer = self._output_layer()
        for name, parameter in list(layer.named_parameters()):
            setattr(layer, name, nn.Parameter(parameter.detach()[list(outputs)]))
        layer.out_features = self.model.num_labels = len(names)
        self.model.config.id2label = dict(enumerate(names))
        self.model.config.label2id = {name: position for position, name in enumerate(names)}
        self.model.config.problem_type = f"{'multi' if self.multi_label else 'single'}_label_classification"

    def start_from(self, chances: np.ndarray) -> None:
        """Set the biases of a new multi-label head, so that it spends no steps on learning the rates."""
        if (bias := self._output_layer().bias) is not None:
            bias.data.copy_(torch.tensor(chances).logit())

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        _load_tokenizer(self.checkpoint).save_pretrained(folder)

    def _output_layer(self) -> nn.Linear:
        body = set(self.model.base_model.modules())
        return [part for part in self.model.modules() if isinstance(part, nn.Linear) and part not in body][-1]

    def _randomise_outputs(self) -> None:
        layer = self._output_layer()
        nn.init.normal_(layer.weight, std=NEW_HEAD_STD)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


@contextmanager
def loaded(
    checkpoint: Checkpoint,
    max_length: int,
    device: Device,
    new_outputs: int | None = None,
    *,
    multi_label: bool = False,
) -> Iterator[Classifier]:
    """A lack of GPU memory, in loading or in use, ends in advice."""
    with memory_advice(checkpoint):
        yield Classifier(checkpoint, max_length, pick_device(device), new_outputs, multi_label=multi_label)


def _load_tokenizer(checkpoint: Checkpoint) -> Any:
    tokenizer = _load(AutoTokenizer, checkpoint)
    # Given no tokenizer files, transformers makes up one that knows only the special tokens.
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_tokens) + 2:
        raise InputError(
            f"{checkpoint.source} has no fast tokenizer. A teacher needs one beside its weights."
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def _load_model(checkpoint: Checkpoint, new_outputs: int | None) -> Any:
    options: dict[str, Any] = {"dtype": torch.float32, "output_loading_info": True}
    if new_outputs is not None:
        names = {position: str(position) for position in range(new_outputs)}
        options |= {"id2label": names, "problem_type": None, "ignore_mismatched_sizes": True}
    model, report = _load(AutoModelForSequenceClassification, checkpoint, **options)
    missing = sorted(report["missing_keys"])
    if new_outputs is not None:
        missing = [key for key in missing if key.startswith(model.base_model_prefix) and "pooler" not in key]
    if missing:
        raise InputError(f"{checkpoint.source} lacks weights that it needs: {some(missing, len(missing))}.")
    return model


def _load(kind: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    try:
        return kind.from_pretrained(checkpoint.source, revision=checkpoint.revision, **options)
    except (OSError, ValueError) as error:
        # A download may succeed next time; a folder or an architecture will not change.
        failure = Urc2Error if checkpoint.revision and isinstance(error, OSError) else InputError
        cause = str(error).strip().partition("\n")[0]
        raise failure(f"{checkpoint.source} could not be loaded as a teacher: {cause}") from error
