"""`metrics.jsonl`, the run's own record, and its copies in the recipe's logger."""

import json
import math
import os
import queue
import textwrap
import threading
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lightning.fabric.loggers import CSVLogger, Logger, TensorBoardLogger
from litgpt.utils import choose_logger

from litkiln.errors import UserError
from litkiln.files import remove_folder, write_text
from litkiln.progress import say
from litkiln.records import METRICS, read_metrics
from recipes.recipe import Recipe

WANDB_PATIENCE_SECONDS = 15
Row = dict[str, Any]


def check_logger(recipe: Recipe) -> None:
    if recipe.logger_name != "csv" and not find_spec(recipe.logger_name):
        raise UserError(f"logger_name is {recipe.logger_name}, which is missing: pip install {recipe.logger_name}")


class NoLogs:
    """For all devices but the first."""

    def write(self, row: Row) -> None: ...

    def sync(self) -> None: ...


class Logs:
    """The logger has a thread of its own, so one that hangs or fails never holds training up."""

    def __init__(self, recipe: Recipe, record: dict[str, Any], resumed: Path | None, step: int) -> None:
        self.recipe, self.record = recipe, record
        # Later rows are from steps that a crash undid, and that will be trained again.
        history = [row for row in read_metrics(resumed.parent / METRICS) if row["step"] <= step] if resumed else []
        write_text(recipe.out_dir / METRICS, "".join(json.dumps(row) + "\n" for row in history))
        self.file = (recipe.out_dir / METRICS).open("a", encoding="utf-8", buffering=1)
        self.rows: queue.SimpleQueue[Row | None] = queue.SimpleQueue()
        for row in history if recipe.logger_name == "csv" else []:  # its file is written anew
            self.rows.put(row)
        self.thread = threading.Thread(target=self._feed_logger, args=(step + 1 if history else 0,), daemon=True)
        self.thread.start()

    def write(self, row: Row) -> None:
        # JSON has no NaN.
        row = {
            key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in row.items()
        }
        self.file.write(json.dumps(row) + "\n")
        if row.get("val_loss") is not None:
            say(f"step {row['step']:,}: validation loss {row['val_loss']:.4f}")
        if self.thread.is_alive():
            self.rows.put(row)

    def sync(self) -> None:
        """Before a save, so that no power cut leaves a checkpoint ahead of its metrics."""
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()
        self.rows.put(None)
        self.thread.join(3 * WANDB_PATIENCE_SECONDS)

    def _feed_logger(self, next_step: int) -> None:
        try:
            logger = self._open_logger(next_step)
            for row in iter(self.rows.get, None):
                numbers = {key: value for key, value in row.items() if isinstance(value, int | float)}
                logger.log_metrics(numbers, step=int(numbers.pop("step")))
                if "sample" in row and isinstance(logger, TensorBoardLogger):
                    # Indented, because TensorBoard reads text as Markdown.
                    logger.experiment.add_text("sample", textwrap.indent(row["sample"], "    "), row["step"])
                elif "sample" in row and self.recipe.logger_name == "wandb":
                    logger.log_metrics({"sample": row["sample"]}, step=row["step"])
            logger.finalize("success")
            if self.recipe.logger_name == "wandb":
                logger.experiment.finish()  # type: ignore[attr-defined]
        except Exception as error:
            say(f"The {self.recipe.logger_name} logger failed, and training goes on with {METRICS} alone: {error}")

    def _open_logger(self, next_step: int) -> Logger:
        name, folder = self.recipe.logger_name, self.recipe.out_dir / "logs"
        if name == "tensorboard":
            return TensorBoardLogger(folder, name, version="", purge_step=next_step)
        if name == "csv":
            remove_folder(folder / name)
            return CSVLogger(folder, name, version="", flush_logs_every_n_steps=self.recipe.train.log_interval)
        if name == "wandb":
            return self._open_wandb(folder)
        return choose_logger(name, self.recipe.out_dir, self.recipe.model_name, log_args=asdict(self.recipe.log))

    def _open_wandb(self, folder: Path) -> Logger:
        import wandb
        from lightning.pytorch.loggers import WandbLogger

        def start(**extra: Any) -> Logger:
            log, seconds = self.recipe.log, WANDB_PATIENCE_SECONDS
            logger = WandbLogger(
                id=self.record["id"],  # the same for every launch, so a resumed run goes on in the same charts
                project=log.project or "litkiln",
                name=log.run or self.recipe.out_dir.name,
                group=log.group,
                save_dir=folder,
                config=self.record["settings"],
                settings=wandb.Settings(init_timeout=seconds, finish_timeout=seconds, console="off", quiet=True),
                **extra,
            )
            _ = logger.experiment  # connects
            return logger

        folder.mkdir(exist_ok=True)
        try:
            if os.environ.get("WANDB_MODE", "online") == "online" and not wandb.login(prompt=False, verify=False):
                raise wandb.Error("no login")  # W&B would ask for a key, and wait
            return start()
        except wandb.Error as error:
            say(
                f"W&B logs offline ({str(error).partition(chr(10))[0]}). `wandb sync {folder}/wandb/offline-*` uploads."
            )
            wandb.teardown()  # frees the run's id, which the failed start still holds
            return start(mode="offline")
