"""`litkiln prepare`: text to training shards."""

import argparse
from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from litkiln.errors import UserError
from litkiln.progress import Progress
from litkiln.settings import read_settings
from prepare.config import Corpus, Format, NewTokenizer, Source, check_paths


def main(argv: list[str]) -> None:
    if "--sft" in argv:
        return import_module("prepare.sft.command").main(argv)
    parser = argparse.ArgumentParser(
        prog="litkiln prepare",
        usage="%(prog)s INPUT... (--tokenizer NAME | --vocab-size N) --out DIR [options]\n"
        "       %(prog)s --config FILE [options]",
        description="Turn text into training shards. A rerun does only what is left to do.",
        epilog="For chat or instruction data, see: litkiln prepare --sft --help",
    )
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="files, folders, globs or URLs")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a corpus, such as config_hub/prepare/demo.yaml")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--tokenizer", metavar="NAME", help="a tokenizer's folder, or a model on the Hugging Face hub")
    either.add_argument("--vocab-size", type=int, metavar="N", help="train a tokenizer of this size on the text")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the folder to write")
    parser.add_argument("--column", metavar="NAME", help="the column that holds the text (default: text)")
    parser.add_argument("--format", choices=get_args(Format), help="(default: from each file's name)")
    parser.add_argument("--val-fraction", type=float, metavar="F", help="share of documents held out (default: 0.01)")
    parser.add_argument("--max-tokens", type=count, metavar="N", help="stop each source after this many, such as 1e9")
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: up to one for two cores)")
    prepare_corpus(_corpus(parser.parse_intermixed_args(argv)))


def prepare_corpus(corpus: Corpus) -> None:
    check_paths([path for source in corpus.sources.values() for path in source.paths])
    from prepare.bpe import corpus_tokenizer
    from prepare.text import prepare_text
    from prepare.writer import check_ours

    if corpus.sft is not None and not isinstance(corpus.tokenizer, str):
        raise UserError("SFT data needs the tokenizer of the model to tune. Name its folder as `tokenizer`.")
    for name, source in corpus.sources.items() if corpus.sft is None else ():
        check_ours(corpus.out / name)
        if source.sft is not None:
            raise UserError(f"The source {name} has `sft` settings, so the file needs a top-level `sft:` key too.")
    with Progress(f"preparing {corpus.out}"):
        tokenizer = corpus_tokenizer(corpus)
        if corpus.sft is not None:
            return import_module("prepare.sft.mix").prepare_sft(corpus, tokenizer)
        for name in corpus.sources:
            prepare_text(corpus, name, tokenizer)


def _corpus(args: argparse.Namespace) -> Corpus:
    """The corpus that the file or the inputs describe, with the other options laid over it."""
    if args.config and not args.inputs:
        corpus = read_settings(args.config, Corpus)
    elif args.inputs and (args.tokenizer or args.vocab_size is not None) and args.out and not args.config:
        corpus = Corpus(args.out, args.tokenizer, {"": Source(args.inputs)})
    else:
        raise UserError("Give INPUT... with --out and --tokenizer or --vocab-size, or else --config FILE. See --help.")
    if args.vocab_size is not None:
        new = corpus.tokenizer if isinstance(corpus.tokenizer, NewTokenizer) else NewTokenizer(args.vocab_size)
        corpus.tokenizer = replace(new, vocab_size=args.vocab_size)
    overrides = given(column=args.column, format=args.format, max_tokens=args.max_tokens)
    if args.max_tokens:
        overrides["max_bytes"] = None
    sources = {name: replace(source, **overrides) for name, source in corpus.sources.items()}
    return with_options(replace(corpus, sources=sources), args)


def with_options(corpus: Corpus, args: argparse.Namespace) -> Corpus:
    """Those that text and SFT data have in common."""
    options = given(tokenizer=args.tokenizer, out=args.out, val_fraction=args.val_fraction)
    return replace(corpus, executor=replace(corpus.executor, **given(workers=args.workers)), **options)


def given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def count(text: str) -> int:
    return int(Fraction(text))
