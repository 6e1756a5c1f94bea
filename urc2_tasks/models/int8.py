"""Linear layers in 8-bit integers, which AVX2 multiplies twice as fast as fp32.

Inputs are centred, evened out by channel as in SmoothQuant, and rotated as in QuaRot. Each token then has its
own range. As in GPTQ, each weight's rounding is made up for by the weights that are still to be rounded.
"""

import weakref
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cache
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

CLOSE_CALL = 0.1
"""Where int8 puts the best two logits nearer than this, the row is scored again in fp32."""
MOST_CLOSE_CALLS = 0.2
"""As a share of the rows. With more, int8 saves too little."""
LARGEST = 127
"""For a weight, and for the sum of two neighbours: AVX2 adds their products in 16 bits, and would clip."""
HEADROOM = 2
"""Steps left free above the largest weight, so that it too can make up for others."""
DAMPING = 0.2
"""Added to the inputs' covariance, as a share of the mean variance, since the sample is small."""
LEAST_SPREAD = 0.3
"""As a share of the median channel's. A channel that is quiet in the sample may not be so in other texts."""
MIXED = 32
"""So many channels are rotated together, which spreads a large value over them."""
ROTATION = torch.tensor(hadamard(MIXED), dtype=torch.float32) / MIXED**0.5
BLOCK = 64
TINY = 1e-12


@cache
def is_available() -> bool:
    """Whether oneDNN has quick kernels here, and they get the largest sums right."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return False
    weights = torch.tensor([[64, 63], [-127, 0], [127, -127]]).repeat(8, 32)
    levels = torch.full((16, 64), 255)
    try:
        found = _Product(weights, torch.ones(len(weights)))(levels.to(torch.uint8))
    except (AttributeError, RuntimeError):  # torch does not promise to keep these operators.
        return False
    return torch.equal(found, (levels @ weights.T).float())


def quantised(model: nn.Module, parts: Iterable[nn.Module], run: Callable[[], object]) -> Any:
    """A copy for inference, with the linear layers of these parts in int8. It shares the other weights.

    `run` takes the model over one batch, and each layer is fitted to the first inputs that it gets.
    """
    copies: dict[int, Any] = {id(weights): weights for weights in model.parameters()}
    latest: list[_Fit] = []

    def fit(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        if id(layer) in copies or layer.in_features % MIXED:
            return
        # Queries, keys and values have the same inputs, which are then rounded once.
        if not latest or latest[0].inputs is not inputs[0]:
            latest[:] = [_Fit(inputs[0], layer.weight)]
        copies[id(layer)] = Int8Linear(layer, latest[0])

    layers = [one for part in parts for one in part.modules() if isinstance(one, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(fit) for layer in layers]
    try:
        with torch.no_grad():
            run()
    finally:
        for hook in hooks:
            hook.remove()
    return deepcopy(model, copies)


class _Levels:
    """Inputs as levels from 0 to 255, with each token's lowest value and its step between levels."""

    def __init__(self, mean: Tensor, evener: Tensor) -> None:
        self._gain, self._shift = 1 / evener, -mean / evener
        self._latest: tuple[weakref.ref[Tensor], tuple[Tensor, Tensor, Tensor]] | None = None

    def even(self, inputs: Tensor) -> Tensor:
        return _rotated(torch.addcmul(self._shift, inputs.flatten(0, -2), self._gain))

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self._latest is None or self._latest[0]() is not inputs:
            even = self.even(inputs)
            low = even.amin(dim=1, keepdim=True)
            step = (even.amax(dim=1, keepdim=True) - low).clamp_(min=TINY) / 255
            # A cast rounds down, hence the half step. The two casts together are quicker than a single one.
            levels = even.sub_(low - step / 2).mul_(1 / step).to(torch.int16).to(torch.uint8)
            self._latest = weakref.ref(inputs), (levels, low, step)
        return self._latest[1]


class _Fit:
    """What a sample of a layer's inputs tells about how to round them, and its weights."""

    def __init__(self, inputs: Tensor, weights: Tensor) -> None:
        self.inputs, tokens = inputs, inputs.flatten(0, -2)
        self.mean = tokens.mean(dim=0)
        spread = (tokens - self.mean).square_().mean(dim=0).sqrt()
        self.evener = (_floored(spread) / _floored(weights.norm(dim=0))).sqrt()
        self.levels = _Levels(self.mean, self.evener)
        even = self.levels.even(tokens)
        covariance = even.T @ even
        covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + TINY)
        factor = torch.linalg.cholesky_ex(covariance).L  # Broken weights are for the caller to report.
        self.carried = (factor / factor.diagonal()).T.contiguous()
        """How much of each later channel's error a channel can make up for."""


class Int8Linear(nn.Module):
    """A token's output does not depend on the tokens beside it."""

    def __init__(self, linear: nn.Linear, fit: _Fit) -> None:
        super().__init__()
        weights = _rotated(linear.weight * fit.evener)
        pairs = weights[:, ::2] + weights[:, 1::2]
        largest = torch.maximum(weights.abs().amax(dim=1), pairs.abs().amax(dim=1))
        steps = largest.clamp(min=TINY) / (LARGEST - HEADROOM)
        rounded = _rounded(weights / steps[:, None], fit.carried)
        self._levels, self._product = fit.levels, _Product(rounded, steps)
        self._sums = rounded.sum(dim=1) * steps
        self._bias = linear.weight @ fit.mean + (0 if linear.bias is None else linear.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        levels, low, step = self._levels(inputs)
        outputs = self._product(levels)
        torch.addcmul(self._bias, outputs, step, out=outputs).addcmul_(low, self._sums)
        return outputs.view(*inputs.shape[:-1], -1)


class _Product:
    """Levels from 0 to 255 times whole weights, with each output multiplied by its step."""

    def __init__(self, weights: Tensor, steps: Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(weights.to(torch.int8).contiguous(), None)
        self._steps, self._zeros = steps, torch.zeros(len(steps), dtype=torch.int64)

    def __call__(self, levels: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 0),
            *(self._packed, self._steps, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return outputs


def _rotated(rows: Tensor) -> Tensor:
    return torch.mm(rows.reshape(-1, MIXED), ROTATION).view(rows.shape)


def _floored(sizes: Tensor) -> Tensor:
    return sizes.clamp(min=max(TINY, LEAST_SPREAD * float(sizes.median())))


def _rounded(weights: Tensor, carried: Tensor) -> Tensor:
    """Whole numbers that give the sample nearly the same outputs. The last channel is rounded first."""
    exact = weights.T.contiguous()
    rounded, errors = torch.empty_like(exact), torch.empty_like(exact)
    for start in reversed(range(0, len(exact), BLOCK)):
        end = min(start + BLOCK, len(exact))
        wanted = torch.addmm(exact[start:end], carried[start:end, end:], errors[end:])
        for n in reversed(range(start, end)):
            value = torch.addmv(wanted[n - start], errors[n + 1 : end].T, carried[n, n + 1 : end]).round_()
            if n % 2 == 0:
                value.clamp_(-LARGEST - rounded[n + 1], LARGEST - rounded[n + 1])
            rounded[n] = value.clamp_(-LARGEST, LARGEST)
            errors[n] = exact[n] - value
    return rounded.T
