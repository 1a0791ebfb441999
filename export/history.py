"""What a run folder says about itself: its record, its logged metrics and its scores."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from litkiln.errors import UserError
from litkiln.records import METRICS, Json, read_metrics, read_record

# The metrics that are a share of right answers.
SHARES = re.compile(r"acc.*|pass@\d+|syntax|greedy|mean|exact_match.*|math_verify")
STRETCHES = 1000


@dataclass
class Run:
    folder: Path
    record: Json  # run.json
    metrics: list[Json]  # of a long run, not every row
    scores: list[Json]  # one for each scored checkpoint, oldest first. Only a task's latest has its samples.

    def curve(self, key: str) -> list[Json]:
        """The logged rows that have a value for `key`."""
        return [row for row in self.metrics if row.get(key) is not None]


def read_run(folder: Path) -> Run:
    if not (folder / "run.json").is_file():
        problem = "holds no run.json" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}. Name the folder of a run: its recipe's out_dir.")
    if (folder / "lit_model.pth").exists():
        raise UserError(f"{folder} is a checkpoint. Name the folder of its run.")
    record = read_record(folder / "run.json", "stage", "settings")
    return Run(folder, record, _outline(read_metrics(folder / METRICS, strict=True)), _read_scores(folder))


def _outline(rows: list[Json]) -> list[Json]:
    """Of a long run, the rows that a chart can show: validations, and the ends and extremes of each stretch."""
    size = len(rows) // STRETCHES
    if size < 10:
        return rows
    kept = {number for number, row in enumerate(rows) if "val_loss" in row or "sample" in row}
    for start in range(0, len(rows), size):
        stretch = rows[start : start + size]
        kept |= {start, start + len(stretch) - 1}
        for key in {key for key in set().union(*stretch) if key.startswith(("loss", "grad_norm"))}:
            if values := [(row[key], n) for n, row in enumerate(stretch, start) if row.get(key) is not None]:
                kept |= {min(values)[1], max(values)[1]}
    return [rows[number] for number in sorted(kept)]


def _read_scores(run: Path) -> list[Json]:
    """Samples are most of a scores file, so only each task's latest are kept."""

    def tokens(score: Json) -> int:
        return score["model"].get("tokens") or 0

    scores: list[Json] = []
    sampled: dict[str, Json] = {}
    for file in sorted(run.glob("scores/*.json")):
        scores.append(score := read_record(file, "model", "results"))
        for task in list(score.get("samples", {})):
            if task in sampled:
                older, sampled[task] = sorted([sampled[task], score], key=tokens)
                del older["samples"][task]
            sampled.setdefault(task, score)
    return sorted(scores, key=tokens)


def read_if_same_run(folder: Path, record: Json) -> Run | None:
    """The run that `record` describes, if it is still in `folder`."""
    file = folder / "run.json"
    return read_run(folder) if file.is_file() and read_record(file).get("id") == record["id"] else None


def lineage(record: Json) -> list[Json]:
    """The records of a run's ancestors, oldest first, and its own."""
    parent = (record.get("parent") or {}).get("run")
    return [*lineage(parent), record] if parent else [record]


def thinned(rows: list[Json], most: int) -> list[Json]:
    """Evenly spaced rows, the last among them."""
    return rows[:: -max(1, math.ceil(len(rows) / most))][::-1]


def metrics_of(result: Json) -> list[str]:
    """The metrics in one task's result, the headline first. Baselines and counts have no standard error."""
    names = [name for name in result if f"{name}_stderr" in result and result[name] is not None]
    return sorted(names, key=lambda name: name != result.get("primary"))


def is_share(metric: str) -> bool:
    return bool(SHARES.fullmatch(metric))


def format_score(result: Json, metric: str) -> str:
    value, error = result[metric], result[f"{metric}_stderr"]
    if is_share(metric):
        return f"{value:.1%}" + ("" if error is None else f" ± {100 * error:.1f}")
    style = ",.3f" if abs(value) < 100 else ",.1f" if abs(value) < 1e5 else ".2e"
    return f"{value:{style}}" + ("" if error is None else f" ± {error:{style}}")


def format_count(count: float, digits: int = 3) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= size * 0.9995:
            return f"{count / size:.{digits}g}{suffix}"
    return f"{count:.{digits}g}"


def flatten(settings: Json, prefix: str = "") -> Json:
    """Nested settings under dotted names, without those that are unset."""
    flat: Json = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat
