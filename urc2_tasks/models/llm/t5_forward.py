"""T5's logits for the first few tokens of a reply, without the work that cannot change them.

Each prompt is encoded alone, so it needs no padding, and all are decoded together. The decoder makes no keys
or values of the prompt: with few queries, those two matrices can act on the queries instead.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

TOLERANCE = 1e-3
MOST_QUERIES = 32
"""The decoder's tokens for one prompt. With many more, keys and values are the cheaper way."""
PROBE = [[5, 9, 4, 7, 3, 8, 1]], [[0, 6, 4]]


@torch.inference_mode()
def applies(model: Any) -> bool:
    """Whether it is a T5 in fp32 on a CPU, and gives a probe the same logits either way."""
    if model.config.model_type != "t5" or model.device.type != "cpu":
        return False
    if any(weights.dtype != torch.float32 for weights in model.parameters()):
        return False
    prompt, reply = map(torch.tensor, PROBE)
    theirs = model(input_ids=prompt, decoder_input_ids=reply).logits
    return torch.allclose(logits(model, PROBE[0], reply)[0], theirs, rtol=TOLERANCE, atol=TOLERANCE)


def logits(model: Any, prompts: Sequence[list[int]], replies: Tensor) -> Tensor:
    """After each token of each reply, as (prompts, replies, tokens, vocabulary)."""
    decoder, length = model.decoder, replies.shape[1]
    encoded = [_encode(model.encoder, torch.tensor([prompt]))[0] for prompt in prompts]
    states = decoder.embed_tokens(replies.repeat(len(prompts), 1))
    bias = _position_bias(decoder, length) + torch.full((length, length), -torch.inf).triu(1)
    for own, across, feed in (block.layer for block in decoder.block):
        states += _attend(own.SelfAttention, own.layer_norm(states), bias)
        states += _look_up(across.EncDecAttention, across.layer_norm(states), encoded)
        states += _feed(feed.DenseReluDense, feed.layer_norm(states))
    states = decoder.final_layer_norm(states)
    if getattr(model.config, "scale_decoder_outputs", model.config.tie_word_embeddings):
        states *= model.config.d_model**-0.5
    found: Tensor = model.lm_head(states)
    return found.view(len(prompts), *replies.shape, -1)


def _encode(encoder: Any, ids: Tensor) -> Tensor:
    states, bias = encoder.embed_tokens(ids), _position_bias(encoder, ids.shape[1])
    for own, feed in (block.layer for block in encoder.block):
        states += _attend(own.SelfAttention, own.layer_norm(states), bias)
        states += _feed(feed.DenseReluDense, feed.layer_norm(states))
    encoded: Tensor = encoder.final_layer_norm(states)
    return encoded


def _position_bias(stack: Any, length: int) -> Tensor:
    """Contiguous, or the attention kernel copies it in every layer."""
    bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(length, length)
    return bias.contiguous()


def _attend(part: Any, states: Tensor, bias: Tensor) -> Tensor:
    query, key, value = (
        project(states).unflatten(-1, (part.n_heads, -1)).transpose(1, 2)
        for project in (part.q, part.k, part.v)
    )
    mixed = functional.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
    attended: Tensor = part.o(mixed.transpose(1, 2).flatten(2))
    return attended


def _look_up(part: Any, states: Tensor, encoded: Sequence[Tensor]) -> Tensor:
    """The attention of each prompt's replies to that prompt."""
    by_head = (part.n_heads, -1, states.shape[-1])
    queries = part.q(states).view(len(encoded), -1, part.n_heads, part.key_value_proj_dim)
    queries = torch.einsum("pqhd,hdw->pqhw", queries, part.k.weight.view(by_head))
    mixed = torch.stack(
        [(its @ prompt.T).softmax(dim=-1) @ prompt for its, prompt in zip(queries, encoded, strict=True)]
    )
    values = torch.einsum("pqhw,hdw->pqhd", mixed, part.v.weight.view(by_head))
    attended: Tensor = part.o(values.reshape(*states.shape[:2], -1))
    return attended


def _feed(part: Any, states: Tensor) -> Tensor:
    if not hasattr(part, "wi_0"):
        return torch.as_tensor(part(states))
    gate = part.wi_0(states)
    # The library spells this activation out in eight passes.
    is_gelu = type(part.act).__name__ == "NewGELUActivation"
    gate = functional.gelu(gate, approximate="tanh") if is_gelu else part.act(gate)
    fed: Tensor = part.wo(gate.mul_(part.wi_1(states)))
    return fed
