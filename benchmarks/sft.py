"""Examples a second in SFT: `litgpt finetune_full` beside `recipes.SFT`.

Both train one epoch from the same checkpoint, with AdamW, on the same examples in the same template, with loss on the
replies and about as many examples a step. Stock gets the fastest of several micro-batch sizes: small ones pad less.
On a CPU litkiln also runs as two processes on the same cores. Stock cannot: its only strategy, FSDP, needs GPUs.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks.training import hardware, in_rounds, prepare_corpus, ratio, timed
from litkiln.cli import main as litkiln
from litkiln.files import write_json
from prepare.executors import cores
from prepare.sft.packing import unpack
from prepare.shards import Shards
from prepare.tokenizer import load_tokenizer
from recipes.depth import BLOCK

FILES = ("code_alpaca_2k.json.gz", "alpaca_en_sample.json.gz")
LENGTH, VOCABULARY, EXAMPLES_PER_STEP = 512, 16384, 64
MODELS = {
    "small": {"n_layer": 4, "n_head": 4, "n_embd": 256, "intermediate_size": 768},
    "mork-2": {"n_layer": 12, "n_head": 12, "n_embd": 768, "intermediate_size": 2048},
}
ADAMW = {"class_path": "torch.optim.AdamW", "init_args": {"lr": 1e-4}}


def base_checkpoint(work: Path, model: str, data: Path) -> str:
    sources = {"web": {"path": ["{data}/text/c4_en_train_sample.jsonl.gz"]}, "code": {"path": ["stdlib://code"]}}
    prepare_corpus(work / "data", sources, VOCABULARY, data)
    stage = {"sources": {str(work / "data" / "web"): 1}, "compile": False}
    recipe = {
        "model_name": model,
        "model_config": {"name": model, "block_size": LENGTH, "vocab_size": VOCABULARY} | MODELS[model] | BLOCK,
        "out_dir": str(work / "base"),
        "data": {"class_path": "recipes.Pretrain", "init_args": stage},
        "train": {"max_tokens": LENGTH, "global_batch_size": 1},
        "eval": {"max_iters": 1},
        "devices": 1,
    }
    timed({"base": recipe})
    return str(work / "base" / "final")


def as_text(folder: Path) -> list[dict[str, str]]:
    """The examples that preparation kept, for stock."""
    stream, tokenizer, examples = Shards(folder).train, load_tokenizer(folder / "tokenizer"), []
    tokens, is_target, is_first = unpack(stream.windows([0], len(stream))[0])
    for ids, reply in zip(*(np.split(array, is_first.nonzero()[0]) for array in (tokens, is_target)), strict=True):
        if reply.any():
            examples.append({"instruction": tokenizer.decode(ids[~reply]), "output": tokenizer.decode(ids[reply][:-1])})
    return examples


def main() -> None:
    on_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="sample data, with sft/ and text/")
    parser.add_argument("--model", choices=MODELS, default="mork-2" if on_gpu else "small")
    parser.add_argument("--examples", type=int, default=3000 if on_gpu else 1040)
    parser.add_argument("--micro-batch-sizes", type=int, nargs="+", default=[16, 32, 64] if on_gpu else [1, 2, 4])
    parser.add_argument("--rounds", type=int, default=1 if on_gpu else 5)
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    rows = [row for name in FILES for row in json.loads(gzip.decompress((args.data / "sft" / name).read_bytes()))]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        base = base_checkpoint(work, args.model, args.data)
        write_json(work / "rows.json", random.Random(0).sample(rows, min(args.examples, len(rows))))
        options = ["--tokenizer", base, "--out", str(work / "sft"), "--block-size", str(LENGTH)]
        litkiln(["prepare", str(work / "rows.json"), "--sft", *options, "--decontaminate", "none"])
        examples, blocks = as_text(work / "sft"), len(Shards(work / "sft").train) // LENGTH
        write_json(work / "stock" / "train.json", examples)
        write_json(work / "stock" / "val.json", examples[:2])

        shared: dict[str, Any] = {"devices": 1, "optimizer": ADAMW, "logger_name": "csv"}
        shared["precision"] = "bf16-mixed" if on_gpu else "32-true"
        stock_data = {"json_path": str(work / "stock"), "mask_prompt": True, "num_workers": 2 * on_gpu}
        stock_data["prompt_style"] = {"class_path": "litgpt.prompts.Default"}
        stock = shared | {"checkpoint_dir": base, "data": {"class_path": "litgpt.data.JSON", "init_args": stock_data}}
        stock["eval"] = {"final_validation": False}
        sides = {}
        for size in args.micro_batch_sizes:
            train = {"epochs": 1, "global_batch_size": EXAMPLES_PER_STEP, "micro_batch_size": size}
            sides[f"stock, micro-batch {size}"] = stock | {"train": train, "out_dir": str(work / f"stock-{size}")}

        blocks_per_step = 8 * max(1, round(EXAMPLES_PER_STEP * blocks / len(examples) / 8))
        ours = shared | {
            "model_name": "sft",
            "initial_checkpoint_dir": base,
            "data": {"class_path": "recipes.SFT", "init_args": {"sources": {str(work / "sft"): 1}}},
            "train": {"global_batch_size": blocks_per_step, "micro_batch_size": blocks_per_step if on_gpu else 4},
            "eval": {"max_iters": 1, "max_new_tokens": 0},
        }
        for devices in [1] if on_gpu or cores() == 1 else [1, 2]:
            own = {"devices": devices, "out_dir": str(work / f"litkiln-{devices}")}
            sides[f"litkiln, --devices {devices}"] = ours | own
        timings = in_rounds(sides, args.rounds)

    per_step = {"stock": EXAMPLES_PER_STEP, "litkiln": blocks_per_step * len(examples) / blocks}
    rates = {name: [per_step[name.partition(",")[0]] / run.step_seconds for run in timings[name]] for name in sides}
    best_stock = max((rates[name] for name in sides if name.startswith("stock")), key=median)
    print(f"{len(examples):,} examples, model {args.model}, on {hardware()}")
    for name, rate in rates.items():
        seconds = median(run.seconds for run in timings[name])
        print(f"{name:<24}{median(rate):9.1f} examples/s  {ratio(rate, best_stock)} {seconds:7.1f} s in all")
    write_json(args.out / "sft.json", {"hardware": hardware(), "model": args.model, "examples_per_second": rates})


if __name__ == "__main__":
    main()
