"""What a curation file in config_hub/prepare/ can say, and the steps by their names. docs/curation.md has examples."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from datatrove.data import Document

from litkiln.errors import UserError
from litkiln.settings import parse
from prepare.config import Format, Source
from prepare.curate.classifiers import Classifier, Language
from prepare.curate.code import Code, LicenceHeader
from prepare.curate.duplicates import Deduplicate
from prepare.curate.privacy import Pii, Secrets
from prepare.curate.quality import C4, Column, Gopher, Length, Repeats
from prepare.curate.step import Step, Verdict
from prepare.decontaminate import Paragraphs, Passages, Problem, load_problems, words
from prepare.executors import Executor
from prepare.writer import digest


@dataclass
class Decontaminate(Step):
    tasks: list[str]
    match: Literal["paragraph", "ngram"] = "paragraph"
    benchmarks: Path | None = None  # a folder of task files, in place of the hub's

    def check(self) -> Any:
        self.problems = tuple(load_problems(self.tasks, self.benchmarks))
        return digest(list(map(repr, self.problems)))

    @cached_property
    def index(self) -> Any:
        return _index(self.match, self.problems)

    def filter(self, doc: Document) -> Verdict:
        problem = self.index.find(doc.text if self.match == "paragraph" else words(doc.text))
        return (False, problem.rpartition(" row ")[0]) if problem else True


@lru_cache(maxsize=2)
def _index(match: str, problems: tuple[Problem, ...]) -> Paragraphs | Passages:
    return Paragraphs(problems) if match == "paragraph" else Passages(problems)


@dataclass
class Datatrove(Step):
    """Any of datatrove's own filters and formatters."""

    step: str
    options: dict[str, Any] = field(default_factory=dict)

    def check(self) -> Any:
        self.build()

    def build(self) -> Any:
        modules = [import_module(f"datatrove.pipeline.{name}") for name in ("filters", "formatters")]
        known = {name: kind for module in modules for name, kind in vars(module).items() if isinstance(kind, type)}
        if self.step not in known:
            raise UserError(f"datatrove has no step {self.step!r}. It has: {', '.join(known)}.")
        try:
            return known[self.step](**self.options)
        except (ImportError, TypeError, ValueError) as error:
            raise UserError(f"datatrove's {self.step} cannot run: {error}") from None

    @cached_property
    def inner(self) -> Any:
        return self.build()

    def filter(self, doc: Document) -> Verdict:
        try:
            if hasattr(self.inner, "filter"):
                return self.inner.filter(doc)
            doc.text = self.inner.format(doc.text)
        except ImportError as error:  # some load their word splitter only when they first need it
            raise UserError(f"datatrove's {self.step} cannot run: {error}") from None
        return True


STEPS: dict[str, type[Step]] = {
    "language": Language,
    "deduplicate": Deduplicate,
    "gopher": Gopher,
    "c4": C4,
    "repeats": Repeats,
    "length": Length,
    "column": Column,
    "classifier": Classifier,
    "pii": Pii,
    "code": Code,
    "licence_header": LicenceHeader,
    "secrets": Secrets,
    "decontaminate": Decontaminate,
    "datatrove": Datatrove,
}


@dataclass
class RawSource:
    path: str | list[str]  # as for `litkiln prepare`
    pipeline: str
    column: str = "text"
    format: Format | None = None
    urls_matching: str | None = None
    keep: list[str] = field(default_factory=list)  # other columns to write; they are not masked

    def as_text(self) -> Source:
        return Source(self.path, self.column, self.format, urls_matching=self.urls_matching)


@dataclass
class Curation:
    out: Path  # each source's documents go to OUT/NAME/documents
    pipelines: dict[str, list[str | dict[str, Any]]]  # each step is a name, or a name with its settings
    sources: dict[str, RawSource] = field(default_factory=dict)
    executor: Executor = field(default_factory=Executor)

    def __post_init__(self) -> None:
        for pipeline in self.pipelines:
            self.steps(pipeline)
        for name, source in self.sources.items():
            if list(self.sources) != [""] and not re.fullmatch(r"\w[\w.+-]*", name):
                raise UserError(f"the source {name!r} needs another name: it becomes a folder.")
            if source.pipeline not in self.pipelines:
                raise UserError(f"there is no pipeline {source.pipeline!r}. There are: {', '.join(self.pipelines)}.")

    def steps(self, pipeline: str) -> list[tuple[str, Step]]:
        steps = []
        for number, entry in enumerate(self.pipelines[pipeline]):
            where, entry = f"pipelines.{pipeline}[{number}]", {entry: None} if isinstance(entry, str) else entry
            if len(entry) != 1 or (name := next(iter(entry))) not in STEPS:
                raise UserError(f"`{where}` must be one step, of: {', '.join(STEPS)}. It is: {', '.join(entry)}.")
            steps.append((name, parse(entry[name] or {}, STEPS[name], f"{where}.{name}")))
        return steps
