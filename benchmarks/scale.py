"""Every command on a small input and on a large one: CPU time, peak memory and the longest silence.

The inputs are made here, from the installed packages' source and a seeded generator. The models are minute, so that
what shows is litkiln's own work. Later rows use what earlier ones wrote: with `--work DIR`, `--only` repeats some.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from litkiln.cli import COMMANDS
from litkiln.files import write_json

# name: (command, unit, the small N, the large N). Each size has a folder of its own.
ROWS = {
    "prepare, new tokenizer": ("litkiln prepare code.jsonl --vocab-size 4096 --out new/code", "MB", 1, 100),
    "prepare, small files": ("litkiln prepare files --tokenizer tokenizer --out new/files", "files", 100, 100_000),
    "prepare --sft": ("litkiln prepare chats.jsonl --sft --tokenizer tokenizer --out new/chats", "rows", 100, 200_000),
    "curate": ("litkiln curate web.jsonl --out new/web --skip language,classifier,decontaminate", "pages", 100, 20_000),
    "plan": ("litkiln plan recipe.yaml", "chunks", 6, 6000),
    "pretrain": ("litgpt pretrain --config recipe.yaml", "steps", 30, 3000),
    "export": ("litkiln export model new/hf", "M weights", 14, 162),
    "eval, held-out": ("litkiln eval run/final --tasks heldout --source code.jsonl --limit {n}", "files", 3, 300),
    "eval, choices": ("litkiln eval run/final --tasks quiz.yaml --data .", "rows", 20, 20_000),
    "eval, code": ("litkiln eval run/final --tasks functions.yaml --data . --limit {n}", "problems", 16, 1640),
    "eval, math": ("litkiln eval run/final --tasks sums.yaml --data .", "rows", 20, 5000),
    "eval --samples": ("litkiln eval --samples samples.jsonl --tasks functions.yaml --data .", "samples", 160, 16_400),
    "eval, a run": ("litkiln eval run --tasks smoke_bpb", "snapshots", 2, 100),
    "report": ("litkiln report {runs} --out new/report.html", "runs", 1, 10),
}
# All but the first two are mistakes. Only the last, LitGPT's own command, should have to import torch.
QUICK = [
    "litkiln init new/init",
    "litkiln eval run --tasks smoke_bpb",  # every score is stored by now
    "litkiln prepare missing --vocab-size 4096 --out new/x",
    "litkiln prepare missing --sft --tokenizer tokenizer --out new/x",
    "litkiln curate missing --out new/x",
    "litkiln plan missing.yaml",
    "litkiln ablate missing.yaml",
    "litkiln export missing new/x",
    "litkiln eval missing --tasks smoke",
    "litkiln eval run --tasks piqa --data files",
    "litkiln eval run --tasks arc_esay",
    "litkiln report missing",
    "litgpt pretrain --config missing.yaml",
]
# Chunks of 4,096 tokens: the large corpus has as many as 100B tokens would.
SHARDS = "import prepare.writer as w; w.CHUNK_TOKENS = 4096; from litkiln.cli import main; main()"
MODEL = "import sys, pathlib, benchmarks.export as e; e.save_random_model(sys.argv[1], pathlib.Path(sys.argv[2]))"
SENTENCES = re.findall(r"[A-Z][a-z ,]{30,200}\.", " ".join(" ".join(topics.values()).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to run, by `NAME: SIZE`")
    parser.add_argument("--work", type=Path, metavar="DIR", help="a folder in which to keep the inputs")
    parser.add_argument("--out", type=Path, default=Path("out/bench/scale.json"))
    args = parser.parse_args()
    results = {}
    print("| Command: input | CPU s | Wall s | Peak MB | Longest silence, s |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for label, command, folder, succeeds in commands((args.work or Path(scratch)).absolute(), args.only):
            results[label] = figures = measure(command.split(), folder, succeeds)
            print(f"| {label} |", *(f"{figure:,.1f} |" for figure in figures.values()), flush=True)
    write_json(args.out, {"format_version": 1, "results": results})


def commands(work: Path, only: str) -> Iterator[tuple[str, str, Path, bool]]:
    """Each wanted row's label, command and folder, and whether it should succeed. Its inputs are ready."""
    for name, (command, unit, *sizes) in ROWS.items():
        for size, n in enumerate(sizes):
            if re.search(only, label := f"{name}: {n:,} {unit}"):
                folder = work / ("small", "large")[size]
                make_ready(name, folder, {name: row[2:][size] for name, row in ROWS.items()})
                yield label, command.format(n=n, runs=" ".join(f"runs/{k}" for k in range(n))), folder, True
    for command in [*(f"litkiln {name} --help" for name in COMMANDS), *QUICK]:
        if re.search(only, label := f"`{command}`"):
            yield label, command, work / "small", command not in QUICK[2:]


def measure(argv: list[str], folder: Path, succeeds: bool = True) -> dict[str, float]:
    """With its workers' time, and the memory of the largest process. Silence is on both streams, through a pipe."""
    times, lines = [time.monotonic()], []
    program = str(Path(sys.executable).with_name(argv[0]))
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([program, *argv[1:]], cwd=folder, env=os.environ | {"PYTHONUNBUFFERED": "1"}, **pipes) as run:
        for line in run.stdout or []:
            times.append(time.monotonic())
            lines.append(line.decode())
        _, status, usage = os.wait4(run.pid, 0)
    times.append(time.monotonic())
    if (status == 0) != succeeds or "Traceback" in "".join(lines):
        raise SystemExit(f"{' '.join(argv)} ended unexpectedly:\n{''.join(lines[-30:])}")
    return {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "seconds": times[-1] - times[0],
        "peak_mb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        "longest_silence": max(after - before for before, after in pairwise(times)),
    }


def make_ready(name: str, folder: Path, n: dict[str, int]) -> None:
    """Heavy work goes to other processes, because a child's peak memory starts from its parent's size."""
    if not (folder / "recipe.yaml").exists():
        write_text_inputs(folder, n)
        write_tasks(folder, n)
        write_recipe(folder, n)
    shutil.rmtree(folder / "new", ignore_errors=True)
    if name == "pretrain":
        shutil.rmtree(folder / "run", ignore_errors=True)
    elif name == "export" and not (folder / "model").exists():
        preset, home = f"pythia-{'14m' if n[name] == 14 else '160m'}", Path(__file__).parents[1]
        measure(["python", "-c", MODEL, preset, str(folder / "model")], home)
    elif name.startswith("eval") and name != "eval --samples":
        # Stored scores would spare it the work. The quiz's are kept for the report.
        if (scores := folder / "run/scores/final.json").exists() and "quiz" in read(scores)["results"]:
            scores.replace(folder / "quiz-scores.json")
        shutil.rmtree(scores.parent, ignore_errors=True)
    elif name == "report" and not (folder / "runs").exists():
        write_runs(folder, n[name])


def write_text_inputs(folder: Path, n: dict[str, int]) -> None:
    rng = random.Random(0)

    def prose(sentences: int) -> str:
        return " ".join(rng.choices(SENTENCES, k=sentences))

    for number in range(n["prepare, small files"]):
        (file := folder / f"files/{number // 1000}/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(prose(10))
    write_rows(folder / "code.jsonl", source_files(n["prepare, new tokenizer"] * 10**6))
    write_rows(folder / "chats.jsonl", ({"prompt": prose(2), "answer": prose(4)} for _ in range(n["prepare --sft"])))
    pages = ({"url": str(k), "text": "\n".join(prose(3) for _ in range(8))} for k in range(n["curate"]))
    write_rows(folder / "web.jsonl", pages)
    questions = ({"q": prose(2), "options": rng.sample(SENTENCES, 4), "a": k % 4} for k in range(n["eval, choices"]))
    write_rows(folder / "quiz.jsonl", questions)


def source_files(size: int) -> Iterator[dict[str, str]]:
    for parent, folders, names in os.walk(sysconfig.get_path("purelib")):
        folders.sort()
        for name in sorted(name for name in names if name.endswith(".py")):
            yield {"text": (text := Path(parent, name).read_text(errors="replace"))}
            if (size := size - len(text)) <= 0:
                return


def write_tasks(folder: Path, n: dict[str, int]) -> None:
    problems = range(n["eval, code"])
    stub = {"entry_point": "f", "canonical_solution": "    return x\n", "test": "def check(f):\n    assert f(1) == 1"}
    rows = ({"task_id": k, "prompt": f'def f(x):\n    """Return x, not {k}."""\n', **stub} for k in problems)
    write_rows(folder / "functions.jsonl", rows)
    answers = ((k % len(problems), f"    return x + {k % 2}  # {k}\n") for k in range(n["eval --samples"]))
    write_rows(folder / "samples.jsonl", ({"task_id": k, "completion": code} for k, code in answers))
    write_rows(folder / "sums.jsonl", ({"q": f"What is {k} and 7?", "a": k + 7} for k in range(n["eval, math"])))
    math = {"question": "Q: {{ q }}\nA:", "solution": " {{ a }}", "answer": "{{ a }}", "stop": ["Q:"]}
    tasks: dict[str, Any] = {
        "quiz": {"kind": "choice", "context": "{{ q }}", "choices": "options", "answer": "a"},
        "functions": {"kind": "code", "samples": 2, "max_new_tokens": 24},
        "sums": {"kind": "math", "examples": {"file": "sums.jsonl"}, "max_new_tokens": 8, **math},
    }
    for name, task in tasks.items():
        write_json(folder / f"{name}.yaml", task | {"data": {"file": f"{name}.jsonl"}})


def write_recipe(folder: Path, n: dict[str, int]) -> None:
    tokenizer = {"vocab_size": 512, "sample_bytes": 500_000}
    sources = {"shards": {"path": "code.jsonl", "max_tokens": 4096 * n["plan"]}}
    write_json(folder / "corpus.yaml", {"out": ".", "tokenizer": tokenizer, "sources": sources})
    measure(["python", "-c", SHARDS, "prepare", "--config", "corpus.yaml"], folder)
    model = {"name": "minute", "n_layer": 1, "n_head": 2, "n_embd": 32, "block_size": 128, "vocab_size": 512}
    steps, every = n["pretrain"], n["pretrain"] // n["eval, a run"]
    stage = {"sources": {"shards": 1}, "compile": False, "decay_fraction": 0}
    recipe = {
        "model_name": "minute",
        "model_config": model,
        "out_dir": "run",
        "data": {"class_path": "recipes.Pretrain", "init_args": stage},
        "train": {"max_steps": steps, "global_batch_size": 2, "save_interval": every},
        "eval": {"interval": every, "max_iters": 1, "max_new_tokens": 4},
    }
    write_json(folder / "recipe.yaml", recipe)


def write_runs(folder: Path, count: int) -> None:
    """The trained run, repeated to 1,000 or 100,000 steps, with the quiz's scores on 3 snapshots."""
    row = json.loads((folder / "run/metrics.jsonl").read_text().splitlines()[0])
    scores, steps, rng = read(folder / "quiz-scores.json"), 1000 * count**2, random.Random(0)
    for number in range(count):
        run = folder / f"runs/{number}"
        write_json(run / "run.json", read(folder / "run/run.json") | {"id": str(number)})
        rows = (row | {"step": k, "tokens": 256 * k, "loss": 3 + rng.random()} for k in range(1, steps + 1))
        write_rows(run / "metrics.jsonl", rows)
        for step in (steps // 4, steps // 2, steps):
            for values in scores["per_row"]["quiz"].values():
                values[:1000] = [rng.randrange(2) for _ in values[:1000]]
            scores["model"] |= {"step": step, "tokens": 256 * step}
            (run / "scores").mkdir(exist_ok=True)
            (run / f"scores/step-{step:08d}.json").write_text(json.dumps(scores))


def write_rows(file: Path, rows: Iterable[dict[str, Any]]) -> None:
    with file.open("w", encoding="utf-8") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in rows)


def read(file: Path) -> Any:
    return json.loads(file.read_bytes())


if __name__ == "__main__":
    main()
