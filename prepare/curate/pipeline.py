"""One source through its pipeline, stage by stage, into a folder of documents with a report."""

import json
import os
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.files import remove_folder, write_json
from litkiln.progress import say
from prepare.curate.config import RawSource
from prepare.curate.duplicates import Deduplicate, buckets, find_repeats
from prepare.curate.stages import DOCUMENTS, Tally, Task, repeats_folder, run_stage
from prepare.curate.step import Step
from prepare.executors import Executor, run_all
from prepare.sources import group, list_inputs
from prepare.writer import claimed, digest

FORMAT_VERSION = 1


def curate(source: RawSource, steps: list[tuple[str, Step]], out: Path, executor: Executor) -> dict[str, Any]:
    """Returns the report, which is also OUT/manifest.json."""
    rules = [(name, step.check(), asdict(step)) for name, step in steps]
    with claimed(out) as scratch:
        earlier = _earlier_report(out)
        inputs = list_inputs(source.as_text(), out)
        versions = [(file.name, file.version, file.format) for file in inputs.files]
        key = digest([FORMAT_VERSION, rules, source.column, source.keep, versions, inputs.origin])
        if earlier.get("key") == key and earlier["files"] == _sizes(out / "documents"):
            say(f"{out} is up to date.")
            return earlier

        work = scratch.absolute() / key
        for stale in set(work.parent.glob("*/stages.pickle")) - {work / "stages.pickle"}:
            remove_folder(stale.parent)
        work.mkdir(parents=True, exist_ok=True)
        root = "".join(os.path.commonprefix([file.name for file in inputs.files]).rpartition("/")[:2])  # noqa: RUF071
        runs, stages = group(inputs.files), _stages([step for _, step in steps])
        (work / "stages.pickle").write_bytes(pickle.dumps(stages))
        tallies: list[Tally] = []
        parts: list[Path] = []
        for stage in range(len(stages)):
            title = f"{out}, stage {stage + 1} of {len(stages)}"
            if stage:
                left = [bucket for bucket in buckets(parts, repeats_folder(work, stage)) if not bucket.folder.is_dir()]
                run_all(find_repeats, left, executor, work, f"{title}, finding repeats")
            tasks = [Task(stage, number, files, root, source, work) for number, files in enumerate(runs)]
            run_all(run_stage, [task for task in tasks if not task.folder(stage).is_dir()], executor, work, title)
            for part in parts:
                (part / DOCUMENTS).unlink(missing_ok=True)  # so that the disk holds two copies at most
            parts = [task.folder(stage) for task in tasks]
            tallies += _totals(parts)

        # The work loses its name before its documents move, so that a run after a kill never takes it for whole.
        staged = work.with_name("staged")
        remove_folder(staged)
        work.rename(staged)
        (staged / "documents").mkdir()
        for number, part in enumerate(parts):
            (staged / part.relative_to(work) / DOCUMENTS).rename(staged / "documents" / f"{number:05}.jsonl.gz")
        settings: list[dict[str, Any]] = [{"step": "read"}, *({"step": n, "settings": keys} for n, _, keys in rules)]
        report = {
            "format_version": FORMAT_VERSION,
            "kind": "curated",
            "key": key,
            "source": inputs.origin,
            "files_passed_over": inputs.dropped,
            "read": tallies[0].documents,
            "kept": tallies[-1].documents - tallies[-1].removed.total(),
            "steps": [step | vars(tally) for step, tally in zip(settings, tallies, strict=True)],
            "files": _sizes(staged / "documents"),
        }
        write_json(staged / "manifest.json", report)
        (out / "manifest.json").unlink(missing_ok=True)
        remove_folder(out / "documents")
        for name in ("documents", "manifest.json"):
            (staged / name).rename(out / name)
        remove_folder(scratch)
    return report


def _stages(steps: list[Step]) -> list[list[Step]]:
    stages: list[list[Step]] = [[]]
    for step in steps:
        if isinstance(step, Deduplicate):
            stages.append([])
        stages[-1].append(step)
    return stages


def _totals(parts: list[Path]) -> list[Tally]:
    totals: dict[int, Tally] = {}
    for part in parts:
        for step, tally in enumerate(json.loads((part / "tallies.json").read_bytes())):
            totals.setdefault(step, Tally()).add(tally)
    return list(totals.values())


def _earlier_report(out: Path) -> dict[str, Any]:
    try:
        report = json.loads((out / "manifest.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    if report.get("kind") != "curated":
        raise UserError(f"{out} holds prepared shards. Choose another folder for curated text.")
    return report


def _sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in sorted(folder.glob("*.jsonl.gz"))}
