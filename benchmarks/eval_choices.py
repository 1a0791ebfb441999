"""Multiple choice: `litkiln eval` beside lm-eval at its best batch size, and whether every row gets the same answer.

Both are timed as whole commands, from starting Python to the scores file.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.eval_peers import LITKILN, LM_EVAL
from benchmarks.training import hardware
from benchmarks.turns import take_turns
from litkiln.files import write_json


def agreement(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """lm-eval has acc_norm for some tasks only."""
    table = {}
    for name, rows in theirs["log_likelihoods"].items():
        pairs = [(mine["log_likelihoods"], row) for mine, row in zip(ours["samples"][name], rows, strict=True)]
        metrics = theirs["per_row"][name]
        table[name] = {
            "rows": len(pairs),
            "differing": sum(int(np.not_equal(ours["per_row"][name][key], metrics[key]).sum()) for key in metrics),
            "largest_difference": max(float(np.abs(np.subtract(*pair)).max()) for pair in pairs),
            "scores": {key: [ours["results"][name][key], theirs["results"][name][f"{key},none"]] for key in metrics},
        }
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/evals"))
    parser.add_argument("--tasks", default="olmo_core")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[4, 8, 16, 32], help="to try for lm-eval")
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    options = [args.model, "--tasks", args.tasks, "--data", args.data, "--limit", args.limit]
    (work := args.out / "eval_choices").mkdir(parents=True, exist_ok=True)
    peers = {f"batch size {size}": [*LM_EVAL, *options, "--batch-size", size] for size in args.batch_sizes}
    trials = take_turns(peers, work) if len(peers) > 1 else dict.fromkeys(peers, 0.0)
    best = min(trials, key=trials.__getitem__)
    for name, took in trials.items() if len(trials) > 1 else ():
        print(f"lm-eval on a sample, {name}: {took:.1f} s", flush=True)
    commands = {"litkiln": [*LITKILN, *options], "lm-eval": peers[best]}
    commands = {name: [*command, "--out", work / f"{name}.json"] for name, command in commands.items()}
    seconds = take_turns(commands, work, {"litkiln": 2, "lm-eval": 4})
    ours, theirs = (json.loads((work / f"{name}.json").read_bytes()) for name in commands)

    table = agreement(ours, theirs)
    print(f"{args.model}, the first {args.limit} rows of {args.tasks}, on {hardware()}")
    for name, row in table.items():
        scores = "   ".join(f"{key} {mine:.3f} / {peer:.3f}" for key, (mine, peer) in row["scores"].items())
        print(f"{name:<15}{row['differing']} rows differ, sums within {row['largest_difference']:.0e}   {scores}")
    print(f"litkiln {seconds['litkiln']:.0f} s, lm-eval at {best} {seconds['lm-eval']:.0f} s")
    print(f"{seconds['lm-eval'] / seconds['litkiln']:.2f}x lm-eval at its best")
    record = {"hardware": hardware(), "model": args.model, "trials": trials, "seconds": seconds, "agreement": table}
    write_json(args.out / "eval_choices.json", record)


if __name__ == "__main__":
    main()
