"""HumanEval: scoring ready samples beside human-eval's runner, and generating plus scoring beside lm-eval.

All are timed as whole commands. human-eval has no sandbox, so the ready samples are made from the reference solutions
and are no model's. What lm-eval generates runs in litkiln's sandbox.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks.eval_peers import LITKILN, LM_EVAL
from benchmarks.training import hardware
from benchmarks.turns import take_turns
from litkiln.files import write_json, write_text
from litkiln.settings import read_yaml
from prepare.benchmark_files import task_path
from prepare.executors import cores
from prepare.readers import read_rows

HUMAN_EVAL = """import sys, human_eval.evaluation as e
e.evaluate_functional_correctness(sys.argv[1], n_workers=int(sys.argv[2]), problem_file=sys.argv[3])"""
WRONG = ("return None", "return 0", "return []", "return ''", "return result", "return (", "raise NotImplementedError")


def ready_samples(data: Path, work: Path, right: int, repeats: int) -> dict[str, float]:
    """Ten samples a problem, `right` of them right. No two are the same, because litkiln would run those once."""
    problems, file = data / "HumanEval.jsonl.gz", work / "samples.jsonl"
    lines = []
    for _, row in read_rows(problems):
        texts = [row["canonical_solution"]] * right + [f"    {text}\n" for text in WRONG]
        lines += [{"task_id": row["task_id"], "completion": f"{texts[n]}    # {n}\n"} for n in range(10)]
    write_text(file, "".join(json.dumps(line) + "\n" for line in lines))
    options = ["--tasks", "humaneval", "--data", data, "--time-limit", 3, "--out", work / "ready.json"]
    commands: dict[str, list[Any]] = {"litkiln": [*LITKILN, "--samples", file, *options]}
    for workers in sorted({cores(), 2 * cores(), 4}):
        commands[f"human-eval, {workers} workers"] = [sys.executable, "-c", HUMAN_EVAL, file, workers, problems]
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for name in [*commands] * repeats:  # not in turns: human-eval's time limit is on the clock
        started = time.perf_counter()
        subprocess.run(list(map(str, commands[name])), check=True, capture_output=True)
        seconds[name].append(time.perf_counter() - started)
    ours = [sample["passed"] for sample in json.loads((work / "ready.json").read_bytes())["samples"]["humaneval"]]
    if ours != [row["passed"] for _, row in read_rows(work / "samples.jsonl_results.jsonl")]:
        raise SystemExit(f"The verdicts differ: see {work}.")
    return {name: statistics.median(times) for name, times in seconds.items()}


def generation(args: argparse.Namespace, work: Path) -> dict[str, float]:
    """litkiln also writes a greedy answer, and scores the reference solution."""
    task = work / "humaneval.yaml"
    write_text(task, yaml.safe_dump(read_yaml(task_path("humaneval")) | {"samples": args.samples}))
    options = [args.model, "--tasks", task, "--data", args.data, "--limit", args.problems]
    commands = {"litkiln": [*LITKILN, *options]}
    commands |= {f"lm-eval, batch size {size}": [*LM_EVAL, *options, "--batch-size", size] for size in args.batch_sizes}
    commands = {name: [*command, "--out", work / f"{name}.json"] for name, command in commands.items()}
    seconds = take_turns(commands, work, dict.fromkeys(commands, 2), until=2)
    for name in seconds:
        samples = json.loads((work / f"{name}.json").read_bytes())["samples"]["humaneval"]
        characters = sum(len(sample["completion"]) for sample in samples)
        print(f"{name} wrote {len(samples)} answers, of {characters:,} characters in all")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("ready", "generation"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/evals"))
    parser.add_argument("--repeats", type=int, default=1, help="of the ready samples")
    parser.add_argument("--problems", type=int, default=4, help="to generate answers for")
    parser.add_argument("--samples", type=int, default=10, help="for each problem; 0 for the greedy answer alone")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[10, 20, 40], help="to try for lm-eval")
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    (work := args.out / "eval_code").mkdir(parents=True, exist_ok=True)
    results = {}
    for right in (3, 10) if args.only != "generation" else ():
        results[f"1,640 ready samples, {right} in 10 right"] = ready_samples(args.data, work, right, args.repeats)
    if args.only != "ready":
        results[f"{args.model}, {args.problems} problems, {args.samples} samples each"] = generation(args, work)
    for title, seconds in results.items():
        print(f"{title}, on {hardware()}", *(f"  {name:<26}{took:7.1f} s" for name, took in seconds.items()), sep="\n")
        best = min(took for name, took in seconds.items() if name != "litkiln")
        print(f"  {best / seconds['litkiln']:.2f}x the peer at its best")
    write_json(args.out / "eval_code.json", {"hardware": hardware(), "seconds": results})


if __name__ == "__main__":
    main()
