"""A recipe's `optimizer` with its defaults filled in. Muon's follow the run's size, so that nobody need sweep."""

import inspect
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch

from litkiln.errors import UserError
from litkiln.settings import from_text


@dataclass(frozen=True)
class RunSize:
    """What the defaults depend on."""

    width: int
    steps: int
    tokens_per_step: int
    unit_embeddings: bool = True  # drawn with a deviation of 1
    trained: bool = False  # the weights are a checkpoint's


def muon_defaults(size: RunSize, lr: float | None, horizon: float) -> dict[str, Any]:
    """The rules join what is best on our small cases to the published rates of runs a thousand times their size."""
    long_run = (max(horizon, 3000) / 3000) ** -0.25
    lr = lr or _rounded(0.002 * long_run if size.trained else 0.04 * (max(horizon, 300) / 300) ** -0.25)
    # The rates of the weights that AdamW takes follow Muon's, so `lr` is the one dial.
    dial = lr * (size.tokens_per_step / 2048) ** 0.2
    head_lr = _rounded(0.15 * dial * (128 / size.width) ** 0.5)
    return {
        "lr": lr,
        "horizon": horizon,
        "momentum": 0.95,
        "momentum_warmup": 200,
        "weight_decay": _rounded(0.05 * long_run),
        "even_rows": True,
        # Only embeddings that started at a deviation of 1 can take so high a rate.
        "embedding_lr": _rounded(5 * dial) if size.unit_embeddings else head_lr,
        "head_lr": head_lr,
        "vector_lr": _rounded(0.25 * dial),
        "betas": [0.5, 0.99],
        "eps": 1e-10,
    }


def _rounded(value: float) -> float:
    """To three digits, which also keeps another machine's last bit from looking like a changed recipe."""
    return float(f"{value:.3g}")


def resolve_optimizer(written: dict[str, Any], size: RunSize) -> dict[str, Any]:
    values = {key: from_text(value) for key, value in written.items()}
    name = values.pop("name", "AdamW").removeprefix("torch.optim.")
    for key, value in values.items():
        if key.endswith(("lr", "horizon")) and not (isinstance(value, int | float) and 0 < value < float("inf")):
            raise UserError(f"optimizer.{key} must be a number above 0, not {value!r}.")
    if name == "Muon" and written["name"] == "Muon":
        defaults = muon_defaults(size, values.get("lr"), values.get("horizon", size.steps))
        known = list(defaults)
    else:
        name = "torch.optim.Muon" if name == "Muon" else name
        defaults = {"lr": 1e-4 if size.trained else 1e-3, "decay_embeddings": False}
        if name == "AdamW":
            defaults |= {"betas": [0.9, 0.95], "eps": 1e-8, "weight_decay": 0.1}
        known = [*inspect.signature(optimizer_class(name)).parameters, "decay_embeddings"][1:]
    for key, value in values.items():
        if key not in known:
            raise UserError(f"The optimizer {name} has no setting {key!r}. It has: {', '.join(known)}.")
        if key in defaults and isinstance(value, str):
            raise UserError(f"optimizer.{key} must be like {defaults[key]}, not {value!r}.")
    if name == "Muon" and not 0 <= values.get("momentum", 0) < 1:
        raise UserError(f"optimizer.momentum must be at least 0 and below 1, not {values['momentum']}.")
    return {"name": name} | defaults | values


def optimizer_class(name: str) -> type[torch.optim.Optimizer]:
    module, _, attribute = name.rpartition(".")
    try:
        return getattr(import_module(module or "torch.optim"), attribute)
    except (ImportError, AttributeError):
        raise UserError(f"There is no optimizer {name!r}. Use Muon, AdamW, or the path of a class.") from None
