"""`litkiln ablate STUDY`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from evals.ablate.study import Arm, Page, Study, read_study
from export.history import format_count
from litkiln.errors import UserError
from litkiln.files import locked, write_json
from litkiln.progress import Progress, say
from litkiln.records import FORMAT_VERSION, Json
from litkiln.settings import from_text

if TYPE_CHECKING:
    from evals.ablate.runs import Run
    from evals.ablate.verdicts import Result
    from recipes.job import Job

RECORD = "study.json"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln ablate",
        usage="%(prog)s STUDY [options] [--KEY VALUE ...]",
        description="Train a baseline and its variants over several seeds, and compare them. A rerun goes on.",
        epilog="Any other --KEY VALUE changes the baseline, and so every variant: --train.max_tokens 1000000",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("study", type=Path, metavar="STUDY", help="a YAML file, such as config_hub/lab/small.yaml")
    add("--out", type=Path, metavar="DIR", help="in place of the study's `out`")
    add("--source", action="append", metavar="DIR", help="prepared text in place of the baseline's; may be repeated")
    add("--workers", type=int, metavar="N", help="runs at a time (default: one for each GPU, or else for each core)")
    add("--finish", action="store_true", help="train variants to the end even if they are clearly behind")
    add("--variants", default="all", metavar="A,B", help="run and compare only these (default: %(default)s)")
    add("--seeds", type=numbers, metavar="1,2", help="in place of the study's")
    add("--report", type=Path, metavar="FILE", help="default: report.html in the study's folder")
    add("--title", metavar="TEXT", help="the report's heading (default: that folder's name)")
    add("--about", metavar="TEXT", help="a paragraph below the heading")
    args, rest = parser.parse_known_args(argv)
    if args.workers is not None and args.workers < 1:
        parser.error("--workers must be at least 1")
    sources = {"data.sources": dict.fromkeys(args.source, 1), "tokenizer_dir": None} if args.source else {}
    variants = None if args.variants == "all" else [name.strip() for name in args.variants.split(",")]
    study, arms = read_study(args.study, sources | _overrides(rest), variants, args.seeds)
    study.out, study.stop_margin = args.out or study.out, None if args.finish else study.stop_margin
    if study.out.exists() and not (study.out / RECORD).exists() and any(study.out.glob("[!.]*")):
        raise UserError(f"{study.out} holds files and no {RECORD}. Name a new folder with --out.")

    page = Page(args.report or study.out / "report.html", args.title or study.out.resolve().name, args.about)
    results = conduct(study, arms, args.workers, page)
    if failed := [result for result in results if result.ending == "failed"]:
        raise UserError(f"{', '.join(r.name for r in failed)} failed. The same command tries again.")


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def _overrides(words: list[str]) -> Json:
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if len(words) % 2 or not all(key.startswith("--") for key in words[::2]):
        raise UserError(f"After the study come pairs of --KEY VALUE, not: {' '.join(words)}")
    return {key[2:]: from_text(value) for key, value in zip(words[::2], words[1::2], strict=True)}


def conduct(study: Study, arms: list[Arm], most_workers: int | None, page: Page) -> list["Result"]:
    """All runs go from check to check together, so what is stopped depends on no device count or interruption."""
    # Imported here, so that --help and a faulty study file are answered at once.
    from evals.ablate.page import write_results
    from evals.ablate.runs import HeldOut, Workers, checked_job, plan_runs
    from evals.ablate.verdicts import Result
    from evals.report import check_replaceable

    check_replaceable(page.file)
    workers = Workers(min(most_workers or 10**6, len(arms) * len(study.seeds)))
    jobs = [checked_job(arm) for arm in arms]
    held_out, runs, results = HeldOut.of(jobs[0]), {}, {}
    for arm, job in zip(arms, jobs, strict=True):
        if job.tokenizer.fingerprint != jobs[0].tokenizer.fingerprint:
            raise UserError(f"{arm.name} has another tokenizer than the baseline, so their losses do not compare.")
        if leaked := _trained_on_held_out(job, jobs[0]):
            raise UserError(f"{arm.name} trains on {leaked:,} of the baseline's validation documents.")
        runs[arm.name] = plan_runs(arm, job, study.out, study.checks, held_out)
        results[arm.name] = Result(arm.name, arm.changes, job.new_model().parameter_count())
        results[arm.name].seeds = [run.scores() for run in runs[arm.name]]
    baseline = results[arms[0].name]
    say("\n".join(jobs[0].describe()))
    say(f"{len(arms) * len(study.seeds)} runs, {len(workers.devices)} at a time, in {study.out}/NAME/seed-N")

    with locked(study.out):
        if not (study.out / RECORD).exists():
            write_json(study.out / RECORD, {"format_version": FORMAT_VERSION})
        for check in range(1, study.checks + 1):
            going = [result for result in results.values() if not result.ending]
            # Seed by seed, so that a machine which speeds up or slows down does so for all variants alike.
            due = [
                run for seed in zip(*(runs[r.name] for r in going), strict=True) for run in seed if _is_due(run, check)
            ]
            with Progress(f"check {check} of {study.checks}", len(due)) as progress:
                for done, (run, failure) in enumerate(workers.advance(due, held_out), start=1):
                    if failure:
                        results[run.folder.parent.name].ending = "failed"
                        results[run.folder.parent.name].reason = failure
                    progress.update(done)
            for result in going:
                result.seeds = [run.scores() for run in runs[result.name]]
                _decide(result, baseline, runs[result.name], check, study)
                if result.ending:
                    say(f"{result.name} {result.ending}: {result.reason}")
                if baseline.ending:
                    raise UserError(f"The baseline {baseline.ending}, so there is nothing to compare with.")
        write_results(study, list(results.values()), RECORD, page)
    return list(results.values())


def _trained_on_held_out(job: "Job", baseline: "Job") -> int:
    known = {source.fingerprint for source in baseline.sources}
    new = [source for source in job.sources if source.fingerprint not in known]
    return sum(old.shards.val_documents_trained_on_by(source.shards) for old in baseline.sources for source in new)


def _is_due(run: "Run", check: int) -> bool:
    scores = run.scores()
    return len(scores["checks"]) < check and not scores["diverged"]


def _decide(result: "Result", baseline: "Result", runs: list["Run"], check: int, study: Study) -> None:
    """End a variant that cannot go on, or need not."""
    from evals.ablate.verdicts import is_clearly_behind

    for run, scores in zip(runs, result.seeds, strict=True):
        if scores["diverged"]:
            result.ending, result.reason = "diverged", f"{run.folder.name}. {scores['diverged']}"
    can_stop = not result.ending and study.stop_margin is not None and result.reached == check < study.checks
    if can_stop and is_clearly_behind(result, baseline, study.stop_margin or 0):
        tokens = format_count(result.seeds[0]["checks"][check - 1]["tokens"])
        result.ending = "stopped"
        result.reason = f"clearly behind on every seed after {tokens} tokens. --finish trains it to the end."
