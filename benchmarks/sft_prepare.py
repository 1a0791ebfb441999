"""SFT preparation: its time and memory, and how many planted MBPP problems it catches.

    python -m benchmarks.sft_prepare --data DIR [--examples 100000]

DIR holds evals/mbpp.jsonl.gz, evals/sanitized-mbpp.json.gz, sft/ and tokenizers/olmo.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks.planted import KINDS, plant
from litkiln.files import write_json
from prepare.command import main as prepare
from prepare.readers import read_rows
from prepare.sft.conversations import Columns, to_conversation

TUNED_FROM = 601  # the thresholds were chosen on MBPP's task ids from here on, and on the clean files' odd rows


def read(path: Path) -> list[dict[str, Any]]:
    return [row for _, row in read_rows(path)]


def write(path: Path, rows: Iterator[dict[str, Any]] | list[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def arguments(rows: Path, data: Path, tasks: str, block_size: int) -> list[str]:
    options = {"tokenizer": data / "tokenizers/olmo", "out": rows.with_suffix(""), "data": data / "evals"}
    options |= {"decontaminate": tasks, "block-size": block_size}  # type: ignore[dict-item]
    return [str(rows), "--sft", *(f"--{key}={value}" for key, value in options.items())]


def planted_rows(data: Path) -> dict[str, list[dict[str, Any]]]:
    """Problems that took no part in choosing the thresholds, by disguise."""
    rng = random.Random(1)
    problems = {row["task_id"]: row for row in read(data / "evals/mbpp.jsonl.gz") if row["task_id"] < TUNED_FROM}
    with warnings.catch_warnings(action="ignore"):  # MBPP's code has stray backslashes
        rows = {kind: [plant(problem, kind, rng) for problem in problems.values()] for kind in KINDS}
        # Where the authors of sanitized MBPP put a problem in other words, those are used, and no rule of ours.
        rows["reworded by MBPP's authors, renamed"] = [
            plant({"text": row["prompt"], "code": row["code"]}, "reworded, renamed", rng)
            | {"instruction": row["prompt"]}
            for row in read(data / "evals/sanitized-mbpp.json.gz")
            if row["task_id"] in problems and row["prompt"] != problems[row["task_id"]]["text"]
        ]
    # Model-written from the statements of 40 random test problems, without sight of their solutions.
    rows["reworded freely, solved anew"] = read(Path(__file__).with_name("mbpp_rewritten.jsonl"))
    return rows


def detection(data: Path, scratch: Path) -> dict[str, dict[str, float]]:
    """The share of each kind of row that is dropped as contaminated, by Mork-2's rules and by all of ours."""
    kinds = planted_rows(data) | {f"clean: {path.name}": read(path)[1::2] for path in sorted((data / "sft").iterdir())}
    labels = [kind for kind, rows in kinds.items() for _ in rows]
    mixed = write(scratch / "planted.jsonl", [row for rows in kinds.values() for row in rows])
    prepare([*arguments(mixed, data, "mbpp", 8192), "--workers=1"])
    drops = [(labels[row["row"] - 1], row["reason"]) for row in read(scratch / "planted/dropped.jsonl")]
    ours = Counter(kind for kind, reason in drops if reason.startswith("benchmark_"))
    disguised = Counter(kind for kind, reason in drops if reason == "benchmark_in_disguise")
    return {
        kind: {"rows": len(rows), "mork_2": (ours - disguised)[kind] / len(rows), "litkiln": ours[kind] / len(rows)}
        for kind, rows in kinds.items()
    }


def many_rows(data: Path, count: int) -> Iterator[dict[str, Any]]:
    """The real rows over and over, each with a number in its prompt so that none is a duplicate."""
    real = [to_conversation(row, Columns()) for path in sorted((data / "sft").iterdir()) for row in read(path)]
    for number in range(count):
        first, *rest = real[number % len(real)]
        yield {"messages": [first | {"content": f"{first['content']} (Exercise {number})"}, *rest]}


def speed(data: Path, scratch: Path, count: int, tasks: str) -> dict[str, float]:
    """The whole command on one file, start-up included. Memory is the sum over its processes."""
    rows = write(scratch / f"{count}.jsonl", many_rows(data, count))
    command = [sys.executable, "-c", "from litkiln.cli import main; main()", "prepare"]
    started, before, peak = time.perf_counter(), psutil.Process().cpu_times(), 0
    with psutil.Popen([*command, *arguments(rows, data, tasks, 512)]) as process:
        while process.poll() is None:
            try:
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
    seconds, after = time.perf_counter() - started, psutil.Process().cpu_times()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    train = json.loads((rows.with_suffix("") / "manifest.json").read_bytes())["splits"]["train"]
    return {
        "examples": count,
        "input_mb": rows.stat().st_size / 1e6,
        "seconds": seconds,
        "cpu_seconds": after.children_user + after.children_system - before.children_user - before.children_system,
        "peak_mb": peak / 1e6,
        "percent_full": 100 * train["example_tokens"] / train["tokens"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--examples", type=int, default=100_000, help="a tenth of this is run too, to show growth")
    parser.add_argument("--tasks", default="smoke,mid,mbpp,humaneval", help="to decontaminate with, when timing")
    parser.add_argument("--out", type=Path, default=Path("out/bench/sft_prepare.json"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        caught = detection(args.data, Path(scratch))
        runs = [speed(args.data, Path(scratch), count, args.tasks) for count in (args.examples // 10, args.examples)]
    write_json(args.out, {"detection": caught, "speed": runs})
    print(f"\n{'dropped as contaminated':<40}{'rows':>8}{'Mork-2':>10}{'litkiln':>10}")
    for kind, shares in caught.items():
        print(f"{kind:<40}{shares['rows']:>8}{shares['mork_2']:>10.1%}{shares['litkiln']:>10.1%}")
    print("\n" + "".join(f"{key:>14}" for key in runs[0]))
    for run in runs:
        print("".join(f"{round(value, 1):>14,}" for value in run.values()))


if __name__ == "__main__":
    main()
