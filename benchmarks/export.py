"""Peak memory and time of `litkiln export`, beside stock LitGPT's converter, on a random model of a preset's shape.

Stock's converter writes one model.pth, and neither loads nor checks it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

from litkiln.files import write_json

STOCK = "import sys, pathlib, litgpt.scripts.convert_lit_checkpoint as c; c.convert_lit_checkpoint(*map(pathlib.Path, sys.argv[1:]))"  # noqa: E501
OURS = "import sys, export.command; export.command.main(sys.argv[1:])"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="Qwen2.5-0.5B", help="a LitGPT preset (default: %(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out/bench/export.json"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = f"{scratch}/final"
        # In a process of its own, because a child's peak starts from its parent's size.
        with get_context("spawn").Pool(1) as pool:
            size = pool.apply(save_random_model, (args.model, Path(checkpoint)))
        commands = {
            "imports alone": ["import export.parity, transformers.models.llama.modeling_llama"],
            "litgpt convert_from_litgpt": [STOCK, checkpoint, f"{scratch}/stock"],
            "litkiln export": [OURS, checkpoint, f"{scratch}/float32"],
            "litkiln export --dtype bfloat16": [OURS, checkpoint, f"{scratch}/bfloat16", "--dtype", "bfloat16"],
        }
        rows = {name: measure(command) for name, command in commands.items()}
    print(f"{args.model}: {size / 1e9:.2f} GB of float32 weights\n{'':34}peak GB  × weights  seconds")
    for name, row in rows.items():
        print(f"{name:34}{row['peak_bytes'] / 1e9:7.2f}{row['peak_bytes'] / size:11.2f}{row['seconds']:9.1f}")
    write_json(args.out, {"format_version": 1, "model": args.model, "weight_bytes": size, "results": rows})


def save_random_model(name: str, checkpoint: Path) -> int:
    import tokenizers
    import torch
    from litgpt import GPT
    from litgpt.utils import save_config

    from prepare.tokenizer import Tokenizer

    model = GPT.from_name(name)
    # Bytes, and as many made-up tokens as the preset's tokenizer has, so that only real padding rows are dropped.
    tokens = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    tokens += [f"token{number}" for number in range(model.config.vocab_size - len(tokens) - 1)] + ["<|end|>"]
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE({token: number for number, token in enumerate(tokens)}, []))
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    Tokenizer(bpe.to_str(), {"eos_token": "<|end|>"}).save(checkpoint)
    save_config(model.config, checkpoint)
    torch.save(model.state_dict(), checkpoint / "lit_model.pth")
    return sum(weight.nbytes for weight in model.parameters())


def measure(arguments: list[str]) -> dict[str, float]:
    """Resident memory of the whole process, with Python's libraries and the pages of mapped files."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return {"peak_bytes": usage.ru_maxrss * unit, "seconds": time.perf_counter() - started}


if __name__ == "__main__":
    main()
