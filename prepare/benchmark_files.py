"""The rows of the benchmarks in `config_hub/evals/`, for scoring them and for keeping them out of training."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.settings import config_hub_path

SUFFIXES = (".jsonl", ".jsonl.gz", ".json", ".json.gz", ".parquet")


@dataclass
class BenchmarkData:
    """Where a task's rows are: inline, or in a file that a local folder or the hub holds."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    file: str | None = None  # its name in a --data folder
    hub: str | None = None  # the data set that is downloaded when there is no such folder
    revision: str | None = None
    hub_files: list[str] = field(default_factory=list)
    between: dict[str, list[int]] = field(default_factory=dict)  # column: [first, last] of the rows to keep


@dataclass
class Protected:
    """What of a task must stay out of training data: a task's `decontaminate` key."""

    text: list[str]  # columns that state the problem
    code: list[str] = field(default_factory=list)  # columns that, joined, are the reference solution
    data: BenchmarkData | None = None  # when it is more than the rows that are scored


def shipped_tasks() -> dict[str, Path]:
    """The working folder's own `config_hub/`, which `litkiln init` writes there to be edited, comes first."""
    folders = config_hub_path("evals"), Path("config_hub/evals").absolute()
    return dict(sorted({path.stem: path for folder in folders for path in folder.glob("*.yaml")}.items()))


def task_path(task: str) -> Path:
    """The YAML file of a shipped task's name, or of a path to the user's own."""
    if task.endswith((".yaml", ".yml")):
        return Path(task)
    tasks = shipped_tasks()
    if task not in tasks:
        raise UserError(f"There is no task {task!r}. Give a task's YAML file, or one of: {', '.join(tasks)}.")
    return tasks[task]


def load_rows(data: BenchmarkData, data_dir: Path | None = None) -> list[dict[str, Any]]:
    if data.rows:
        return data.rows
    from prepare.readers import read_rows

    paths = _download(data) if data_dir is None else [_find(data, Path(data_dir))]
    rows = [row for path in paths for _, row in read_rows(path)]
    for column, (first, last) in data.between.items():
        if not all(isinstance(row.get(column), int) for row in rows):
            raise UserError(f"{paths[0]} needs a whole number in the column {column!r} of every row.")
        rows = [row for row in rows if first <= row[column] <= last]
    if not rows:
        raise UserError(f"{paths[0]} holds none of the task's rows.")
    return rows


def local_file(data: BenchmarkData, data_dir: Path) -> Path | None:
    stem = (data.file or "").removesuffix(".gz").rsplit(".", 1)[0]
    names = [data.file, *(stem + suffix for suffix in SUFFIXES)] if data.file else []
    return next((data_dir / name for name in names if (data_dir / name).is_file()), None)


def _find(data: BenchmarkData, data_dir: Path) -> Path:
    if data.file is None:
        raise UserError(f"The task names no `file` to read from {data_dir}. Add one to its YAML.")
    if path := local_file(data, data_dir):
        return path
    raise UserError(f"{data_dir} has no {data.file}. Put it there, or name no folder to download it from the hub.")


def _download(data: BenchmarkData) -> list[Path]:
    from huggingface_hub import hf_hub_download

    way_out = f"name a local folder that holds {data.file} with --data"
    if not (data.hub and data.hub_files):
        raise UserError(f"The task names no `hub` and `hub_files` to download: {way_out}.")
    try:
        return [
            Path(hf_hub_download(data.hub, name, repo_type="dataset", revision=data.revision))
            for name in data.hub_files
        ]
    except OSError as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"Could not download {data.hub} ({cause}). Try again, or {way_out}.") from None
