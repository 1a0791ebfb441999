"""The one training loop."""

import math
import time
from dataclasses import asdict, dataclass, fields
from typing import Any

from litkiln.progress import Progress, say
from recipes.devices import on_any_device
from recipes.guards import MAX_SKIPS_IN_A_ROW, catching_signals, divergence
from recipes.learner import Learner, is_finite
from recipes.logs import Logs
from recipes.meter import Meter
from recipes.saving import Saver


@dataclass
class State:
    """What the loop carries from one launch to the next, in `checkpoint.json`."""

    step: int
    seconds: float = 0.0
    best_val_loss: float | None = None
    skipped: int = 0
    skipped_in_a_row: int = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "State":
        return cls(**{field.name: stored[field.name] for field in fields(cls)})


def fit(learner: Learner, saver: Saver, logs: Logs | None, state: State) -> None:
    """Train to the last step, or until told to stop. Only the first device has `logs`."""
    job, fabric = learner.job, learner.fabric
    recipe, settings, schedule = job.recipe, job.settings, job.settings.schedule

    def save(name: str, row: dict[str, Any], snapshot: bool) -> None:
        if logs:
            logs.sync()
        facts = {key: row.get(key) for key in ("tokens", "lr", "val_loss")} | {"snapshot": snapshot}
        saver.save(name, learner.model, learner.optimizer, asdict(state) | facts)

    if state.step == schedule.first_step and (recipe.eval.initial_validation or job.parent):
        before = {"step": state.step, "tokens": state.step * settings.tokens_per_step, "seconds": 0.0}
        before |= learner.validate()
        if logs:
            logs.write(before)

    steps = range(state.step, schedule.steps)
    batches = job.batches.ahead(steps, fabric.global_rank, fabric.world_size, fabric.device)
    meter, last_save = Meter(learner, state.seconds), time.monotonic()
    with catching_signals() as interruption, Progress("training", schedule.steps, quiet=not logs) as progress:
        for batch in batches:
            metrics = learner.update(batch, state.step)
            lr = settings.optimizer["lr"] * schedule.factor(state.step)
            step = state.step = state.step + 1

            state.skipped += not is_finite(metrics)
            state.skipped_in_a_row = 0 if is_finite(metrics) else state.skipped_in_a_row + 1
            if state.skipped_in_a_row >= MAX_SKIPS_IN_A_ROW:
                saver.wait()
                raise divergence(learner, batch, metrics, step)
            row: dict[str, Any] = {"step": step} | meter.read(step) | metrics | {"lr": lr, "skipped": state.skipped}
            state.seconds = row["seconds"]

            last = step == schedule.steps
            plateau_ends = step == schedule.decay_from and schedule.shape == "plateau"  # a longer run can branch here
            snapshot = last or plateau_ends or step % (recipe.train.save_interval or math.inf) == 0
            name = "final" if last else f"step-{step:08d}"
            try:
                if last or step % recipe.eval.interval == 0:
                    row |= learner.validate()
                if snapshot and (new_tokens := recipe.given("eval.max_new_tokens", 48)):
                    row["sample"] = learner.sample(new_tokens)
            except Exception:
                if logs and not learner.sharded:  # the weights are sound, and this device has all of them
                    logs.write(row)
                    save(name, row, snapshot)
                raise
            is_best = row.get("val_loss", math.inf) < (math.inf if state.best_val_loss is None else state.best_val_loss)
            if is_best:
                state.best_val_loss = row["val_loss"]

            noteworthy = snapshot or state.skipped_in_a_row or "val_loss" in row
            if logs and (noteworthy or step % recipe.train.log_interval == 0):
                logs.write(row)
            progress.update(step, f"step {step:,} | loss {row['loss']:.3f} | {row['tokens_per_second']:,.0f} tokens/s")

            # Clocks and signals differ between devices, and all of them must act alike.
            signal, out_of_time, latest_due = on_any_device(
                fabric,
                interruption.signal,
                meter.elapsed() >= (recipe.train.max_time or math.inf),
                time.monotonic() - last_save >= job.stage.latest_seconds,
            )
            stop = signal or out_of_time or step >= job.step_limit
            if snapshot or is_best or latest_due or stop:
                save(name, row, snapshot)
                last_save = time.monotonic()
            if stop:
                break
            meter.restart()
        saver.wait()

    if logs:
        ending = "Finished" if last else "Stopped (go on with `--resume auto`)"
        say(f"{ending} at step {step:,}{f', {state.skipped} skipped' if state.skipped else ''}: {saver.run / name}")
        if signal and not last:
            raise SystemExit(128 + signal)
