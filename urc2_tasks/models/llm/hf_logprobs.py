"""Class probabilities from a local model's next-token distribution, reading each prompt once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch.nn.attention import sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

from urc2_tasks.errors import InputError
from urc2_tasks.models import int8
from urc2_tasks.models.device import ATTENTION_KERNELS, BatchSizeLimit
from urc2_tasks.models.llm import t5_forward
from urc2_tasks.models.llm.hf_generate import BATCH_TOKENS, NOT_FINITE, LocalLlm
from urc2_tasks.models.llm.hf_loading import CACHE

Tokens = tuple[int, ...]
FULL_ATTENTION = {"gpt2", "llama", "mistral", "qwen2", "qwen3"}
STARTS_KEPT = 4
ENCODER_TOKENS = 512
"""In one pass on a CPU. T5 joins its position bias to a padded batch's mask in every layer, which is slow."""


@dataclass(frozen=True)
class Reading:
    shares: dict[str, float]
    coverage: float
    """The probability, at the first fork, of going on to any reply."""


class TokenTrie:
    def __init__(self, spellings: Mapping[Tokens, str]) -> None:
        """The reply that each sequence of tokens stands for. No sequence is the start of another."""
        self._below: dict[Tokens, set[str]] = defaultdict(set)
        following: dict[Tokens, set[int]] = defaultdict(set)
        for tokens, reply in spellings.items():
            self._below[tokens].add(reply)
            for end, token in enumerate(tokens):
                self._below[tokens[:end]].add(reply)
                following[tokens[:end]].add(token)
        self._undecided = {
            start: sorted(following[start]) for start in sorted(following) if len(self._below[start]) > 1
        }
        self.choices = {start: tokens for start, tokens in self._undecided.items() if len(tokens) > 1}
        """For the tokens that lead to each fork, those that can come next."""
        passed = {start[:end] for start in self.choices for end in range(len(start))}
        self.paths = [start for start in self.choices if start and start not in passed]
        """Reading these after the prompt passes every fork."""

    def reading(self, logprobs: Mapping[Tokens, np.ndarray]) -> Reading:
        """`logprobs` has, for each fork, the log-probabilities of its choices."""
        reach: dict[Tokens, float] = {(): 1.0}
        for start, tokens in self._undecided.items():
            here = reach.pop(start)
            chances = softmax(logprobs[start].astype(float)) if start in self.choices else [1.0]
            reach |= {(*start, token): here * float(p) for token, p in zip(tokens, chances, strict=True)}
        shares = dict.fromkeys(sorted(self._below[()]), 0.0)
        for tokens_so_far, chance in reach.items():
            (reply,) = self._below[tokens_so_far]
            shares[reply] += chance
        return Reading(shares, float(np.exp(logprobs[min(self.choices)]).sum()))


@dataclass(frozen=True)
class _State:
    """What the model has made of a batch of prompts."""

    cache: Any
    mask: torch.Tensor
    encoded: torch.Tensor | None


class LabelScorer:
    def __init__(self, llm: LocalLlm, spellings: Mapping[str, str]) -> None:
        """`spellings` gives the reply that each text stands for. Of two with equal tokens, the first wins."""
        self._llm, self._model, self._device = llm, llm.model, llm.model.device
        sequences: dict[Tokens, str] = {}
        for text, reply in spellings.items():
            tokens = llm.encode_reply(text)
            for end in self._model.generation_config.eos_token_id:
                sequences.setdefault((*tokens, end), reply)
        self._stem = [] if self._model.config.is_encoder_decoder else _shared_start(list(sequences))
        """How every reply begins. A causal model reads it with the prompt, and needs no second pass."""
        self._forks = TokenTrie({tokens[len(self._stem) :]: reply for tokens, reply in sequences.items()})
        self._memory = BatchSizeLimit(BATCH_TOKENS[self._device.type])
        paths = self._forks.paths or [()]
        queries = len(paths) * (1 + max(map(len, paths)))
        self._takes_shortcut = queries <= t5_forward.MOST_QUERIES and t5_forward.applies(self._model)
        is_t5_on_cpu = self._model.config.is_encoder_decoder and self._device.type == "cpu"
        is_padded = is_t5_on_cpu and not self._takes_shortcut
        self._pass_tokens = ENCODER_TOKENS if is_padded else self._memory.limit
        self._starts: dict[Tokens, Any] = {}

    @property
    def takes_int8(self) -> bool:
        return self._takes_shortcut and int8.is_available()

    def quantised(self, prompts: Sequence[list[int]]) -> "LabelScorer":
        """A copy whose encoder is in int8, fitted to the ends of these prompts. The decoder does little."""
        length, encoder = min(ENCODER_TOKENS, *map(len, prompts)), self._model.encoder
        ids = torch.tensor([prompt[-length:] for prompt in prompts])
        twin = copy(self)
        twin._model = int8.quantised(self._model, encoder.block, lambda: encoder(input_ids=ids))
        return twin

    def read(self, prompts: Sequence[list[int]]) -> list[Reading]:
        waiting = sorted(range(len(prompts)), key=lambda n: -len(prompts[n]))
        read: dict[int, Reading] = {}

        def work(batch: Sequence[int]) -> None:
            read.update(zip(batch, self._read_batch([prompts[n] + self._stem for n in batch]), strict=True))

        while waiting:
            cost = len(prompts[waiting[0]])
            size = max(1, min(self._memory.limit, self._pass_tokens) // cost)
            self._memory.in_pieces(waiting[:size], work, cost=cost)
            waiting = waiting[size:]
        return [read[n] for n in range(len(prompts))]

    @torch.inference_mode()
    @sdpa_kernel(ATTENTION_KERNELS)
    def _read_batch(self, prompts: list[list[int]]) -> list[Reading]:
        found = self._in_one_pass(prompts) if self._takes_shortcut else self._with_cache(prompts)
        return [
            self._forks.reading({fork: rows[n] for fork, rows in found.items()}) for n in range(len(prompts))
        ]

    def _in_one_pass(self, prompts: list[list[int]]) -> dict[Tokens, np.ndarray]:
        """For each fork, each prompt's log-probabilities of its choices."""
        paths, first = self._forks.paths or [()], self._model.generation_config.decoder_start_token_id
        replies = pad_sequence([torch.tensor([first, *path]) for path in paths], True)
        logits = t5_forward.logits(self._model, prompts, replies)
        places = {path[:end]: (n, end) for n, path in enumerate(paths) for end in range(len(path) + 1)}
        return {fork: self._choices(logits[:, *places[fork]], fork) for fork in self._forks.choices}

    def _with_cache(self, prompts: list[list[int]]) -> dict[Tokens, np.ndarray]:
        """The same for any model, by the library's own passes."""
        logits, state = self._start(prompts)
        found: dict[Tokens, np.ndarray] = {}
        if () in self._forks.choices:
            found[()] = self._choices(logits, ())
        # Each path needs a copy of the attention cache, so only as many go at once as the batch has room for.
        paths, size = self._forks.paths, max(1, self._memory.limit // state.mask.numel())
        for start in range(0, len(paths), size):
            group = paths[start : start + size]
            logits = self._follow(state, group)
            for n, path in enumerate(group):
                for end in range(1, len(path) + 1):
                    if path[:end] in self._forks.choices and path[:end] not in found:
                        found[path[:end]] = self._choices(logits[:, n, end - 1], path[:end])
        return found

    def _choices(self, logits: torch.Tensor, fork: Tokens) -> np.ndarray:
        logprobs = logits.float().log_softmax(dim=-1)[:, self._forks.choices[fork]]
        if not logprobs.logsumexp(dim=-1).isfinite().all():
            raise InputError(NOT_FINITE)
        return logprobs.cpu().numpy()

    def _start(self, prompts: list[list[int]]) -> tuple[torch.Tensor, _State]:
        """The logits of the reply's first token, and the state from which to go on."""
        shared = _shared_start(prompts) if len(prompts) > 1 and _sees_only_positions(self._model) else []
        ids, mask = self._llm.pad([prompt[len(shared) :] for prompt in prompts])
        if self._model.config.is_encoder_decoder:
            first = torch.full_like(ids[:, :1], self._model.generation_config.decoder_start_token_id)
            output = self._model(input_ids=ids, attention_mask=mask, decoder_input_ids=first, use_cache=True)
            return output.logits[:, -1], _State(output[CACHE], mask, output.encoder_last_hidden_state)
        mask = torch.cat([mask.new_ones(len(prompts), len(shared)), mask], dim=1)
        output = self._model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, len(shared) :],
            **{CACHE: self._after(shared, len(prompts)) if shared else None},
            use_cache=True,
            logits_to_keep=1,
        )
        return output.logits[:, -1], _State(output[CACHE], mask, None)

    def _after(self, shared: list[int], copies: int) -> Any:
        """The attention cache of the instruction and anchors, which are read once for all batches."""
        ids = torch.tensor([shared], device=self._device)
        if tuple(shared) not in self._starts:
            if len(self._starts) == STARTS_KEPT:
                del self._starts[next(iter(self._starts))]
            self._starts[tuple(shared)] = self._model.base_model(input_ids=ids, use_cache=True)[CACHE]
        cache = deepcopy(self._starts[tuple(shared)])
        cache.reorder_cache(ids.new_zeros(copies))
        return cache

    def _follow(self, state: _State, paths: Sequence[Tokens]) -> torch.Tensor:
        """The logits after each token of each path, as (prompts, paths, tokens, vocabulary)."""
        prompts = len(state.mask)
        copies = torch.arange(prompts, device=self._device).repeat_interleave(len(paths))
        # Padding comes after a path's tokens, where none of them can see it.
        ids = pad_sequence([torch.tensor(path, device=self._device) for path in paths], True).repeat(
            prompts, 1
        )
        cache, mask = deepcopy(state.cache), state.mask[copies]
        cache.reorder_cache(copies)
        if state.encoded is None:
            positions = mask.sum(dim=1, keepdim=True) + torch.arange(ids.shape[1], device=self._device)
            mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
            inputs: dict[str, Any] = {"input_ids": ids, "position_ids": positions}
        else:
            encoded: Any = state.encoded[copies]
            inputs = {"decoder_input_ids": ids, "encoder_outputs": BaseModelOutput(encoded)}
        logits: torch.Tensor = self._model(
            **inputs, attention_mask=mask, use_cache=True, **{CACHE: cache}
        ).logits
        return logits.reshape(prompts, len(paths), *logits.shape[1:])


def _shared_start(sequences: Sequence[Sequence[int]]) -> list[int]:
    """It leaves each sequence one token at least."""
    return list(commonprefix([list(tokens[:-1]) for tokens in sequences]))  # noqa: RUF071


def _sees_only_positions(model: Any) -> bool:
    """Whether padding may stand in mid-prompt. A sliding window or a recurrent layer would count it."""
    return model.config.model_type in FULL_ATTENTION and not getattr(model.config, "sliding_window", None)
