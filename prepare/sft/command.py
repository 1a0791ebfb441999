"""`litkiln prepare --sft`: chat or instruction data to packed examples."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import get_args

from litkiln.errors import UserError
from litkiln.settings import read_settings
from prepare.command import given, prepare_corpus, with_options
from prepare.config import Corpus, Format, Source


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln prepare",
        usage="%(prog)s INPUT... --sft --tokenizer NAME --out DIR [options]\n       %(prog)s --sft --config FILE",
        description="Filter chat or instruction data, and pack it for recipes.SFT. The usual columns are recognised.",
    )
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="files, folders, globs or URLs")
    add("--sft", action="store_true", help=argparse.SUPPRESS)
    add("--config", type=Path, metavar="FILE", help="a mix, such as config_hub/prepare/mork-2-sft.yaml")
    add("--tokenizer", metavar="NAME", help="a checkpoint's or tokenizer's folder, or a model on the Hugging Face hub")
    add("--out", type=Path, metavar="DIR", help="the folder to write")
    add("--block-size", type=int, metavar="N", help="longer rows are dropped (default: 1024, or less to fit the model)")
    add("--column", metavar="NAME", help="the column that holds lists of messages")
    add("--prompt-column", action="append", metavar="NAME", help="may be repeated, to join several")
    add("--reply-column", action="append", metavar="NAME", help="may be repeated, to take the first that is not empty")
    add("--decontaminate", metavar="A,B", help="tasks to keep out, or `none` (default: all that need no download)")
    add("--data", metavar="DIR", help="a folder of task files, as for litkiln eval")
    add("--format", choices=get_args(Format), help="(default: from each file's name)")
    add("--val-fraction", type=float, metavar="F", help="share of prompts held out (default: 0.02)")
    add("--workers", type=int, metavar="N", help="processes (default: one a core)")
    prepare_corpus(_corpus(parser.parse_intermixed_args(argv)))


def _corpus(args: argparse.Namespace) -> Corpus:
    """The mix that the file or the inputs describe, with the other options laid over it."""
    columns = given(messages=args.column, prompt=args.prompt_column, reply=args.reply_column)
    if args.config and not (args.inputs or columns or args.format):
        corpus = read_settings(args.config, Corpus)
    elif args.inputs and args.tokenizer and args.out and not args.config:
        source = Source(args.inputs, format=args.format, sft={"columns": columns})
        corpus = Corpus(args.out, args.tokenizer, {"": source}, val_fraction=0.02)
    else:
        raise UserError("Give either INPUT... with --tokenizer, --out and any columns, or --config FILE. See --help.")
    tasks = args.decontaminate and [task.strip() for task in args.decontaminate.split(",") if task.strip() != "none"]
    sft = (corpus.sft or {}) | given(block_size=args.block_size, decontaminate=tasks, benchmarks=args.data)
    return with_options(replace(corpus, sft=sft), args)
