"""What a file in config_hub/evals/ can say. docs/evaluation.md has examples."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from litkiln.errors import UserError
from litkiln.settings import parse, read_yaml
from prepare.benchmark_files import BenchmarkData, Protected, shipped_tasks, task_path


@dataclass
class ChoiceTask:
    """`context` and `continuation` are Jinja templates over a row and one `choice`; the other two are expressions."""

    data: BenchmarkData
    context: str
    choices: str
    answer: str  # the right choice's place, from 0
    continuation: str = " {{ choice }}"
    primary: Literal["acc", "acc_norm", "acc_token", "acc_uncond"] = "acc"
    unconditional: bool = True  # whether to work out acc_uncond, which reads every choice a second time
    decontaminate: Protected | None = None

    def __post_init__(self) -> None:
        self.unconditional |= self.primary == "acc_uncond"


@dataclass
class CodeTask:
    """Rows have MBPP's columns or HumanEval's."""

    data: BenchmarkData
    samples: int = 10  # besides the greedy answer. With none, pass@1 is that one's.
    max_new_tokens: int = 256
    style: Literal["stub", "instruction"] = "stub"
    generate: bool = True  # without it, only the reference solutions' bits per byte
    decontaminate: Protected | None = None

    def __post_init__(self) -> None:
        if self.samples < 0 or self.max_new_tokens < 1:
            raise UserError("`samples` must not be negative, and `max_new_tokens` must be above 0.")


@dataclass
class MathTask:
    """`question`, `solution` and `answer` are Jinja templates over a row. The answer is a number, or LaTeX."""

    data: BenchmarkData
    question: str
    solution: str
    answer: str
    stop: list[str]
    examples: BenchmarkData | None = None
    shots: int = 5  # the first of the examples
    marker: str | None = None  # if a solution has this, its answer is on the rest of that line
    max_new_tokens: int = 256
    generate: bool = True
    decontaminate: Protected | None = None

    def __post_init__(self) -> None:
        if self.shots < 0 or self.max_new_tokens < 1 or not all(self.stop):
            raise UserError("`shots` must not be negative, `max_new_tokens` must be above 0, and no `stop` be empty.")


@dataclass
class HeldOutTask:
    max_bytes: int


@dataclass
class HarnessTask:
    name: str  # in lm-eval, or one of its YAML files


@dataclass
class Suite:
    tasks: list[str]


Task = ChoiceTask | CodeTask | MathTask | HeldOutTask | HarnessTask
KINDS = {"choice": ChoiceTask, "code": CodeTask, "math": MathTask, "heldout": HeldOutTask, "suite": Suite}


@dataclass
class Options:
    """The command line's part in a score."""

    data: Path | None = None
    limit: int | None = None
    seed: int = 0
    time_limit: int = 5
    sources: list[str] = field(default_factory=list)
    column: str = "text"
    replace: bool = False


def read_tasks(names: list[str]) -> tuple[dict[str, Task], dict[str, list[str]]]:
    """The tasks by name, those of suites among them, and each suite's members."""
    tasks: dict[str, Task] = {}
    suites: dict[str, list[str]] = {}
    for name in names:
        label, task = _read_task(name)
        members = read_tasks(task.tasks)[0] if isinstance(task, Suite) else {label: task}
        if isinstance(task, Suite):
            suites[label] = list(members)
        if clash := [key for key, member in members.items() if tasks.setdefault(key, member) != member]:
            raise UserError(f"Two tasks are called {clash[0]}, and their scores would mix. Rename one's file.")
    return tasks, suites


def _read_task(name: str) -> tuple[str, Task | Suite]:
    """A name may end in `_instruct`, in `_bpb`, or in both."""
    base = name.removesuffix("_bpb").removesuffix("_instruct")
    if _is_for_lm_eval(base):
        if not find_spec("lm_eval"):
            raise UserError(
                f"There is no task {name!r} among litkiln's own: {', '.join(shipped_tasks())}. "
                "For lm-eval's tasks: pip install 'litkiln[lm-eval]'"
            )
        if not Path(name).is_file():
            _refuse_misspelling(name)
        return Path(name).stem if Path(name).is_file() else name, HarnessTask(name)
    path, ending = task_path(base), name.removeprefix(base)
    keys = read_yaml(path)
    if not isinstance(keys, dict) or keys.get("kind") not in list(KINDS):
        raise UserError(f"{path}: `kind` must be one of {', '.join(KINDS)}.")
    try:
        task = parse(keys, KINDS[keys.pop("kind")])
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if "_instruct" in ending:
        if not isinstance(task, CodeTask):
            raise UserError(f"There is no task {name!r}: only code tasks have an instruction style.")
        task.style = "instruction"
    if "_bpb" in ending:
        if not isinstance(task, CodeTask | MathTask):
            raise UserError(f"There is no task {name!r}: only code and math tasks have reference answers.")
        task.generate = False
    return path.stem + ending, task


def _refuse_misspelling(name: str) -> None:
    """Searching lm-eval's files for a name takes a second. Its own list of tasks takes twenty."""
    if close := get_close_matches(name.lower(), shipped_tasks(), n=1):
        word = re.compile(rf"{re.escape(name)}\b".encode())
        files = Path(str(distribution("lm-eval").locate_file("lm_eval/tasks"))).rglob("*")
        # Tags are also declared in included files, which have any name.
        if not any(word.search(file.read_bytes()) for file in files if file.is_file() and file.suffix != ".md"):
            raise UserError(f"There is no task {name!r}, in litkiln or in lm-eval. Did you mean {close[0]}?")


def _is_for_lm_eval(name: str) -> bool:
    if not name.endswith((".yaml", ".yml")):
        return name not in shipped_tasks()
    keys = re.findall(rb"(?m)^(\w+):", Path(name).read_bytes()) if Path(name).is_file() else []
    return b"task" in keys and b"kind" not in keys
