"""`litkiln demo`: every step of the pipeline, offline, on the text of Python's standard library."""

import argparse
import contextlib
import json
import textwrap
from pathlib import Path

from evals.sandbox import check_sandbox
from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from litkiln.progress import say
from litkiln.settings import config_hub_path


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln demo",
        description="Prepare, train, score and export a tiny model, offline, in a few minutes.",
        epilog="Any other option goes to `litgpt pretrain`, as in --train.max_tokens 4000000.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default: %(default)s")
    args, overrides = parser.parse_known_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(args.out):
        say("[1/5] Preparing the standard library's code and documentation")
        litkiln(["prepare", "--config", str(config_hub_path("prepare", "demo.yaml"))])
        say("\n[2/5] Training")
        from recipes.recipe import read_recipe
        from recipes.train import train

        train(read_recipe(["--config", str(config_hub_path("pretrain", "demo.yaml")), "--out_dir", "run", *overrides]))
        say("\n[3/5] Scoring")  # before the export, so that its model card has the scores
        litkiln(["eval", "run", "--tasks", "heldout"])
        try:
            check_sandbox()
        except UserError as refusal:
            say(f"{refusal} The demo goes on without code scores.")
        else:
            litkiln(["eval", "run/final", "--tasks", "smoke"])
        say("\n[4/5] Exporting")
        litkiln(["export", "run", "hf"])
        say("\n[5/5] Drawing the report")
        litkiln(["report", "run", "--out", "report.html"])
        sample = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1]).get("sample", "")

    printable = "".join(char if char.isprintable() or char == "\n" else " " for char in sample)
    print(f"\nThe model's way on from a few held-out tokens:\n\n{textwrap.indent(printable, '    ')}\n")
    print("A model this small picks up how Python looks, and cannot write code that works.")
    print(f"Model:  {args.out / 'hf'}\nReport: {args.out / 'report.html'}")
