"""The `litkiln` command. Each subcommand is imported only when it runs, so that `--help` answers at once."""

import argparse
import atexit
import gc
import io
import sys
from importlib import import_module

from litkiln.errors import exit_on_user_error

# name: (module with a `main(argv)`, summary)
COMMANDS = {
    "demo": ("litkiln.demo", "run the whole pipeline, offline, in a few minutes"),
    "init": ("litkiln.init", "copy the recipes and make targets into a working folder"),
    "run": ("litkiln.run", "run a reference system, from its data to its report"),
    "prepare": ("prepare.command", "turn text into training shards"),
    "curate": ("prepare.curate.command", "filter, mask and deduplicate a corpus"),
    "plan": ("recipes.plan", "show what a recipe will cost, without training it"),
    "export": ("export.command", "turn a checkpoint into a verified Hugging Face folder"),
    "eval": ("evals.command", "score a model"),
    "report": ("evals.report", "draw runs and their scores on one HTML page"),
    "ablate": ("evals.ablate.command", "compare variants of a recipe over several seeds"),
}


def main(argv: list[str] | None = None) -> None:
    summaries = "\n".join(f"  {name:<9}{summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="litkiln",
        usage="litkiln COMMAND [--help] ...",
        description=f"commands:\n{summaries}",
        epilog="Training is LitGPT's own command: litgpt pretrain --config RECIPE",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    atexit.register(gc.freeze)  # or Python spends over a second collecting torch's objects on its way out
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without "±" must not cost a result
    try:
        with exit_on_user_error():
            import_module(COMMANDS[args.command][0]).main(args.arguments)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
