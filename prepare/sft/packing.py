"""Whole examples packed into blocks of one length, with their loss mask and boundaries.

A stored value is a token id with two flags above it, so that a block is one array and the three can never fall out
of step. Padding is an example of its own, with no targets.
"""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

DTYPE = np.int32
TARGET = 1 << 30  # the loss counts this token
FIRST = 1 << 29  # an example starts here


def unpack(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stored values as (tokens, is_target, is_first), each of the blocks' shape."""
    return blocks & (FIRST - 1), (blocks & TARGET) != 0, (blocks & FIRST) != 0


def plan_blocks(lengths: np.ndarray, block_size: int) -> Iterator[list[int]]:
    """Group examples, given by their lengths, into blocks. Yields each block's example numbers.

    A block takes the longest example left, then again and again the longest that still fits.
    """
    order = np.argsort(lengths, kind="stable")
    sizes, firsts, counts = (a.tolist() for a in np.unique(lengths[order], return_index=True, return_counts=True))
    while sizes:
        block, room = [], block_size
        while (fits := bisect_right(sizes, room) - 1) >= 0:
            counts[fits] -= 1
            block.append(int(order[firsts[fits] + counts[fits]]))
            room -= sizes[fits]
            if not counts[fits]:
                del sizes[fits], firsts[fits], counts[fits]
        if not block:
            raise ValueError(f"An example of {sizes[0]} tokens does not fit a block of {block_size}.")
        yield block


def fill_block(examples: list[np.ndarray], block_size: int, pad_id: int) -> np.ndarray:
    block = np.full(block_size, pad_id, DTYPE)
    starts = np.cumsum([0, *map(len, examples)])
    block[: starts[-1]] = np.concatenate(examples)
    block[starts[starts < block_size]] |= FIRST
    return block
