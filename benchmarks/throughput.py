"""Tokens a second and peak memory: stock LitGPT beside litkiln, on one model, optimiser and micro-batch."""

import argparse
import re
import tempfile
import timeit
from pathlib import Path
from statistics import median

import torch
import yaml

from benchmarks.pretrain import CASES, our_recipe
from benchmarks.training import Timing, hardware, in_rounds, job_of, prepare_corpus, ratio, stock_recipe
from litkiln.files import write_json
from litkiln.records import METRICS, read_metrics
from litkiln.settings import config_hub_path


def main() -> None:
    usual = "mork-2" if torch.cuda.is_available() else "held-out"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", nargs="?", default=usual, help="a name in config_hub/pretrain/ or in pretrain.yaml")
    parser.add_argument("--micro-batch-size", type=int, help="by default the recipe's")
    parser.add_argument("--global-batch-size", type=int, help="by default the recipe's")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=1 if torch.cuda.is_available() else 5)
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    if args.recipe in CASES:
        recipe = our_recipe(args.recipe, Path(), seed=42)
    else:
        recipe = yaml.safe_load(config_hub_path("pretrain", f"{args.recipe}.yaml").read_text())
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare_corpus(work / "data", {"code": {"path": ["stdlib://code"]}}, 2048, work)
        train = {key: recipe["train"].get(key) for key in ("max_seq_length", "tie_embeddings")}
        train |= {key: getattr(args, key) or recipe["train"][key] for key in ("micro_batch_size", "global_batch_size")}
        tokens_per_step = train["global_batch_size"] * (train["max_seq_length"] or recipe["model_config"]["block_size"])
        stage = {"sources": {str(work / "data" / "code"): 1}, "decay_fraction": 1}  # no plateau, so no save at its end
        ours = {key: recipe[key] for key in ("model_name", "model_config") if key in recipe} | {
            "optimizer": "AdamW",
            "tokenizer_dir": str(work / "data" / "tokenizer"),
            "out_dir": str(work / "run"),
            "devices": 1,
            "data": {"class_path": "recipes.Pretrain", "init_args": stage},
            "train": train | {"max_tokens": args.steps * tokens_per_step, "max_norm": 1.0},
            "eval": {"max_iters": 1, "max_new_tokens": 0},
        }
        stock = stock_recipe(ours, work / "stock-data", lr=1e-3)
        flops_per_token = job_of(ours).new_model().flops_per_token()
        muon = ours | {"optimizer": "Muon", "out_dir": str(work / "muon")}
        sides = {"stock": stock, "litkiln": ours, "litkiln with Muon": muon}
        timings = in_rounds(sides, args.rounds)
        rates = {name: [tokens_per_step / timing.step_seconds for timing in timings[name]] for name in sides}
        results = {name: summary(timings[name][-1], median(rates[name])) for name in sides}
    print(f"{args.recipe} on {hardware()}, micro-batch {train['micro_batch_size']} of {train['global_batch_size']}")
    for name, result in results.items():
        figures = "  ".join(f"{key} {value:,.6g}" for key, value in result.items())
        print(f"{name:<19}{ratio(rates[name], rates['stock'])}  {figures}")
    if not torch.cuda.is_available():
        of_peak = median(rates["litkiln"]) * flops_per_token / matmul_peak()
        print(f"With AdamW, {of_peak:.0%} of the matrix-multiply peak")
    record = {"hardware": hardware(), "train": train, "rounds": rates}
    write_json(args.out / f"throughput-{args.recipe}.json", record | results)


def matmul_peak() -> float:
    """FLOPs a second in the fastest of some large products."""
    matrix = torch.randn(2048, 2048)
    return 2 * 2048**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))


def summary(timing: Timing, tokens_per_second: float) -> dict[str, float]:
    result: dict[str, float] = {"tokens_per_second": round(tokens_per_second)}
    if memory := re.search(r"Memory Used +: ([\d.]+) GB", timing.file.read_text()):
        result["peak_gb"] = float(memory[1])
    elif timing.file.name == METRICS:
        rows = read_metrics(timing.file)
        result["peak_gb"] = max(row["memory_gb"] for row in rows)
        if "mfu" in rows[-1]:
            result["mfu"] = round(rows[-1]["mfu"] * result["tokens_per_second"] / rows[-1]["tokens_per_second"], 3)
    return result


if __name__ == "__main__":
    main()
