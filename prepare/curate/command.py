"""`litkiln curate`: filter, mask and deduplicate a corpus."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from litkiln.errors import UserError
from litkiln.progress import Progress, say
from litkiln.settings import config_hub_path, read_settings
from prepare.config import Format, check_paths


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln curate",
        usage="%(prog)s INPUT... --out DIR [--pipeline NAME] [options]\n       %(prog)s --config FILE [options]",
        description="Filter, mask and deduplicate text for `litkiln prepare`. A rerun does only what is left to do.",
    )
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="files, folders, globs or URLs, in place of the file's sources")
    add("--config", type=Path, metavar="FILE", help="(default: Dolma's, config_hub/prepare/curate-dolma.yaml)")
    add("--out", type=Path, metavar="DIR", help="the folder to write")
    add("--pipeline", metavar="NAME", help="for INPUT: web (the default), code, books, or another of the file's")
    add("--column", metavar="NAME", help="for INPUT: the column that holds the text (default: text)")
    add("--format", choices=get_args(Format), help="for INPUT (default: from each file's name)")
    add("--skip", default="", metavar="A,B", help="steps to leave out, such as language,classifier")
    add("--data", type=Path, metavar="DIR", help="a folder of task files to decontaminate with, as for litkiln eval")
    add("--workers", type=int, metavar="N", help="processes (default: one a core)")
    args = parser.parse_intermixed_args(argv)
    given = {key: getattr(args, key) for key in ("pipeline", "column", "format") if getattr(args, key)}
    if not (args.out if args.inputs else args.config and not given):
        raise UserError("Give either INPUT... with --out and how to read it, or --config FILE. See --help.")
    check_paths(args.inputs)

    try:
        from prepare.curate.config import STEPS, Curation, Decontaminate, RawSource
        from prepare.curate.pipeline import curate
    except ModuleNotFoundError as error:
        raise UserError(f"Curation needs {error.name}. Install it with: pip install 'litkiln[curate]'") from None

    curation = read_settings(args.config or config_hub_path("prepare", "curate-dolma.yaml"), Curation)
    if args.inputs:
        curation = replace(curation, sources={"": RawSource(args.inputs, **{"pipeline": "web", **given})})
    if not curation.sources:
        raise UserError(f"{args.config} has no `sources`. Add some, or name the inputs on the command line.")
    check_paths([path for source in curation.sources.values() for path in source.as_text().paths])
    skipped = {name.strip() for name in args.skip.split(",")} - {""}
    if unknown := skipped - set(STEPS):
        raise UserError(f"--skip: there is no step {min(unknown)!r}. There are: {', '.join(STEPS)}.")
    executor = curation.executor if args.workers is None else replace(curation.executor, workers=args.workers)
    for name, source in curation.sources.items():
        steps = [
            (kind, replace(step, benchmarks=args.data) if args.data and isinstance(step, Decontaminate) else step)
            for kind, step in curation.steps(source.pipeline)
            if kind not in skipped
        ]
        out = (args.out or curation.out) / name
        with Progress(f"curating {out}"):
            report = curate(source, steps, out, executor)
        print(table(report))
        say(f"{out / 'documents'}: kept {report['kept']:,} of {report['read']:,}. {out}/manifest.json has examples.")


def table(report: dict[str, Any]) -> str:
    from prepare.documents import reasons

    lines = [f"{'step':<24}{'reached':>12}{'removed':>12}{'edited':>12}  reasons"]
    for step in report["steps"]:
        settings, removed = step.get("settings", {}), step["removed"]
        detail = next((settings[key] for key in ("by", "label", "name", "step") if key in settings), "")
        counts = "".join(f"{count:>12,}" for count in (step["documents"], sum(removed.values()), step["edited"]))
        lines.append(f"{step['step'] + ' ' + detail:<24}{counts}  {reasons(removed)}".rstrip())
    return "\n".join(lines)
