"""A scores file (docs/formats.md): what in it still holds, and what a new score may replace."""

import hashlib
import math
from pathlib import Path
from typing import Any

from evals.outcome import Outcome
from evals.tasks import CodeTask, HarnessTask, HeldOutTask, MathTask, Options, Task
from litkiln.records import FORMAT_VERSION, Json, read_record

SECTIONS = ("settings", "results", "per_row", "samples")


def settings_of(task: Task, given: Any, options: Options) -> Json:
    """All that decides a score, besides the weights. A score whose settings are unchanged is not worked out again."""
    settings = {key: value for key, value in vars(task).items() if key not in ("data", "examples", "decontaminate")}
    if isinstance(task, HeldOutTask):
        settings["data"] = list(given)
    elif isinstance(task, HarnessTask):
        settings["seed"] = options.seed
    else:
        settings["data"] = task.data.hub or task.data.file or "in the task's file"
    if isinstance(task, CodeTask | MathTask) and task.generate:
        settings |= {"seed": options.seed, "time_limit": options.time_limit}
    return settings | {"limit": options.limit, "data_sha256": hashlib.sha256(ascii(given).encode()).hexdigest()}


def stored_scores(file: Path | None, identity: Json) -> Json:
    scores = read_record(file, "model", *SECTIONS) if file and file.exists() else None
    if scores and scores["model"]["weights_sha256"] == identity["weights_sha256"]:
        return scores | {"model": identity}
    return {"format_version": FORMAT_VERSION, "model": identity} | {section: {} for section in SECTIONS}


def add_score(scores: Json, name: str, settings: Json, outcome: Outcome) -> None:
    """Replace a task's results, and drop any suite's mean that rests on the old ones."""
    stale = {name, *(suite for suite, kept in scores["settings"].items() if name in kept.get("tasks", []))}
    scores |= only(scores, [task for task in scores["settings"] if task not in stale])
    scores["results"] |= outcome.results
    scores["per_row"] |= outcome.per_row
    scores["settings"][name], scores["samples"][name] = settings, outcome.samples


def only(scores: Json, names: list[str]) -> Json:
    """A task's parts are named `task/part`."""
    return scores | {
        section: {key: value for key, value in scores[section].items() if key.partition("/")[0] in names}
        for section in SECTIONS
    }


def extends(settings: Json, earlier: Json) -> bool:
    """The same test, with a higher --limit or with --unconditional added."""
    new, old = ((each.get("limit") or math.inf, each.get("unconditional", False)) for each in (settings, earlier))
    may_differ = {"limit", "unconditional"} | ({"data_sha256"} if new[0] > old[0] else set())
    same = all(settings.get(key) == earlier.get(key) for key in {*settings, *earlier} - may_differ)
    return same and new[0] >= old[0] and new[1] >= old[1]
