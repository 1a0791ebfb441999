"""Time to a loss: `litgpt pretrain` on stock LitGPT beside the same command on litkiln.

Both get the same model, tokens, batch, precision and hardware. Stock gets the best rate of a sweep and blocks that
are already shuffled; litkiln gets its defaults. A decaying rate makes a run's early losses say little about shorter
runs, so litkiln trains whole runs on several parts of the budget. One plain function scores every checkpoint.
"""

import argparse
import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import yaml
from matplotlib.figure import Figure

from benchmarks.training import Timing, hardware, job_of, prepare_corpus, save_yaml, stock_recipe, timed
from litkiln.files import write_json
from litkiln.progress import say
from recipes.checkpoint import load_model, snapshots
from recipes.depth import BLOCK
from recipes.job import Job

CASES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
SNAPSHOTS = 4
FIRST_RATE = 0.002


def our_recipe(name: str, work: Path, seed: int, part: float = 1.0) -> dict[str, Any]:
    case = CASES[name]
    tokens = int(part * case["train"]["max_tokens"])
    steps = tokens // (case["train"]["global_batch_size"] * case["model"]["block_size"])
    shares = {str(work / "data" / source): settings["share"] for source, settings in case["sources"].items()}
    return {
        "model_name": name,
        "model_config": {"name": name} | case["model"] | BLOCK,
        "tokenizer_dir": str(work / "data" / "tokenizer"),
        "out_dir": str(work / f"run-{part}"),
        "seed": seed,
        "devices": 1,
        "data": {"class_path": "recipes.Pretrain", "init_args": {"sources": shares}},
        "optimizer": "Muon",
        "train": case["train"] | {"max_tokens": tokens, "save_interval": steps // SNAPSHOTS + 1, "max_norm": 1.0},
        "eval": {"interval": 10**9, "max_iters": 1, "max_new_tokens": 0},
    }


@torch.no_grad()
def held_out_loss(checkpoint: Path, job: Job) -> float:
    """LitGPT's own model and torch's own loss, in float32, on each source's validation text, weighted by share."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model, picks, loss = load_model(checkpoint).to(device), job.batches.validation_picks(320), 0.0
    for index, source in enumerate(job.sources):
        rows = job.batches.read(picks[picks[:, 0] == index], "val").to(device)
        pairs = ((model(batch.inputs).flatten(0, 1), batch.targets.flatten()) for batch in rows.split(16))
        total = sum(torch.nn.functional.cross_entropy(*pair, reduction="sum").item() for pair in pairs)
        loss += source.share * total / (rows.targets >= 0).sum().item()
    return loss / sum(source.share for source in job.sources)


def measure(recipes: dict[str, dict[str, Any]], job: Job) -> list[dict[str, Any]]:
    """Turns are as long as the runs, so that all of them span the same minutes."""
    longest = max(recipe["train"]["max_tokens"] for recipe in recipes.values())
    timings = timed(recipes, {label: 2 * recipe["train"]["max_tokens"] / longest for label, recipe in recipes.items()})
    return [score(label, recipe, timings[label], job) for label, recipe in recipes.items()]


def score(label: str, recipe: dict[str, Any], timing: Timing, job: Job) -> dict[str, Any]:
    curve = []
    for checkpoint in snapshots(Path(recipe["out_dir"])):
        if checkpoint.name == "final" or int(checkpoint.name[5:]) % recipe["train"]["save_interval"] == 0:
            step = max(timing.step_ends) if checkpoint.name == "final" else int(checkpoint.name[5:])
            curve.append((step * job.settings.tokens_per_step, timing.step_ends[step], held_out_loss(checkpoint, job)))
    tokens, last_step, loss = curve[-1]
    result: dict[str, Any] = {
        "label": label,
        "tokens": tokens,
        "loss": loss,
        "seconds": timing.seconds,
        "start_up": timing.start_up,
    }
    result |= {"steps_seconds": last_step - timing.start_up, "curve": curve}
    print(
        f"{label:<18}{tokens:>12,} tokens  loss {loss:.4f}  {timing.seconds:6.1f} s in all  "
        f"{timing.start_up:5.1f} s to start  {tokens / result['steps_seconds']:>10,.0f} tokens/s",
        flush=True,
    )
    return result


def cold_start(recipe: dict[str, Any], job: Job) -> float:
    """Two steps on an empty compile cache, which the timed runs then find full."""
    short = recipe["train"] | {"max_tokens": 2 * job.settings.tokens_per_step, "lr_warmup_steps": 0}
    return timed({"cold": recipe | {"train": short}})["cold"].start_up


def plot(runs: list[dict[str, Any]], title: str, file: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for run in runs:
        tokens, seconds, losses = zip(*run["curve"], strict=True)
        style = {"marker": "o", "markersize": 3, "label": run["label"], "color": "black" if run is runs[0] else None}
        left.plot([count / 1e6 for count in tokens], losses, **style)
        right.plot(seconds, losses, **style)
    for axes, label in ((left, "million tokens"), (right, "seconds from the command")):
        axes.axhline(runs[0]["loss"], color="grey", linestyle=":")
        axes.set(xlabel=label, xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    left.set_ylabel("validation loss")
    right.legend(frameon=False)
    figure.suptitle(title)
    figure.savefig(file, dpi=110)


def best_rate(name: str, work: Path, out: Path) -> float:
    """Halve and double until stock's best rate has a worse one on each side. Each result is kept as it comes."""
    file, ours = out / f"sweep-{name}.yaml", our_recipe(name, work, seed=42)
    sweep = CASES[name]["stock_sweep"] or (yaml.safe_load(file.read_text()) if file.exists() else {})
    while True:
        best = min(sweep, key=lambda lr: sweep[lr], default=FIRST_RATE)
        if not (untried := [lr for lr in (best, best / 2, best * 2) if lr not in sweep]):
            return best
        stock = stock_recipe(ours, work / "stock-data", untried[0])
        loss = measure({f"stock at {untried[0]:g}": stock}, job_of(ours))[0]["loss"]
        sweep[untried[0]] = round(loss, 4) if math.isfinite(loss) else math.inf
        save_yaml(file, sweep)


def compare(name: str, work: Path, job: Job, parts: list[float], stock: dict[str, Any]) -> list[dict[str, Any]]:
    ours = {f"litkiln, {part:.0%}": our_recipe(name, work, job.settings.seed, part) for part in sorted(parts)}
    baseline, *runs = measure({"stock LitGPT": stock} | ours, job)
    if first := next((run for run in runs if run["loss"] <= baseline["loss"]), None):
        tokens, steps, whole = (baseline[key] / first[key] for key in ("tokens", "steps_seconds", "seconds"))
        print(f"Stock's loss in {tokens:.2f}x fewer tokens, {steps:.2f}x sooner ({whole:.2f}x with start-up)")
    else:
        print("litkiln did not reach stock's loss. Try larger --parts.")
    return [baseline, *runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=CASES, default="small" if torch.cuda.is_available() else "held-out")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="sample data, with text/ in it")
    parser.add_argument("--parts", type=float, nargs="+", default=[0.33, 0.4, 0.5], help="of the budget")
    parser.add_argument("--sweep", action="store_true", help="only find stock's rate; goes on where it was stopped")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42])
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        name, work, case = args.case, Path(folder), CASES[args.case]
        prepare_corpus(work / "data", case["sources"], case["model"]["vocab_size"], args.data)
        lr = best_rate(name, work, args.out)
        cold: dict[str, float] = {}
        shutil.rmtree(work / "compiled", ignore_errors=True)
        for seed in [] if args.sweep else args.seeds:
            ours = our_recipe(name, work, seed)
            job, stock = job_of(ours), stock_recipe(ours, work / "stock-data", lr)
            say("\n".join([*job.describe(), f"Seed {seed}, stock's rate {lr:g}"]))
            if not cold:
                cold = {"stock": cold_start(stock, job), "litkiln": cold_start(ours, job)}
                print("To the first step, compile cache empty:", ", ".join(f"{k} {v:.0f} s" for k, v in cold.items()))
            runs, file = compare(name, work, job, args.parts, stock), args.out / f"pretrain-{name}-{seed}"
            write_json(file.with_suffix(".json"), {"hardware": hardware(), "cold_start": cold, "runs": runs})
            plot(runs, f"{job.record()['parameters'] / 1e6:.1f}M parameters on {hardware()}", file.with_suffix(".png"))


if __name__ == "__main__":
    main()
