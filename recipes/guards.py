"""Reasons to stop before the last step: a signal, or numbers that are no longer finite."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from litkiln.errors import UserError
from recipes.batches import Batch
from recipes.checkpoint import snapshots
from recipes.learner import Learner
from recipes.ranks import leave_quietly, on_any_device
from recipes.sharding import whole

MAX_SKIPS_IN_A_ROW = 5


@dataclass
class Interruption:
    signal: int = 0


@contextmanager
def catching_signals() -> Iterator[Interruption]:
    """Ctrl-C and SIGTERM let the step finish and save. A second Ctrl-C stops at once."""
    interruption = Interruption()

    def note(number: int, _frame: Any) -> None:
        if interruption.signal and number == signal.SIGINT:
            raise SystemExit(128 + number)
        interruption.signal = number

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interruption
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def divergence(learner: Learner, batch: Batch, metrics: dict[str, float], step: int) -> BaseException:
    """What to raise when too many steps in a row were skipped. Every device takes part, and the first one speaks."""
    layer = _first_fault(learner, batch)
    if not learner.fabric.is_global_zero:
        return leave_quietly()
    losses = {key.removeprefix("loss/"): value for key, value in metrics.items() if key.startswith("loss/")}
    sources = [name for name, loss in losses.items() if not math.isfinite(loss)] or list(losses)
    saved = snapshots(learner.job.recipe.out_dir)
    start = f"from {saved[-1]} (--initial_checkpoint_dir) " if saved else ""
    return UserError(
        f"The loss or its gradient was not finite {MAX_SKIPS_IN_A_ROW} times in a row, last at step {step} on a batch "
        f"from {', '.join(sources)}. The first layer at fault is {layer}. None of those steps reached the weights. "
        f"Start a new run {start}with a lower lr or a longer warm-up."
    )


@torch.no_grad()
def _first_fault(learner: Learner, batch: Batch) -> str:
    """The first module to give a non-finite output, else the first to get such a gradient on the way back."""
    finite: dict[str, bool] = {}

    def note(name: str, _module: Any, _inputs: Any, output: Any) -> None:
        output = output[0] if isinstance(output, tuple) else output
        finite[name] = finite.get(name, True) and bool(output.isfinite().all())

    modules = learner.model.gpt.named_modules()
    hooks = [module.register_forward_hook(partial(note, name)) for name, module in modules]
    with torch.compiler.set_stance("force_eager"):
        for micro in batch.to(learner.fabric.device).split(learner.micro_batch_size):
            note("lm_head", None, None, learner.forward(micro.inputs, micro.targets, micro.positions)[0])
    for hook in hooks:
        hook.remove()
    for name, weight in reversed(learner.model.weights().items()):
        finite[f"{name} (its gradient)"] = weight.grad is None or bool(whole(weight.grad).isfinite().all())
    faults = on_any_device(learner.fabric, *(not ok for ok in finite.values()))
    names = [name for name, fault in zip(finite, faults, strict=True) if fault]
    return names[0].replace("_checkpoint_wrapped_module.", "") if names else "none alone: the gradient norm overflows"
