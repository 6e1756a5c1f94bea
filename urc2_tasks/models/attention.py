"""Self-attention of the BERT and DeBERTa-v2 families, for every token or for each row's first alone."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class Layout:
    """Takes a batch between (rows, length, width) and (tokens, width), in which linear layers see it."""

    def __init__(self, mask: Tensor) -> None:
        self.rows, self.length = mask.shape
        # On a GPU, finding and moving the real tokens costs more than the little padding of sorted rows.
        self._real = mask.flatten().nonzero()[:, 0] if mask.is_cpu and not mask.all() else None
        self.blocked = torch.where(mask.bool(), 0.0, -torch.inf)[:, None, None, :]

    def pack(self, padded: Tensor) -> Tensor:
        tokens = padded.reshape(self.rows * self.length, -1)
        return tokens if self._real is None else tokens.index_select(0, self._real)

    def spread(self, tokens: Tensor) -> Tensor:
        if self._real is not None:
            tokens = tokens.new_zeros(self.rows * self.length, tokens.shape[1]).index_copy_(
                0, self._real, tokens
            )
        return tokens.view(self.rows, self.length, -1)


class Absolute:
    """Attention of a model whose positions are in its embeddings."""

    def __init__(self, encoder: Any, embedded: Tensor, layout: Layout) -> None:
        self._layout = layout

    def of_all(self, part: Any, tokens: Tensor) -> Tensor:
        layout = self._layout
        query, key, value = (
            _heads(part, layout.spread(project(tokens))) for project in (part.query, part.key, part.value)
        )
        return layout.pack(_attend(part, query, key, value, layout.blocked, query.shape[-1] ** -0.5))

    def of_first(self, part: Any, padded: Tensor) -> Tensor:
        """With one query a head, the key and value matrices can act on it and not on every token."""
        query = _heads(part, part.query(padded[:, :1]))[:, :, 0]
        by_head = (*query.shape[1:], -1)
        # The keys' bias moves all of a head's scores alike. The sum keeps it in the gradient, at zero.
        shift = (query * part.key.bias.view(by_head[:2])).sum(-1, keepdim=True)
        scores = torch.einsum("bhd,hdw->bhw", query, part.key.weight.view(by_head)) @ padded.mT + shift
        scores = scores * query.shape[-1] ** -0.5 + self._layout.blocked[:, 0].to(scores.dtype)
        weights = part.dropout(scores.softmax(-1))
        mixed = torch.einsum("bhw,hdw->bhd", weights @ padded, part.value.weight.view(by_head))
        bias: Tensor = weights.sum(-1, keepdim=True) * part.value.bias.view(by_head[:2])
        return (mixed + bias).flatten(1)


class Disentangled:
    """DeBERTa's attention (He et al. 2021), over only the distances that the batch has."""

    def __init__(self, encoder: Any, embedded: Tensor, layout: Layout) -> None:
        self._layout = layout
        table, buckets = encoder.get_rel_embedding(), encoder.get_rel_pos(embedded)[0]
        ascending = torch.cat([buckets[0].flip(0), buckets[1:, 0]])
        self._distances = table[(ascending + len(table) // 2).clamp(0, len(table) - 1)]
        """The embedding of each query's position minus its key's, from 1 - length to length - 1."""

    def of_all(self, part: Any, tokens: Tensor) -> Tensor:
        layout = self._layout
        projected = (layout.spread(one(tokens)) for one in (part.query_proj, part.key_proj, part.value_proj))
        return layout.pack(self._attend(part, *projected))

    def of_first(self, part: Any, padded: Tensor) -> Tensor:
        query = part.query_proj(padded[:, :1])
        return self._attend(part, query, part.key_proj(padded), part.value_proj(padded)).flatten(1)

    def _attend(self, part: Any, *projected: Tensor) -> Tensor:
        query, key, value = (_heads(part, one) for one in projected)
        scale, distances = (3 * query.shape[-1]) ** -0.5, part.pos_dropout(self._distances)[None]
        to_keys = _by_offset(query, _heads(part, part.key_proj(distances.flip(1)) * scale)[0])
        to_queries = _by_offset(key, _heads(part, part.query_proj(distances) * scale)[0])
        bias = to_keys + to_queries.mT[:, :, : query.shape[2]] + self._layout.blocked.to(to_keys.dtype)
        return _attend(part, query, key, value, bias, scale)


def _by_offset(vectors: Tensor, table: Tensor) -> Tensor:
    """The product of the vector at i and the table's row for j - i, at (row, head, i, j)."""
    rows, heads, count, width = vectors.shape
    length = (table.shape[1] + 1) // 2
    # One spare column or more, in a number that a GPU multiplies quickly.
    table = functional.pad(table, (0, 0, 0, 8 - table.shape[1] % 8))
    products = vectors.transpose(0, 1).reshape(heads, rows * count, width) @ table.mT
    products = products.view(heads, rows, count, -1).transpose(0, 1)
    if count == 1:
        return products[..., length - 1 : 2 * length - 1]
    # Read with lines one shorter, each line starts one column further back.
    line = table.shape[1] - 1
    lines = products.flatten(2)[..., length - 1 : length - 1 + count * line]
    return lines.view(rows, heads, count, line)[..., :length]


def _heads(part: Any, padded: Tensor) -> Tensor:
    return torch.unflatten(padded, -1, (part.num_attention_heads, -1)).transpose(1, 2)


def _attend(part: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float) -> Tensor:
    """Returns (rows, queries, heads, width)."""
    bias = bias.to(query.dtype)
    if torch.is_grad_enabled():
        # The fused kernels sum their gradients in no fixed order.
        mixed: Tensor = part.dropout(torch.add(bias, query @ key.mT, alpha=scale).softmax(-1)) @ value
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, scale=scale)
    return mixed.transpose(1, 2)
