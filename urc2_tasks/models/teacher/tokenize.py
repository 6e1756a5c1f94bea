"""Texts to token ids in windows that fit a model, and token ids to batches with little padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from tokenizers import models, normalizers

from urc2_tasks.models.teacher.data import Texts
from urc2_tasks.models.teacher.windows import shared_windows

TOKENISED_AT_ONCE = 512


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: np.ndarray
    type_ids: np.ndarray
    truncated: bool = False
    """Whether a part of the texts is in no window."""
    later: tuple["Tokens", ...] = ()
    """The windows after this first one, which are as long."""

    def __len__(self) -> int:
        return len(self.ids)


class TextEncoder:
    """Takes over a fast tokenizer, and changes it: save another copy, not this one."""

    def __init__(self, tokenizer: Any, limit: int) -> None:
        self.limit = limit
        self._tokenizer = tokenizer
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._keep_special_strings_as_text()

    def encode(self, texts: Texts) -> list[Tokens]:
        rows, fields = list(zip(*texts, strict=True)), len(texts)
        found: list[Tokens] = []
        for start in range(0, len(rows), TOKENISED_AT_ONCE):
            block = rows[start : start + TOKENISED_AT_ONCE]
            if fields > 2:
                found += map(self._in_windows, block)
                continue
            encodings = self._backend.encode_batch([row if fields == 2 else row[0] for row in block])
            for row, one in zip(block, encodings, strict=True):
                whole = Tokens(np.array(one.ids, np.int32), np.array(one.type_ids, np.int8))
                found.append(whole if len(whole) <= self.limit else self._in_windows(row))
        return found

    def pad(self, rows: Sequence[Tokens], device: torch.device) -> dict[str, torch.Tensor]:
        lengths = np.array([len(row.ids) for row in rows])
        real = np.arange(lengths.max()) < lengths[:, None]
        if self._tokenizer.padding_side == "left":
            real = real[:, ::-1]

        def padded(arrays: list[np.ndarray], value: int) -> torch.Tensor:
            grid = np.full(real.shape, value, np.int64)
            grid[real] = np.concatenate(arrays)
            return torch.from_numpy(grid).to(device, non_blocking=True)

        inputs = {
            "input_ids": padded([row.ids for row in rows], self._tokenizer.pad_token_id),
            "attention_mask": padded([np.ones(lengths.sum(), np.int8)], 0),
        }
        if "token_type_ids" in self._tokenizer.model_input_names:
            inputs["token_type_ids"] = padded(
                [row.type_ids for row in rows], self._tokenizer.pad_token_type_id
            )
        return inputs

    def _keep_special_strings_as_text(self) -> None:
        self._backend.encode_special_tokens = True
        if isinstance(self._backend.model, models.Unigram):
            # SentencePiece vocabularies also hold "</s>" and the like as pieces, which the flag misses.
            steps = [self._backend.normalizer] if self._backend.normalizer else []
            for token in self._tokenizer.all_special_tokens:
                steps.append(normalizers.Replace(token, f"{token[0]} {token[1:]}"))
            self._backend.normalizer = normalizers.Sequence(steps)

    def _in_windows(self, row: Sequence[str]) -> Tokens:
        encodings = self._backend.encode_batch(list(row), add_special_tokens=False)
        fields = [np.array(one.ids, np.int32) for one in encodings]
        ids, type_ids, slots = self._template(len(fields))
        starts, shares = shared_windows([*map(len, fields)], self.limit - len(ids) + len(slots))
        repeats = np.ones(len(ids), int)
        repeats[slots] = shares
        is_text, windows = np.repeat(np.isin(np.arange(len(ids)), slots), repeats), []
        for places in starts:
            window = np.repeat(ids, repeats)
            parts = zip(fields, places, shares, strict=True)
            window[is_text] = np.concatenate([field[start : start + share] for field, start, share in parts])
            windows.append(Tokens(window[: self.limit], np.repeat(type_ids, repeats)[: self.limit]))
        has_gaps = any(len(windows) * share < len(field) for field, share in zip(fields, shares, strict=True))
        return replace(windows[0], truncated=has_gaps or len(is_text) > self.limit, later=tuple(windows[1:]))

    def _template(self, fields: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """The ids and type ids of a row with one token for each field, and the places of those.

        Fields after the second are more of it, each behind the separator that the model has between a pair.
        """
        probe = self._backend.encode(*["a"] * min(fields, 2))
        owners = probe.sequence_ids
        tokens = [
            (None if owner is not None else probe.ids[place], probe.type_ids[place])
            for place, owner in enumerate(owners)
            if owner is None or owners.index(owner) == place
        ]
        if fields > 2:
            first, second = (place for place, (token, _) in enumerate(tokens) if token is None)
            between = [token for token, _ in tokens[first + 1 : second]] or [self._separator]
            more = [(token, tokens[second][1]) for token in (*between, None)]
            tokens[second + 1 : second + 1] = more * (fields - 2)
            if second == first + 1:
                tokens.insert(second, (self._separator, tokens[first][1]))
        slots = [place for place, (token, _) in enumerate(tokens) if token is None]
        ids, type_ids = zip(*((token or 0, kind) for token, kind in tokens), strict=True)
        return np.array(ids, np.int32), np.array(type_ids, np.int8), slots

    @property
    def _separator(self) -> int:
        named = (self._tokenizer.sep_token_id, self._tokenizer.eos_token_id, self._tokenizer.pad_token_id)
        return int(next(token for token in named if token is not None))


def batches_within(rows: Sequence[Tokens], token_budget: int, *, pads: bool = True) -> Iterator[np.ndarray]:
    """Row numbers, longest first so that a lack of memory shows at once. The budget includes padding."""
    order = np.argsort([-len(row) for row in rows], kind="stable")
    start = 0
    while start < len(order):
        size = max(1, token_budget // max(1, len(rows[order[start]])))
        if not pads:
            size = sum(len(rows[row]) == len(rows[order[start]]) for row in order[start : start + size])
        yield order[start : start + size]
        start += size
