"""`litkiln demo`: the steps of config_hub/systems/demo.yaml, and a sample of what the model writes."""

import argparse
import textwrap
from pathlib import Path

from litkiln import run
from litkiln.records import METRICS, read_metrics


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln demo",
        description="Prepare, train, score and export a tiny model, offline, in a few minutes.",
        epilog="Any other option goes to `litgpt pretrain`, as in --train.max_tokens 4000000.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: %(default)s")
    args, others = parser.parse_known_args(argv)
    out = args.out.expanduser()
    run.main(["demo", "--out", str(out), *others])
    if (out / "hf").exists():
        print(f"Model:  {out / 'hf'}")
    if sample := (read_metrics(out / "run" / METRICS) or [{}])[-1].get("sample"):
        printable = "".join(char if char.isprintable() or char == "\n" else " " for char in sample)
        print(f"\nThe model's way on from a few held-out tokens:\n\n{textwrap.indent(printable, '    ')}\n")
        print("A model this small picks up how Python looks, and cannot write code that works.")
