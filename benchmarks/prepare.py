"""`litkiln prepare` beside the usual litdata script and datatrove, and its memory as the input grows tenfold.

The text is the installed packages' source, each file once. Every figure is a whole process's wall time. Start-up is
the same command's time on a few bytes in as many files, and is subtracted on both sides.
"""

import argparse
import json
import os
import shutil
import statistics
import string
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from litkiln.files import write_json
from litkiln.progress import say
from prepare.bpe import train_bpe
from prepare.config import NewTokenizer
from prepare.executors import cores
from prepare.shards import Shards
from prepare.tokenizer import Tokenizer, load_tokenizer

HUB_IDS = {
    "gpt2": "openai-community/gpt2",
    "qwen2.5": "Qwen/Qwen2.5-0.5B",
    "olmo": "allenai/gpt-neox-olmo-dolma-v1_5",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
}
NAMES = ["trained", *HUB_IDS]
LITKILN = [sys.executable, "-c", "from litkiln.cli import main; main()", "prepare"]


def source_files(size: float) -> list[str]:
    paths = Path(sysconfig.get_path("purelib")).rglob("*")
    paths = (path for path in paths if path.suffix in (".py", ".pyi", ".h", ".hpp") and path.is_file())
    texts: dict[str, None] = {}
    for path in sorted(paths, key=lambda path: xxhash.xxh3_64_intdigest(f"{path.parent.name}/{path.name}".encode())):
        with suppress(UnicodeDecodeError):
            text = path.read_text(encoding="utf-8")
            if text.strip() and text not in texts:
                texts[text] = None
                size -= len(text.encode())
        if size <= 0:
            return list(texts)
    raise SystemExit(f"The installed packages are {size / 1e6:.0f} MB short of that much source. Lower --megabytes.")


def write_parquet(texts: list[str], folder: Path) -> Path:
    """Files of equal size, as many for each core, so that no worker of any tool waits for another."""
    folder.mkdir()
    count, by_size = 4 * cores(), sorted(texts, key=len)
    for number in range(count):
        share = sorted(by_size[number::count], key=lambda text: xxhash.xxh3_64_intdigest(text.encode()))
        pq.write_table(pa.table({"text": share}), folder / f"{number}.parquet", row_group_size=1000)
    return folder


def command(tool: str, text: Path, tokenizer: Path, out: Path) -> list[Any]:
    shutil.rmtree(out, ignore_errors=True)
    if tool == "litkiln":
        return [*LITKILN, text, "--tokenizer", tokenizer, "--out", out]
    return [sys.executable, "-m", "benchmarks.prepare_peers", tool, text, tokenizer, out]


def run(arguments: list[Any], watch_memory: bool = False) -> tuple[float, float]:
    """Seconds, and the peak of the resident memory of the process and its children together, in MB."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        caches = {
            "DATA_OPTIMIZER_CACHE_FOLDER": f"{scratch}/chunks",
            "DATA_OPTIMIZER_DATA_CACHE_FOLDER": f"{scratch}/in",
        }
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(arguments, stdout=log, stderr=subprocess.STDOUT, env=os.environ | caches)
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            time.sleep(0.05)
        if process.wait():
            log.seek(0)
            raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{log.read()[-3000:]}")
        return time.perf_counter() - started, peak / 1e6


def documents(tool: str, out: Path, tokenizer: Tokenizer) -> Counter[int]:
    """A hash of each document's ids. The tools write them in different orders."""

    def streams() -> Iterator[np.ndarray]:
        if tool == "litkiln":
            shards = Shards(out)
            yield from (stream.windows([0], len(stream))[0] for stream in (shards.train, shards.val))
        elif tool == "litdata":
            for chunk in json.loads((out / "index.json").read_bytes())["chunks"]:
                yield np.fromfile(out / chunk["filename"], np.int32, offset=4 * (chunk["chunk_size"] + 2))
        else:
            yield from (
                np.fromfile(p, np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32) for p in out.glob("*.ds")
            )

    pieces = (piece for ids in streams() for piece in np.split(ids, np.flatnonzero(ids == tokenizer.eos_id) + 1))
    return Counter(xxhash.xxh3_64_intdigest(piece.astype(np.int32).data) for piece in pieces if len(piece))


def speed(name: str, tokenizer: Tokenizer, tools: list[str], size: float, work: Path) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    ids = {}
    for tool in tools:
        say(f"{name}: {tool}")
        repeats = 3 if tool == "litkiln" else 1  # a run of seconds is noisier than one of minutes
        startup, whole = (
            statistics.median(run(command(tool, work / text, work / name, work / "out"))[0] for _ in range(repeats))
            for text in ("few", "text")
        )
        ids[tool] = documents(tool, work / "out", tokenizer)
        rate = size / 1e6 / (whole - startup) if whole > startup else float("nan")
        row = {"tokenizer": name, "tool": tool, "seconds": whole, "startup": startup, "mb_per_second": rate}
        rows.append(row | {"same_ids": ids[tool] == ids["litkiln"]})
    for row in rows[1:]:
        row["speedup"] = rows[0]["mb_per_second"] / row["mb_per_second"]
        row["speedup_whole_process"] = row["seconds"] / rows[0]["seconds"]
    return rows


def write_one_file(texts: list[str], copies: int, path: Path) -> None:
    """Each copy has its letters rotated, so that its words are new to the encoder's cache, as in a real corpus."""
    letters = string.ascii_lowercase
    rotations = (str.maketrans(letters, letters[n % 26 :] + letters[: n % 26]) for n in range(copies))
    tables = ([text.translate(rotation) for text in texts] for rotation in rotations)
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, pa.schema({"text": pa.string()})) as writer:
            for table in tables:
                writer.write_table(pa.table({"text": table}))
        return
    with path.open("w", encoding="utf-8") as file:
        for table in tables:
            file.writelines(json.dumps({"text": text}) + "\n" if path.suffix == ".jsonl" else text for text in table)


def memory(texts: list[str], size: float, name: str, formats: list[str], work: Path) -> list[dict[str, Any]]:
    rows = []
    for suffix in formats:
        for copies in (1, 5, 10):  # the middle size shows where the encoder's cache has filled
            say(f"memory: one {suffix} file of {copies * size / 1e6:.0f} MB")
            path = work / f"one.{suffix}"
            write_one_file(texts, copies, path)
            seconds, peak = run(command("litkiln", path, work / name, work / "out"), watch_memory=True)
            rows.append(
                {"tokenizer": name, "format": suffix, "mb": copies * size / 1e6, "seconds": seconds, "peak_mb": peak}
            )
            path.unlink()
    return rows


def show(results: dict[str, Any]) -> None:
    print(f"\n{results['megabytes']:.0f} MB in {results['documents']:,} documents, on {results['cores']} cores")
    print("tokenizer  tool       whole s  start-up s     MB/s  litkiln is  whole process  same ids")
    for row in results["speed"]:
        line = "{tokenizer:<11}{tool:<10}{seconds:>8.1f}{startup:>12.1f}{mb_per_second:>9.1f}"
        line += "{speedup:>11.1f}x{speedup_whole_process:>14.1f}x  {same_ids}" if "speedup" in row else ""
        print(line.format(**row))
    for row in results["memory"]:
        print("one {format} file of {mb:.0f} MB, {tokenizer}: peak {peak_mb:.0f} MB, {seconds:.1f} s".format(**row))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prepare", description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--tokenizers", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--litdata", nargs="*", choices=NAMES, default=NAMES, help="those to run the usual script with")
    parser.add_argument("--datatrove", nargs="*", choices=NAMES, default=["gpt2"], help="those to run datatrove with")
    parser.add_argument("--memory", nargs="*", choices=["parquet", "jsonl", "txt"], default=["parquet", "jsonl"])
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="its tokenizers/NAME, if there, replaces the hub's"
    )
    parser.add_argument("--out", type=Path, default=Path("out/bench/prepare.json"))
    args = parser.parse_args()

    texts, tokenizers = source_files(1.1 * args.megabytes * 1e6), {}
    for name in args.tokenizers:
        if name == "trained":
            tokenizers[name] = train_bpe(iter(texts[::10]), NewTokenizer(vocab_size=16384))
        else:
            local = args.data / "tokenizers" / name
            tokenizers[name] = load_tokenizer(local if local.is_dir() else HUB_IDS[name])
    # The peers turn a special token's string into that token and litkiln does not, so such files are left out.
    special = {token for tokenizer in tokenizers.values() for token in tokenizer.special_tokens}
    texts = [text for text in texts if "<" not in text or not any(token in text for token in special)]
    sizes = np.cumsum([len(text.encode()) for text in texts])
    texts = texts[: sizes.searchsorted(args.megabytes * 1e6) + 1]
    size = int(sizes[len(texts) - 1])

    results: dict[str, Any] = {"megabytes": size / 1e6, "documents": len(texts), "cores": cores(), "speed": []}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out.parent.absolute()) as scratch:
        work = Path(scratch)
        write_parquet(texts, work / "text")
        write_parquet([f"x = {number}\n" for number in range(500)], work / "few")
        for name, tokenizer in tokenizers.items():
            tokenizer.save(work / name)
            tools = ["litkiln", *(peer for peer in ("litdata", "datatrove") if name in getattr(args, peer))]
            results["speed"] += speed(name, tokenizer, tools, size, work)
        largest = max(tokenizers, key=lambda name: tokenizers[name].vocab_size)
        results["memory"] = memory(texts, size, largest, args.memory, work)
    write_json(args.out, results)
    show(results)
    if not all(row["same_ids"] for row in results["speed"]):
        raise SystemExit("The ids differ.")


if __name__ == "__main__":
    main()
