"""Where the windows of a long text lie. It loads no torch."""

import math
from collections.abc import Sequence

import numpy as np

from urc2_tasks.methods.arrays import Ints

OVERLAP = 16
"""Tokens of a window that the next one repeats, so that a short sentence is whole in one of them."""
MOST_FOR_CLASSIFIERS, MOST_FOR_ENCODERS = 16, 64
"""Windows of one text. Those of a text that needs more are spread over it, with gaps."""
PASSAGE = 64
"""Tokens in an encoder's window on a long text, while that covers it. In more, one sentence is lost."""


def windows_needed(length: int, size: int) -> int:
    return 1 + math.ceil(max(0, length - size) / (size - min(OVERLAP, size // 4)))


def window_starts(length: int, size: int, count: int) -> Ints:
    """Evenly spaced, from the text's start to its end."""
    return np.linspace(0, max(0, length - size), count).round().astype(np.int64)


def passages(length: int, room: int) -> tuple[Ints, int]:
    """For an encoder with room for so many tokens: where each window starts, and their size.

    An encoder heeds the start of its input most. So the last window is short, and starts near the end.
    """
    size = min(room, max(PASSAGE, math.ceil(length / (MOST_FOR_ENCODERS - 1)) + OVERLAP))
    count = min(windows_needed(length, size), MOST_FOR_ENCODERS - 1)
    return np.append(window_starts(length, size, count), max(0, length - min(OVERLAP, size // 4 + 1))), size


def shared_windows(lengths: Sequence[int], room: int) -> tuple[Ints, list[int]]:
    """For fields that a classifier reads together: where each starts (windows, fields), and its share.

    A short field is whole in every window. The others share the rest equally, and move on side by side.
    """
    shares = [0] * len(lengths)
    for done, field in enumerate(sorted(range(len(lengths)), key=lambda field: lengths[field])):
        shares[field] = min(lengths[field], max(1, (room - sum(shares)) // (len(lengths) - done)))
    fields = list(zip(lengths, shares, strict=True))
    count = min(max(windows_needed(length, max(1, share)) for length, share in fields), MOST_FOR_CLASSIFIERS)
    return np.column_stack([window_starts(length, share, count) for length, share in fields]), shares


def whole_text(windows: np.ndarray) -> np.ndarray:
    """One vector for a text: that of its only window, or else their mean at unit length."""
    if len(windows) == 1:
        return np.asarray(windows[0])
    mean = windows.mean(axis=0)
    return np.asarray(mean / max(float(np.linalg.norm(mean)), 1e-12))
