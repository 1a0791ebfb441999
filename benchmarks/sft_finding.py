"""Does SFT on code instructions make a model pass more tests, as it did Mork-2? Tried on SmolLM2-135M.

One epoch on Code Alpaca's Python rows, kept clear of the problems, with the default optimiser, which has Mork-2's
rate. Both models then give one greedy answer to each problem, as a stub and as an instruction. The design was fixed
before any score was seen. Run it again after an interruption, and it goes on.
"""

import argparse
import ast
import json
import resource
import subprocess
import sys
from pathlib import Path

import yaml

from evals.compare import format_change
from export.history import format_score
from litkiln.files import write_text
from litkiln.settings import read_yaml
from prepare.benchmark_files import task_path
from prepare.readers import read_rows

TASKS = ("smoke", "mid", "mbpp")  # the three that Mork-2 was scored on


def is_python(row: dict[str, str]) -> bool:
    """A bare word parses too, so the reply must define a function or the prompt ask for Python."""
    try:
        nodes = ast.walk(ast.parse(row["output"]))
    except SyntaxError:
        return False
    return "python" in row["instruction"].lower() or any(isinstance(node, ast.FunctionDef) for node in nodes)


def run(command: str, *arguments: object) -> None:
    print("$", command, *arguments, flush=True)
    if code := subprocess.call([Path(sys.executable).with_name(command), *map(str, arguments)]):
        raise SystemExit(code)


def tune(model: str, data: Path, work: Path, rows: int | None) -> Path:
    python = [row for _, row in read_rows(data / "sft" / "code_alpaca_2k.json.gz") if is_python(row)][:rows]
    write_text(work / "python.jsonl", "".join(f"{json.dumps(row)}\n" for row in python))
    clean = ("--decontaminate", ",".join([*TASKS, "humaneval"]), "--data", data / "evals")
    packed = ("--tokenizer", model, "--block-size", 256, "--out", work / "data")
    run("litkiln", "prepare", work / "python.jsonl", "--sft", *clean, *packed)
    recipe = {
        "model_name": "tuned",
        "initial_checkpoint_dir": model,
        "out_dir": str(work / "run"),
        "resume": "auto",
        "data": {"class_path": "recipes.SFT", "init_args": {"sources": {str(work / "data"): 1}, "compile": False}},
        "train": {"global_batch_size": 8},  # the default of 32 would make only 6 steps of so little data
    }
    write_text(work / "sft.yaml", yaml.safe_dump(recipe))
    if not (work / "run" / "final").exists():
        run("litgpt", "pretrain", "--config", work / "sft.yaml")
    return work / "run" / "final"


def score(task: str, tuned: Path, base: str, data: Path, work: Path, limit: int) -> Path:
    out, files = work / f"{task}.json", {"stub": work / f"{task}.yaml", "instruction": work / f"{task}_asked.yaml"}
    for style, file in files.items():
        write_text(file, yaml.safe_dump(read_yaml(task_path(task)) | {"samples": 0, "style": style}))
    if not out.exists():
        tasks = ("--tasks", ",".join(map(str, files.values())), "--data", data / "evals", "--limit", limit)
        run("litkiln", "eval", tuned, "--against", base, *tasks, "--out", out)
    return out


def show(files: list[Path]) -> None:
    print("\n| Task | Rows | Metric | Before | After | Paired change | Verdict |\n|---|---|---|---|---|---|---|")
    for metric in ("pass@1", "syntax", "bits_per_byte"):
        for scores in (json.loads(file.read_bytes()) for file in files):
            for task, after in scores["results"].items():
                before, change = scores["against"]["results"][task], scores["against"]["changes"][task][metric]
                figures = [format_score(before, metric), format_score(after, metric), format_change(change, metric)]
                cells = [task, len(scores["per_row"][task][metric]), metric, *figures, change["verdict"]]
                print(f"| {' | '.join(map(str, cells))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("../shared/data"), help="has sft/code_alpaca_2k.json.gz and evals/")
    add("--out", type=Path, default=Path("out/sft-finding"))
    add("--model", default="HuggingFaceTB/SmolLM2-135M")
    add("--rows", type=int, help="train on the first N Python rows only")
    add("--limit", type=int, default=100, help="score each task's first N problems")
    args = parser.parse_args()
    tuned = tune(args.model, args.data, args.out, args.rows)
    show([score(task, tuned, args.model, args.data, args.out, args.limit) for task in TASKS])
    print(f"\nThe commands took {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]):,.0f} CPU seconds.")


if __name__ == "__main__":
    main()
