"""The one training loop."""

import math
import time
from dataclasses import asdict, dataclass, fields
from typing import Any

from litkiln.progress import Progress, say
from recipes.guards import MAX_SKIPS_IN_A_ROW, catching_signals, divergence
from recipes.learner import Learner, is_finite
from recipes.logs import Logs, NoLogs, Row
from recipes.meter import Meter
from recipes.ranks import on_any_device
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

    def count_step(self, metrics: dict[str, float]) -> None:
        self.step += 1
        self.skipped += not is_finite(metrics)
        self.skipped_in_a_row = 0 if is_finite(metrics) else self.skipped_in_a_row + 1

    def note_if_best(self, val_loss: float) -> bool:
        if is_best := val_loss < (math.inf if self.best_val_loss is None else self.best_val_loss):
            self.best_val_loss = val_loss
        return is_best


def fit(learner: Learner, saver: Saver, logs: Logs | NoLogs, state: State) -> None:
    """Train to the last step, or until told to stop. Every device runs this."""
    job, fabric = learner.job, learner.fabric
    recipe, settings, schedule = job.recipe, job.settings, job.settings.schedule

    def save(row: Row) -> None:
        logs.sync()
        facts = {key: row.get(key) for key in ("tokens", "lr", "val_loss")} | {"snapshot": job.is_snapshot(state.step)}
        saver.save(job.checkpoint_name(state.step), learner.model, learner.optimizer, asdict(state) | facts)

    if state.step == schedule.first_step and (recipe.eval.initial_validation or job.parent):
        start = {"step": state.step, "tokens": state.step * settings.tokens_per_step, "seconds": 0.0}
        logs.write(start | learner.validate())

    batches = job.batches.ahead(range(state.step, schedule.steps), fabric.global_rank, fabric.world_size, fabric.device)
    meter, last_save = Meter(learner, state.seconds), time.monotonic()
    progress = Progress("training", schedule.steps, quiet=not fabric.is_global_zero)
    with catching_signals() as interruption, progress:
        for batch in batches:
            # Update
            lr = settings.optimizer["lr"] * schedule.factor(state.step)
            metrics = learner.update(batch, state.step)
            state.count_step(metrics)
            step = state.step
            if state.skipped_in_a_row >= MAX_SKIPS_IN_A_ROW:
                saver.wait()
                raise divergence(learner, batch, metrics, step)
            row: Row = {"step": step} | meter.read(step) | metrics | {"lr": lr, "skipped": state.skipped}
            state.seconds = row["seconds"]

            # Validate
            try:
                if step == schedule.steps or step % recipe.eval.interval == 0:
                    row |= learner.validate()
                if job.is_snapshot(step) and (new_tokens := recipe.given("eval.max_new_tokens", 48)):
                    row["sample"] = learner.sample(new_tokens)
            except Exception:
                if fabric.is_global_zero and not learner.sharded:  # the weights are sound, and all on this device
                    logs.write(row)
                    save(row)
                raise
            is_best = state.note_if_best(row.get("val_loss", math.inf))

            # Log
            noteworthy = job.is_snapshot(step) or state.skipped_in_a_row or "val_loss" in row
            if noteworthy or step % recipe.train.log_interval == 0:
                logs.write(row)
            progress.update(step, f"step {step:,} | loss {row['loss']:.3f} | {row['tokens_per_second']:,.0f} tokens/s")

            # Save, or stop. Clocks and signals differ between devices, and all of them must act alike.
            signal, out_of_time, latest_due = on_any_device(
                fabric,
                interruption.signal,
                meter.elapsed() >= (recipe.train.max_time or math.inf),
                time.monotonic() - last_save >= job.stage.latest_seconds,
            )
            stop = signal or out_of_time or step >= job.step_limit
            if job.is_snapshot(step) or is_best or latest_due or stop:
                save(row)
                last_save = time.monotonic()
            if stop:
                break
            meter.restart()
        saver.wait()

    if fabric.is_global_zero:
        finished = state.step == schedule.steps
        ending = "Finished" if finished else "Stopped (go on with `--resume auto`)"
        skipped = f", {state.skipped} skipped" if state.skipped else ""
        say(f"{ending} at step {state.step:,}{skipped}: {saver.run / job.checkpoint_name(state.step)}")
        if signal and not finished:
            raise SystemExit(128 + signal)
