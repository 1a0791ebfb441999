"""One launch of a run: take the devices and the folder, find where to start, and enter the loop."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
from lightning.fabric import Fabric

from litkiln.errors import UserError
from litkiln.files import locked, write_json
from litkiln.progress import say
from litkiln.records import read_json
from recipes import devices
from recipes.checkpoint import PROGRESS, RUN
from recipes.job import Job
from recipes.learner import Learner
from recipes.logs import Logs, NoLogs, check_logger
from recipes.loop import State, fit
from recipes.ranks import ending_together, on_first_device
from recipes.recipe import Recipe
from recipes.resume import checkpoint_to_resume
from recipes.saving import Saver, tidy


def train(recipe: Recipe) -> None:
    job = Job(recipe)
    record, run = job.record(), recipe.out_dir
    check_logger(recipe)
    fabric = devices.new_fabric(recipe, record["parameters"])
    micro_batch_size = devices.micro_batch_size(recipe, job.settings.global_batch_size)
    fabric.launch()
    tell = say if fabric.is_global_zero else lambda _: None

    with ending_together(fabric), ExitStack() as stack:
        on_first_device(fabric, lambda: stack.enter_context(locked(run)))
        checkpoint = on_first_device(fabric, lambda: checkpoint_to_resume(run, recipe.resume, record))
        if checkpoint == run / "final":
            on_first_device(fabric, lambda: tidy(run))
            tell(f"The run in {run} has finished already.")
            return
        stored = checkpoint and read_json(checkpoint / PROGRESS)
        state = State.from_json(stored) if stored else State(job.settings.schedule.first_step)
        if state.step >= job.step_limit:
            tell(f"The run in {run} has reached train.max_steps already.")
            return
        tell("\n".join(job.describe() + [f"Resumes from {checkpoint}"] * bool(checkpoint)))

        stack.enter_context(_explaining_memory(micro_batch_size))
        learner = Learner(job, fabric)
        learner.start_from(checkpoint)
        logs: Logs | NoLogs = NoLogs()
        if fabric.is_global_zero:
            _record_launch(record, recipe, fabric, checkpoint, micro_batch_size, state.step)
            logs = stack.enter_context(closing(Logs(recipe, record, checkpoint, state.step)))
        saver = Saver(job, record, writes=fabric.is_global_zero)
        stack.callback(saver.wait)
        fit(learner, saver, logs, state)


def _record_launch(
    record: dict[str, Any],
    recipe: Recipe,
    fabric: Fabric,
    checkpoint: Path | None,
    micro_batch_size: int,
    step: int,
) -> None:
    """Complete `run.json` with what may differ from one launch to the next, and write it."""
    own = checkpoint is None or checkpoint.parent == recipe.out_dir
    earlier = (checkpoint and read_json(checkpoint / RUN)) or {}
    launch = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "step": step,
        "resumed_from": checkpoint and str(checkpoint),
        "command": record["command"],
        "device": torch.cuda.get_device_name() if fabric.device.type == "cuda" else fabric.device.type,
        "devices": fabric.world_size,
        "sharded": devices.is_sharded(recipe, record["parameters"]),
        "precision": devices.precision(recipe),
        "micro_batch_size": micro_batch_size,
        "stage": asdict(recipe.data),
        "intervals": {
            "save": recipe.train.save_interval,
            "log": recipe.train.log_interval,
            "eval": recipe.eval.interval,
        },
        "packages": record["packages"],
    }
    record["id"] = (own and earlier.get("id")) or secrets.token_hex(6)
    record["launches"] = [*earlier.get("launches", []), launch]
    write_json(recipe.out_dir / RUN, record)


@contextmanager
def _explaining_memory(micro_batch_size: int) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not (isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error)):
            raise
        smaller = f"Lower train.micro_batch_size from {micro_batch_size}, which changes no result, or set"
        raise UserError(
            f"Out of memory. {smaller if micro_batch_size > 1 else 'Set'} data.init_args.activation_checkpointing to "
            "true. `litkiln plan` gives the largest micro-batch that fits."
        ) from None
