"""Orders that are computed, not stored, so that any step's data can be found without reading the steps before it."""

import hashlib
from collections.abc import Sequence
from fractions import Fraction

import numpy as np


def shuffled(positions: np.ndarray, size: int, key: str) -> np.ndarray:
    """The items at `positions` of an endless shuffle of `range(size)`: each pass holds every item once."""
    passes, places = np.divmod(positions, size)
    items = np.empty_like(places)
    for number in np.unique(passes):
        items[passes == number] = _permute(places[passes == number], size, f"{key}/{number}")
    return items


def _permute(places: np.ndarray, size: int, key: str) -> np.ndarray:
    """A Feistel network permutes a power of four; applied again to whatever lands outside, it permutes `size`."""
    half = max(4, ((size - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    round_keys = np.frombuffer(hashlib.sha512(key.encode()).digest(), dtype="<u8")[:6]

    def network(values: np.ndarray) -> np.ndarray:
        left, right = values >> half, values & mask
        for round_key in round_keys:
            mixed = (right + round_key) * 0x9E3779B97F4A7C15
            mixed = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93
            left, right = right, left ^ (mixed >> (64 - half))
        return (left << half) | right

    if size <= 256:  # far below the smallest network, where most values would land outside again and again
        return np.argsort(network(np.arange(size, dtype=np.uint64)))[places]
    items = network(places.astype(np.uint64))
    while (outside := items >= size).any():
        items[outside] = network(items[outside])
    return items.astype(np.int64)


def apportion(total: int, shares: Sequence[float]) -> list[int]:
    """Split `total` by `shares` so that no part shrinks as the total grows, and none strays from its share."""
    parts, exact = [], [Fraction(share) for share in shares]
    for index, share in enumerate(exact):
        parts.append(int(total * share / sum(exact[index:]) + Fraction(1, 2)))
        total -= parts[-1]
    return parts
