"""Shards in, checkpoints out. A recipe names one of the stages below as its `data.class_path`."""

from importlib import import_module
from typing import Any

__all__ = ["SFT", "Cooldown", "Pretrain"]


def __getattr__(name: str) -> Any:
    # On demand, because the stages import torch, and `litkiln plan --help` should not wait for that.
    if name in __all__:
        return getattr(import_module("recipes.stages"), name)
    raise AttributeError(f"there is no stage recipes.{name}: the stages are {', '.join(__all__)}")
