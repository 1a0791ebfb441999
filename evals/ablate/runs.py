"""Training a study's runs a stretch at a time, one on each device, and scoring all on the baseline's held-out text."""

import hashlib
import io
import math
import multiprocessing
import os
import platform
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch.nn import functional as F

from evals.ablate.study import Arm, changed
from litkiln.errors import UserError, exit_on_user_error
from litkiln.files import sha256, write_json, write_text
from litkiln.records import FORMAT_VERSION, METRICS, Json, read_metrics, read_record
from prepare.executors import cores
from recipes import lab
from recipes.checkpoint import RUN, snapshots
from recipes.guards import catching_signals
from recipes.job import Job, new_model
from recipes.lab.model import logits_of, with_weights
from recipes.lab.settings import known_mechanisms
from recipes.loss import IGNORE
from recipes.recipe import read_recipe
from recipes.resume import identity
from recipes.saving import Overflow
from recipes.settings import Settings, differences
from recipes.train import train

SCORES, LOG = "checks.json", "log.txt"
POSITION_BUCKETS = 32
TOKENS_PER_PASS = 2048
BENCH = ("model", "mechanism")
# Read as the code is imported, here and for all workers at once: an edit during a study reaches none of its runs.
LAB_CODE = {name: sha256(Path(lab.__file__).with_name(f"{name}.py"))[:8] for name in (*BENCH, *known_mechanisms())}


@dataclass
class HeldOut:
    """The baseline's validation sequences. Rows are weighted so that each source counts by its share."""

    inputs: np.ndarray
    targets: np.ndarray
    positions: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, job: Job) -> "HeldOut":
        batch = job.batches.read(job.batches.validation_picks(job.recipe.validation_sequences), "val")
        sources, shares = batch.sources.numpy(), np.array([source.share for source in job.sources])
        counts = np.bincount(sources, (batch.targets != IGNORE).sum(dim=1).numpy())
        inputs, targets, positions = (tensor.int().numpy() for tensor in (batch.inputs, batch.targets, batch.positions))
        return cls(inputs, targets, positions, weights=(shares / shares.sum() / counts)[sources])

    def fingerprint(self) -> str:
        return hashlib.sha256(self.targets.tobytes() + self.weights.tobytes()).hexdigest()[:16]


@dataclass
class Run:
    folder: Path
    recipe: Json
    settings: Settings
    packed: bool
    stops: list[int]  # the step of each check
    identity: Json  # all that decides its scores, and its speed on a given device

    def scores(self) -> Json:
        """What has been measured so far. Scores of other settings, data or code are never taken for this run's."""
        file = self.folder / SCORES
        scores = read_record(file, "identity", "checks", "diverged") if file.exists() else None
        if not scores or not (scores["checks"] or scores["diverged"] or snapshots(self.folder)):
            return {"format_version": FORMAT_VERSION, "identity": self.identity, "checks": [], "diverged": None}
        if changes := differences(scores["identity"], self.identity):
            raise UserError(
                f"{self.folder} was trained with other settings ({'; '.join(changes)}). Undo that, delete "
                f"{self.folder.parent}, or choose another name or --out."
            )
        return scores


def checked_job(arm: Arm) -> Job:
    """All that `litgpt pretrain` would refuse is refused here, before any run starts."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file, redirect_stderr(io.StringIO()) as complaint:
        yaml.safe_dump(arm.recipe | {"seed": arm.seeds[0], "out_dir": f"{file.name}.run"}, file, sort_keys=False)
        try:
            return Job(read_recipe(["--config", file.name]))
        except UserError as error:
            raise UserError(f"{arm.name}: {error}") from None
        except SystemExit:  # LitGPT's parser
            raise UserError(f"{arm.name}: {complaint.getvalue().partition('error: ')[2].strip()}") from None


def plan_runs(arm: Arm, job: Job, out: Path, checks: int, held_out: HeldOut) -> list[Run]:
    settings, recipe = job.settings, arm.recipe
    first, last = settings.schedule.first_step, int(min(settings.schedule.steps, job.step_limit))
    if last - first < checks:
        raise UserError(f"{arm.name} has {last - first} steps, too few for {checks} checks. Lower `checks`.")
    if job.stage.name == "pretrain":  # without it, the step at which a stretch stops would be the run's length
        tokens = settings.schedule.steps * settings.tokens_per_step
        sizes = {"max_tokens": tokens, "epochs": None, "global_batch_size": settings.global_batch_size}
        recipe = changed(recipe, {f"train.{key}": value for key, value in sizes.items()})
    stops = [first + (last - first) * number // checks for number in range(1, checks + 1)]
    code = {name: digest for name, digest in LAB_CODE.items() if settings.lab and name in (*BENCH, *settings.lab)}
    facts = identity(job.record()) | {"code in recipes/lab": code, "checks": stops, "held_out": held_out.fingerprint()}
    # These change no loss beyond rounding, but they change the time and the memory.
    facts |= {key: getattr(job.stage, key) for key in ("compile", "activation_checkpointing")}
    facts |= {"precision": job.recipe.precision, "micro_batch_size": job.recipe.given("train.micro_batch_size")}
    return [
        Run(
            folder := out / arm.name / f"seed-{seed}",
            recipe | {"seed": seed, "out_dir": str(folder.resolve())},
            settings,
            job.stage.name == "sft",
            stops,
            facts | {"seed": seed},
        )
        for seed in arm.seeds
    ]


class Workers:
    """Each stretch gets a new process, so memory figures are its own and a crash is too. Imports are done once."""

    def __init__(self, most: int) -> None:
        # Asking whether there is a GPU must not start CUDA, which no forked process could then use.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        self.processes = multiprocessing.get_context("forkserver")
        self.processes.set_forkserver_preload([__name__, "recipes.stages", "torch.utils.tensorboard"])
        gpus = [str(number) for number in range(torch.cuda.device_count())]
        if gpus and "CUDA_VISIBLE_DEVICES" in os.environ:
            gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[: len(gpus)]
        self.devices = (gpus or [""] * cores())[:most]
        self.threads = max(1, cores() // len(self.devices))

    def advance(self, runs: list[Run], held_out: HeldOut) -> Iterator[tuple[Run, str | None]]:
        """Bring each run to its next check. Yields it when it is there, or with the reason why it is not."""
        waiting, free = list(runs), list(self.devices)
        busy: dict[Any, tuple[Any, Run, str]] = {}
        with catching_signals() as interruption:
            try:
                while waiting or busy:
                    while waiting and free:
                        run, device = waiting.pop(0), free.pop()
                        process = self.processes.Process(target=_work, args=(run, held_out, device, self.threads))
                        process.start()
                        busy[process.sentinel] = process, run, device
                    ended = wait(list(busy), timeout=1)
                    if interruption.signal:
                        raise SystemExit(128 + interruption.signal)
                    for process, run, device in map(busy.pop, ended):
                        process.join()
                        free.append(device)
                        yield run, _failure(run, process.exitcode)
            finally:
                for process, _, _ in busy.values():
                    process.terminate()  # it finishes its step and saves
                for process, _, _ in busy.values():
                    process.join()


def _failure(run: Run, exit_code: int) -> str | None:
    if exit_code <= 0:
        return f"killed by signal {-exit_code}, perhaps for lack of memory" if exit_code else None
    lines = (run.folder / LOG).read_text(errors="replace").splitlines() if (run.folder / LOG).exists() else []
    return f"{lines[-1].removeprefix('error: ') if lines else f'exit code {exit_code}'} (see {run.folder / LOG})"


def _work(run: Run, held_out: HeldOut, gpu: str, threads: int) -> None:
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    torch.set_num_threads(threads)
    write_text(run.folder / "recipe.yaml", yaml.safe_dump(run.recipe, sort_keys=False))
    with (run.folder / LOG).open("a") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    with exit_on_user_error():
        if not run.identity["code in recipes/lab"].items() <= LAB_CODE.items():
            raise UserError("A file in recipes/lab/ changed while the study was starting.")
        write_json(run.folder / SCORES, scores := run.scores())  # from now on the folder says whose it is
        write_json(run.folder / SCORES, scores | _next_check(run, scores["checks"], held_out))


def _next_check(run: Run, checks: list[Json], held_out: HeldOut) -> Json:
    settings, step = run.settings, run.stops[len(checks)]
    trained = step - settings.schedule.first_step
    try:
        train(read_recipe(["--config", str(run.folder / "recipe.yaml"), "--train.max_steps", str(trained)]))
    except UserError as error:
        last = (read_metrics(run.folder / METRICS) or [{}])[-1]
        if isinstance(error, Overflow) or None in (last.get("loss", 0), last.get("grad_norm", 0)):  # a logged NaN
            return {"diverged": str(error).partition(" None of those")[0]}
        raise
    score = _score(run, run.folder / ("final" if step == settings.schedule.steps else f"step-{step:08d}"), held_out)
    if not math.isfinite(score["loss"]):
        return {"diverged": f"The held-out loss at step {step} is not finite."}
    rows = [row for row in read_metrics(run.folder / METRICS) if "tokens_per_second" in row]
    launches = read_record(run.folder / RUN)["launches"]
    on_cpu = launches[-1]["device"] == "cpu"
    device = f"{platform.node()}'s CPU, threads: {torch.get_num_threads()}" if on_cpu else launches[-1]["device"]
    if not run.identity["precision"]:  # one that the recipe sets is part of what is compared
        device += f", {launches[-1]['precision']}"
    seconds = [step_seconds(row, settings.tokens_per_step, on_cpu) for row in rows]
    return {
        "checks": [*checks, {"tokens": trained * settings.tokens_per_step, "timed_on": device} | score],
        # The median step leaves out compiling.
        "tokens_per_second": settings.tokens_per_step / statistics.median(seconds) if seconds else math.nan,
        "memory_gb": max((row["memory_gb"] for row in rows), default=math.nan),
        "skipped": rows[-1]["skipped"] if rows else 0,
    }


def step_seconds(row: Json, tokens: int, on_cpu: bool) -> float:
    """On a CPU, time in which other programs had the core does not count."""
    return min(tokens / row["tokens_per_second"], row["cpu_seconds"] if on_cpu else math.inf)


@torch.no_grad()
def _score(run: Run, checkpoint: Path, held_out: HeldOut) -> Json:
    """In float32. A model trained on shorter sequences than the baseline's reads those in pieces."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = with_weights(new_model(run.settings, run.packed), checkpoint, device)
    losses, (rows, length) = np.zeros(held_out.inputs.shape), held_out.inputs.shape
    size, piece = max(1, TOKENS_PER_PASS // length), run.settings.sequence_length
    for part in (np.s_[r : r + size, c : c + piece] for r in range(0, rows, size) for c in range(0, length, piece)):
        arrays = held_out.inputs, held_out.targets, held_out.positions
        inputs, targets, positions = (torch.from_numpy(array[part]).to(device, torch.long) for array in arrays)
        hidden = model.hidden_states(inputs, positions).flatten(0, 1)
        slices = zip(hidden.split(TOKENS_PER_PASS), targets.flatten().split(TOKENS_PER_PASS), strict=True)
        each = [F.cross_entropy(logits_of(model, h), t, ignore_index=IGNORE, reduction="none") for h, t in slices]
        losses[part] = torch.cat(each).view_as(targets).cpu().numpy()
    sums, counts = held_out.weights @ losses, held_out.weights @ (held_out.targets != IGNORE)
    buckets = [b for b in np.array_split(np.arange(length), POSITION_BUCKETS) if counts[b].sum()]
    return {
        "loss": float(sums.sum()),
        "positions": [float(bucket.mean()) + 1 for bucket in buckets],
        "by_position": [float(sums[bucket].sum() / counts[bucket].sum()) for bucket in buckets],
    }
