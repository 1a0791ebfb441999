"""Writing checkpoints: whole or not at all, and while training goes on."""

import math
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import yaml

from litkiln.errors import UserError
from litkiln.files import remove_folder, staged_folder, write_json
from litkiln.records import FORMAT_VERSION, Damaged, read_json
from recipes.checkpoint import LAB, OPTIMIZER, PROGRESS, RUN, WEIGHTS, snapshots
from recipes.job import Job
from recipes.model import EMBEDDING, HEAD, LanguageModel
from recipes.optimizer import Optimizer
from recipes.prompts import save_tokenizer
from recipes.sharding import whole

LATEST_KEPT = 2  # so that a damaged one has one before it


class Overflow(UserError):
    """A weight, or the optimiser's state, is no longer finite."""


class Saver:
    """Every device calls `save`, because sharded tensors must be gathered. Only the first one `writes`."""

    def __init__(self, job: Job, record: dict[str, Any], writes: bool) -> None:
        self.job, self.record, self.writes, self.run = job, record, writes, job.recipe.out_dir
        self.writer = ThreadPoolExecutor(1)
        self.pending: Future[None] | None = None

    def save(self, name: str, model: LanguageModel, optimizer: Optimizer, progress: dict[str, Any]) -> None:
        self.wait()
        weights, state = self._copy(model.weights()), self._copy(optimizer.state())
        if self.writes:
            self.pending = self.writer.submit(self._write, self.run / name, weights, state, progress)

    def wait(self) -> None:
        """Finish the save in flight, and raise its error if it had one."""
        pending, self.pending = self.pending, None
        if pending:
            pending.result()

    def _copy(self, tensors: dict[str, Any]) -> dict[str, Any]:
        copies = {}
        for name, value in tensors.items():
            gathered = whole(value.detach()) if torch.is_tensor(value) else value
            if self.writes:
                copies[name] = gathered.to("cpu", copy=True) if torch.is_tensor(gathered) else gathered
        return copies

    def _write(self, target: Path, weights: dict[str, Any], state: dict[str, Any], progress: dict[str, Any]) -> None:
        for name, value in (weights | state).items():
            if torch.is_tensor(value) and not value.sum().isfinite():
                raise Overflow(f"{name} overflowed by step {progress['step']}, so it was not saved. Lower the lr.")
        settings = self.job.settings
        weights.setdefault(HEAD, weights[EMBEDDING])  # a tied head: the file stores the matrix once
        config = asdict(settings.model)
        if settings.lab:
            config[LAB], weights[LAB] = settings.lab, torch.ones(1)
        with staged_folder(target) as folder:
            for name, tensors in ((WEIGHTS, weights), (OPTIMIZER, state)):
                try:
                    torch.save(tensors, folder / name)
                except RuntimeError:
                    raise UserError(
                        f"{target} could not be written. Is the disk full? Earlier ones are safe."
                    ) from None
            (folder / "model_config.yaml").write_text(yaml.dump(config), encoding="utf-8")
            save_tokenizer(self.job.tokenizer, folder, chats=self.record["stage"] == "sft")
            write_json(folder / RUN, self.record)
            facts = {"format_version": FORMAT_VERSION, "tie_embeddings": settings.tie_embeddings}
            write_json(folder / PROGRESS, facts | progress | {"places": self.job.batches.places(progress["step"])})
        tidy(self.run)


def tidy(run: Path) -> None:
    """Point `best` at the lowest validation loss, and drop the rotating checkpoints that are no longer needed."""
    for leftover in run.glob(".step-*"):  # of a save or a removal that a kill cut short
        shutil.rmtree(leftover)
    saved = {}
    for folder in snapshots(run):
        with suppress(Damaged):
            if progress := read_json(folder / PROGRESS):
                saved[folder] = progress
    validated = [folder for folder, progress in saved.items() if _is_a_loss(progress["val_loss"])]
    best = min(validated, key=lambda folder: saved[folder]["val_loss"], default=None)
    if best:
        link = run / ".best.partial"
        link.unlink(missing_ok=True)
        with suppress(OSError):  # some mounts have no links, and each checkpoint.json has its loss anyway
            link.symlink_to(best.name)
            link.replace(run / "best")
    for folder in list(saved)[: -1 if run / "final" in saved else -LATEST_KEPT]:
        if not saved[folder]["snapshot"] and folder != best:
            remove_folder(folder)


def _is_a_loss(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
