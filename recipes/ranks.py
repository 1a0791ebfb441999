"""The processes of a run, one a device, deciding and ending together."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from lightning.fabric import Fabric

from litkiln.errors import UserError

T = TypeVar("T")


def on_first_device(fabric: Fabric, decide: Callable[[], T]) -> T:
    """Let one process decide for all. If it refuses, it alone says why, and the others leave with it."""
    try:
        outcome = (decide(),) if fabric.is_global_zero else None
    except (UserError, OSError):
        fabric.broadcast(None)
        raise
    if (outcome := fabric.broadcast(outcome)) is None:
        raise leave_quietly()
    return outcome[0]


def leave_quietly() -> SystemExit:
    """The first device gives the reason and the exit code. A failure here would get it killed before it could."""
    return SystemExit(0)


@contextmanager
def ending_together(fabric: Fabric) -> Iterator[None]:
    """If the first process fails alone, those that it started would hold their GPUs until NCCL gives up on it."""
    try:
        yield
    except Exception:
        for process in getattr(fabric.strategy.launcher, "procs", []):
            atexit.register(process.kill)
        raise


def on_any_device(fabric: Fabric, *flags: int) -> list[int]:
    """Each flag's largest value among the devices."""
    if fabric.world_size == 1:
        return list(flags)
    return fabric.strategy.all_reduce(torch.tensor(flags, device=fabric.device).int(), reduce_op="max").tolist()
