"""A task's rows, as the texts that a model will be given.

All tasks are read first, and without torch, so that a mistake in the last does not come after an hour of the first.
"""

import re
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evals.problems import read_problems
from evals.sandbox import check_sandbox
from evals.subjects import Subject
from evals.tasks import ChoiceTask, CodeTask, HarnessTask, HeldOutTask, MathTask, Options, Task
from evals.texts import read_texts
from litkiln.errors import UserError
from litkiln.records import Json
from prepare.benchmark_files import load_rows

JINJA: Any = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
JINJA.filters["without"] = lambda text, pattern: re.sub(pattern, "", text)


@dataclass
class Question:
    contexts: list[str]
    continuations: list[str]
    answer: int


@dataclass
class Exercise:
    examples: list[str]  # the shots, each with its solution
    question: str
    solution: str
    answer: str


def read_input(name: str, task: Task, subject: Subject, options: Options) -> Any:
    if isinstance(task, HeldOutTask):
        return read_texts(task, subject, options)
    if isinstance(task, HarnessTask):
        from evals.harness import load_harness_task

        return load_harness_task(task, options)
    rows = load_rows(task.data, options.data)[: options.limit]
    if isinstance(task, ChoiceTask):
        return read_questions(name, task, rows)
    if task.generate:
        check_sandbox()
    if isinstance(task, CodeTask):
        return read_problems(name, rows)
    examples = load_rows(task.examples, options.data)[: task.shots] if task.examples else []
    return read_exercises(name, task, rows, examples)


def read_questions(name: str, task: ChoiceTask, rows: list[Json]) -> list[Question]:
    questions: list[Question] = []
    with _row_errors(name, rows, questions):
        texts = [JINJA.from_string(source) for source in (task.context, task.continuation)]
        choices, answer = (JINJA.compile_expression(e, undefined_to_none=False) for e in (task.choices, task.answer))
        for row in rows:
            contexts, continuations = ([each.render(row, choice=c) for c in choices(row)] for each in texts)
            if not 0 <= (right := int(answer(row))) < len(contexts):
                raise ValueError(f"its answer is {right}, and it has {len(contexts)} choices")
            questions.append(Question(contexts, continuations, right))
    return questions


def read_exercises(name: str, task: MathTask, rows: list[Json], examples: list[Json]) -> list[Exercise]:
    shots: list[str] = []
    exercises: list[Exercise] = []
    with _row_errors(f"{name}'s examples", examples, shots):
        question, solution = JINJA.from_string(task.question), JINJA.from_string(task.solution)
        for row in examples:
            shots.append(f"{question.render(row)}{solution.render(row)}\n\n")
    with _row_errors(name, rows, exercises):
        answer = JINJA.from_string(task.answer)
        for row in rows:
            exercises.append(Exercise(shots, question.render(row), solution.render(row), answer.render(row)))
    return exercises


@contextmanager
def _row_errors(name: str, rows: list[Json], done: Sized) -> Iterator[None]:
    """Around filling templates from `rows`: a fault is in the first row that has not been `done`."""
    try:
        yield
    except (TemplateError, LookupError, TypeError, ValueError) as error:
        columns = ", ".join(rows[len(done)] if rows else [])
        raise UserError(f"{name}, row {len(done) + 1}: {error}. The row has the columns {columns}.") from None
