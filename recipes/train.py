"""The one training loop."""

import math
import secrets
import time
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
from litkiln.progress import Progress, say
from recipes import devices
from recipes.checkpoint import PROGRESS, RUN, read_json, snapshots
from recipes.guards import MAX_SKIPS_IN_A_ROW, catching_signals, explain_divergence
from recipes.job import Job
from recipes.learner import Learner
from recipes.logs import Logs, check_logger, rows_until
from recipes.meter import Meter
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

    with ExitStack() as stack:
        devices.on_first_device(fabric, lambda: stack.enter_context(locked(run)))
        checkpoint = devices.on_first_device(fabric, lambda: checkpoint_to_resume(run, recipe.resume, record))
        if checkpoint == run / "final":
            devices.on_first_device(fabric, lambda: tidy(run))
            tell(f"The run in {run} has finished already.")
            return
        state = (checkpoint and read_json(checkpoint / PROGRESS)) or {}
        if state.get("step", 0) >= job.step_limit:
            tell(f"The run in {run} has reached train.max_steps already.")
            return
        tell("\n".join(job.describe() + [f"Resumes from {checkpoint}"] * bool(checkpoint)))

        stack.enter_context(_explaining_memory(micro_batch_size))
        learner = Learner(job, fabric)
        learner.start_from(checkpoint)
        history = rows_until(checkpoint.parent, state["step"]) if checkpoint else []
        logs = None
        if fabric.is_global_zero:
            _record_launch(record, recipe, fabric, checkpoint, micro_batch_size, state)
            logs = stack.enter_context(closing(Logs(recipe, record, history)))
        saver = Saver(job, record, writes=fabric.is_global_zero)
        stack.callback(saver.wait)
        fit(learner, saver, logs, state)


def fit(learner: Learner, saver: Saver, logs: Logs | None, state: dict[str, Any]) -> None:
    """Train to the last step, or until told to stop. `state` is the `checkpoint.json` to go on from, if any."""
    job, fabric = learner.job, learner.fabric
    recipe, schedule = job.recipe, job.settings.schedule
    start = state.get("step", schedule.first_step)
    best, skipped, in_a_row = state.get("best_val_loss"), state.get("skipped", 0), state.get("skipped_in_a_row", 0)
    if not state and (recipe.eval.initial_validation or job.parent):
        row = {"step": start, "tokens": start * job.settings.tokens_per_step, "seconds": 0.0} | learner.validate()
        if logs:
            logs.write(row)

    steps = range(start, schedule.steps)
    batches = job.batches.ahead(steps, fabric.global_rank, fabric.world_size, pin=fabric.device.type == "cuda")
    meter, last_save = Meter(learner, state.get("seconds", 0.0)), time.monotonic()
    with catching_signals() as interruption, Progress("training", len(steps), quiet=not logs) as progress:
        for step, batch in enumerate(batches, start + 1):
            metrics = learner.update(batch, step - 1)
            if all(map(math.isfinite, metrics.values())):
                in_a_row = 0
            else:
                skipped, in_a_row = skipped + 1, in_a_row + 1
            if in_a_row >= MAX_SKIPS_IN_A_ROW:
                raise _diverged(learner, saver, step, explain_divergence(learner, batch, metrics))
            lr = job.settings.optimizer["lr"] * schedule.factor(step - 1)
            row: dict[str, Any] = {"step": step} | meter.read(step) | metrics | {"lr": lr, "skipped": skipped}

            # The end of the plateau is kept too: a longer run can go on from there.
            last, plateau_ends = step == schedule.steps, step == schedule.decay_from and schedule.shape == "plateau"
            snapshot = last or plateau_ends or step % (recipe.train.save_interval or math.inf) == 0
            if last or step % recipe.eval.interval == 0:
                row |= learner.validate()
            if snapshot and (new_tokens := recipe.given("eval.max_new_tokens", 48)):
                row["sample"] = learner.sample(new_tokens)
            improved = row.get("val_loss", math.inf) < (math.inf if best is None else best)
            best = row["val_loss"] if improved else best

            if logs and (snapshot or in_a_row or "val_loss" in row or step % recipe.train.log_interval == 0):
                logs.write(row)
            if logs and "val_loss" in row:
                say(f"step {step:,}: validation loss {row['val_loss']:.4f}")
            progress.update(step - start, f"step {step:,} | loss {row['loss']:.3f} | {meter.rate:,.0f} tokens/s")

            # Clocks and signals differ between devices, and all of them must act alike.
            out_of_time = meter.elapsed() >= (recipe.train.max_time or math.inf)
            latest_due = time.monotonic() - last_save >= job.stage.latest_seconds
            signal, out_of_time, latest_due = _on_any_device(fabric, interruption.signal, out_of_time, latest_due)
            stop = signal or out_of_time or step >= job.step_limit
            name = "final" if last else f"step-{step:08d}"
            if snapshot or improved or latest_due or stop:
                if logs:
                    logs.sync()
                facts = {key: row.get(key) for key in ("step", "tokens", "seconds", "lr", "val_loss", "skipped")}
                facts |= {"best_val_loss": best, "skipped_in_a_row": in_a_row, "places": job.batches.places(step)}
                saver.save(name, learner.model, learner.optimizer, facts | {"snapshot": snapshot})
                last_save = time.monotonic()
            if stop or last:
                saver.wait()
                break
            meter.restart()

    if logs:
        ending = "Finished" if last else "Stopped (go on with `--resume auto`)"
        say(f"{ending} at step {step:,}{f', with {skipped} skipped' * bool(skipped)}: {recipe.out_dir / name}")
    if signal and logs and not last:
        raise SystemExit(128 + signal)


def _on_any_device(fabric: Fabric, *flags: int) -> list[int]:
    if fabric.world_size == 1:
        return list(flags)
    return fabric.all_reduce(
        torch.tensor(flags, device=fabric.device), reduce_op=torch.distributed.ReduceOp.MAX
    ).tolist()


def _diverged(learner: Learner, saver: Saver, step: int, cause: str) -> BaseException:
    saver.wait()
    learner.fabric.barrier()
    if not saver.writes:
        return SystemExit(1)
    saved = snapshots(saver.run)
    way_out = f"Start from {saved[-1]}, which is sound, with --initial_checkpoint_dir and" if saved else "Start with"
    return UserError(
        f"The loss or its gradient was not finite {MAX_SKIPS_IN_A_ROW} times in a row, last at step {step} {cause}. "
        f"None of those steps reached the weights. {way_out} a lower lr or a longer warm-up."
    )


def _record_launch(
    record: dict[str, Any],
    recipe: Recipe,
    fabric: Fabric,
    checkpoint: Path | None,
    micro_batch_size: int,
    state: dict[str, Any],
) -> None:
    """Complete `run.json` with what may differ from one launch to the next, and write it."""
    own = checkpoint is None or checkpoint.parent == recipe.out_dir
    earlier = read_json((recipe.out_dir if own else checkpoint) / RUN) or {} if checkpoint else {}
    launch = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "step": state.get("step", record["settings"]["schedule"]["first_step"]),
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
