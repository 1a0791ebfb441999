"""What the training benchmarks share: a corpus, stock LitGPT's copy of it, and timed `litgpt` commands."""

import math
import re
import shutil
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from litdata.streaming import Cache, TokensLoader

from benchmarks.turns import take_turns
from litkiln.cli import main as litkiln
from litkiln.files import write_text
from litkiln.records import METRICS
from prepare.executors import cores
from recipes.job import Job
from recipes.recipe import read_recipe

# The end of a step in stock LitGPT's output, and in litkiln's metrics.
STEP = re.compile(rb'iter \d+ step (\d+) \|.*\(step\)|"step": (\d+),.*"loss"')
BLOCKS_PER_CHUNK = 256


def hardware() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else f"{cores()} CPU core{'s' * (cores() > 1)}"


def save_yaml(path: Path, content: dict[str, Any]) -> str:
    write_text(path, yaml.safe_dump(content, sort_keys=False))
    return str(path)


def prepare_corpus(folder: Path, sources: dict[str, Any], vocab_size: int, data: Path) -> None:
    """In paths, {data} is the folder of sample data, {stdlib} the standard library and {packages} torch's home."""
    places = {
        "data": data.resolve(),
        "stdlib": sysconfig.get_path("stdlib"),
        "packages": Path(torch.__file__).parents[1],
    }
    sources = {
        name: source | {"path": [p.format(**places) for p in source["path"]]} for name, source in sources.items()
    }
    tokenizer = {"vocab_size": vocab_size, "sample_bytes": 16_000_000}
    corpus = {"out": str(folder), "tokenizer": tokenizer, "val_fraction": 0.03, "sources": sources}
    litkiln(["prepare", "--config", save_yaml(folder.with_suffix(".yaml"), corpus)])


def job_of(recipe: dict[str, Any]) -> Job:
    return Job(read_recipe(["--config", save_yaml(Path(recipe["out_dir"] + ".yaml"), recipe)]))


def stock_recipe(ours: dict[str, Any], folder: Path, lr: float) -> dict[str, Any]:
    """Our recipe for stock LitGPT: the very blocks that ours trains on, already shuffled, and a tuned AdamW."""
    job = job_of(ours)
    steps, length = job.settings.schedule.steps, job.settings.sequence_length
    shutil.rmtree(folder, ignore_errors=True)
    picks = np.concatenate([job.batches.picks(step) for step in range(steps)])
    for split, rows in (("train", picks), ("val", picks[: 4 * job.settings.global_batch_size])):
        (folder / split).mkdir(parents=True)
        cache = Cache(str(folder / split), chunk_size=BLOCKS_PER_CHUNK * (length + 1), item_loader=TokensLoader())
        for index, begin in enumerate(range(0, len(rows), BLOCKS_PER_CHUNK)):
            batch = job.batches.read(rows[begin : begin + BLOCKS_PER_CHUNK])
            cache[index] = torch.cat([batch.inputs, batch.targets[:, -1:]], dim=1).flatten().int()
        cache.done()
        cache.merge()
    # Its own validation is only its check at start-up: the benchmark scores both sides' checkpoints afterwards.
    data = {"data_path": str(folder), "split_names": ["train", "val"], "num_workers": int(torch.cuda.is_available())}
    return ours | {
        "out_dir": f"{folder}-run",
        "data": {"class_path": "litgpt.data.LitData", "init_args": data},
        "optimizer": {
            "class_path": "torch.optim.AdamW",
            "init_args": {"lr": lr, "betas": [0.9, 0.95], "weight_decay": 0.1},
        },
        "train": ours["train"] | {"lr_warmup_steps": max(1, steps // 10), "min_lr": lr / 10},
        "eval": {"interval": 10**9, "final_validation": False},
        "precision": "bf16-mixed" if torch.cuda.is_available() else "32-true",
    }


@dataclass
class Timing:
    """On the command's own clock, which stands still during the others' turns."""

    file: Path  # gets a line for each step
    step_ends: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0  # the whole command
    bytes_read: int = 0

    def note_steps(self, seconds: float) -> None:
        self.seconds = seconds
        with suppress(FileNotFoundError), self.file.open("rb") as file:
            file.seek(self.bytes_read)
            lines = b"".join(file.read().rpartition(b"\n")[:2])
            self.bytes_read += len(lines)
            self.step_ends |= {int(stock or ours): seconds for stock, ours in STEP.findall(lines)}

    @property
    def start_up(self) -> float:
        """Imports, compilation and the first step."""
        return self.step_ends[min(self.step_ends)]

    @property
    def step_seconds(self) -> float:
        """The mean, without the first two steps, which compile, and the last, which may be short and validates."""
        ends = list(self.step_ends.values())[1:-1]
        return (ends[-1] - ends[0]) / (len(ends) - 1)


def timed(recipes: dict[str, dict[str, Any]], turns: dict[str, float] | None = None) -> dict[str, Timing]:
    """Run each recipe afresh with `litgpt`, and note from outside when its steps end. A CPU is shared in `turns`."""
    commands, timings = {}, {}
    for name, recipe in recipes.items():
        out, stage = Path(recipe["out_dir"]), recipe["data"]["class_path"]
        shutil.rmtree(out, ignore_errors=True)
        environment = ["env", "PYTHONUNBUFFERED=1", f"TORCHINDUCTOR_CACHE_DIR={out.parent / 'compiled' / stage}"]
        command = "finetune_full" if "checkpoint_dir" in recipe else "pretrain"
        config = save_yaml(Path(f"{out}.yaml"), recipe)
        commands[name] = [*environment, sys.executable, "-m", "litgpt", command, "--config", config]
        timings[name] = Timing(out / METRICS if stage.startswith("recipes.") else out.parent / f"{name}.log")
    if not turns or torch.cuda.is_available():  # a suspended process would keep the GPU's memory
        turns = dict.fromkeys(recipes, math.inf)
    take_turns(commands, out.parent, turns, watch=lambda name, seconds: timings[name].note_steps(seconds))
    return timings


def in_rounds(recipes: dict[str, dict[str, Any]], rounds: int) -> dict[str, list[Timing]]:
    """One after another, in an order that each round reverses, so that a machine's drift favours none."""
    timings: dict[str, list[Timing]] = {name: [] for name in recipes}
    for number in range(rounds):
        for name, timing in timed(dict(list(recipes.items())[:: (-1) ** number])).items():
            timings[name].append(timing)
    return timings


def ratio(ours: list[float], theirs: list[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = np.divide(ours, theirs)
    return f"{np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"
