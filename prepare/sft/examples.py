"""One worker's job: rows to token ids, and to a verdict on all that a row shows by itself."""

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from litkiln.errors import UserError
from prepare import python_code
from prepare.attempts import attempt
from prepare.decontaminate import CodeProblems, Passages, Problem, words
from prepare.readers import read_rows
from prepare.sft.conversations import Conversation, to_conversation
from prepare.sft.settings import Rules
from prepare.sft.template import ChatTemplate
from prepare.shards import content_hash
from prepare.sources import InputFile
from prepare.tokenizer import Tokenizer

BATCH_ROWS = 256
# Prompts are the same whatever their case, spacing and punctuation. Symbols count: 2+3 is not 2*3, nor C++ C#.
PROMPT_PIECE = re.compile(r"""[^\W_]+|[^\w\s.,;:!?'"`]""")


class Fate(IntEnum):
    """What became of a row. Its name is the reason in the manifest."""

    kept = 0
    excluded = 1
    empty = 2
    not_user_and_assistant_turns = 3
    not_a_single_turn = 4
    refused_by_the_template = 5
    too_long = 6
    benchmark_function_name = 7
    benchmark_ngram = 8
    benchmark_solution = 9
    benchmark_in_disguise = 10
    third_party_import = 11
    duplicate = 12
    over_max_examples = 13


# All that is held in memory of a row. Its tokens stay on disk.
RECORD = np.dtype(
    [(name, "i4") for name in ("file", "line", "row", "task", "length", "bytes", "problem")]
    + [("fate", "u1"), ("offset", "i8"), ("prompts", "u8"), ("first_prompt", "u8"), ("group", "u8")]
)


@dataclass
class Task:
    files: dict[int, InputFile]  # by their number among all sources' files
    rules: Rules
    block_size: int
    stripe: int  # tasks share a large file: this one takes every `stripes`th batch of rows
    stripes: int
    context: Path  # a pickle of the tokenizer and the problems, which are too large to send with each task
    folder: Path


@dataclass
class Example:
    conversation: Conversation
    file: int
    line: int
    row: int
    group: int
    fate: Fate
    problem: str | None = None
    ids: np.ndarray | None = None


class Checks:
    def __init__(self, tokenizer: Tokenizer, problems: list[Problem]) -> None:
        self.template = ChatTemplate(tokenizer)
        self.passages, self.code_problems = Passages(problems), CodeProblems(problems)
        self.numbers: dict[str | None, int] = {problem.name: number for number, problem in enumerate(problems)}

    def encode(self, examples: list[Example], block_size: int) -> None:
        rendered = []
        for example in examples:
            try:
                rendered.append((example, self.template.render(example.conversation)))
            except jinja2.TemplateError:
                example.fate = Fate.refused_by_the_template
        for (example, _), ids in zip(rendered, self.template.encode([text for _, text in rendered]), strict=True):
            example.ids, example.fate = ids, Fate.kept if len(ids) <= block_size else Fate.too_long

    def inspect(self, conversation: Conversation, rules: Rules) -> tuple[Fate, str | None]:
        """Look for benchmark problems, then at the imports."""
        prompt: list[str] = []
        imports = set()
        for message in conversation:
            is_reply, code = message["role"] == "assistant", python_code.code_in(message["content"])
            if problem := self.code_problems.by_name(code):
                return Fate.benchmark_function_name, problem
            if not is_reply and (problem := self.passages.find(prompt := words(message["content"]))):
                return Fate.benchmark_ngram, problem
            if problem := self.code_problems.by_solution(code):
                return Fate.benchmark_solution, problem
            if (is_reply or code) and (problem := self.code_problems.by_likeness(prompt, code)):
                return Fate.benchmark_in_disguise, problem
            if rules.allowed_imports is not None:
                imports.update(python_code.imported_modules(code))
        return Fate.third_party_import if imports.difference(rules.allowed_imports or ()) else Fate.kept, None


def encode_rows(task: Task) -> None:
    """Write the task's folder, whole or not at all: tokens.bin, and records.bin with a RECORD for every row."""
    checks, offset = _checks(task.context), 0
    with (
        attempt(task.folder) as folder,
        (folder / "tokens.bin").open("wb") as tokens,
        (folder / "records.bin").open("wb") as records,
    ):
        for examples in _batches(task):
            checks.encode([example for example in examples if example.fate == Fate.kept], task.block_size)
            if task.rules.code_if_too_long:
                checks.encode([one for one in examples if one.fate == Fate.too_long and _cut(one)], task.block_size)
            rows = []
            for one in examples:
                if one.fate == Fate.kept:
                    one.fate, one.problem = checks.inspect(one.conversation, task.rules)
                length = size = prompts = first_prompt = 0
                if one.fate == Fate.kept and one.ids is not None:
                    tokens.write(one.ids.tobytes())
                    length, size = len(one.ids), sum(len(turn["content"].encode()) for turn in one.conversation)
                    prompts, first_prompt = _prompt_hashes(one.conversation)
                place, problem = (one.file, one.line, one.row, 0), checks.numbers.get(one.problem, -1)
                rows.append((*place, length, size, problem, one.fate, offset, prompts, first_prompt, one.group))
                offset += length
            records.write(np.array(rows, RECORD).tobytes())


@lru_cache(maxsize=1)
def _checks(context: Path) -> Checks:
    return Checks(*pickle.loads(context.read_bytes()))


def _batches(task: Task) -> Iterator[list[Example]]:
    rows = (
        (number, line, count, row)
        for number, file in task.files.items()
        for count, (line, row) in enumerate(read_rows(file), start=1)
    )
    batches = iter(lambda: list(islice(rows, BATCH_ROWS)), [])
    for batch in islice(batches, task.stripe, None, task.stripes):
        yield [_example(task, *row) for row in batch]


def _example(task: Task, file: int, line: int, count: int, row: dict[str, Any]) -> Example:
    rules = task.rules
    try:
        conversation = to_conversation(row, rules.columns)
        for message in conversation:
            message["content"].encode()
        group = content_hash(str(row[rules.even_over])) if rules.even_over else 0
        excluded = any(part in str(row[column]) for column, parts in rules.exclude.items() for part in parts)
    except (UserError, KeyError, UnicodeError) as error:
        cause = "the text is not valid Unicode." if isinstance(error, UnicodeError) else str(error)
        cause = f"there is no column {error}. The columns are: {', '.join(row)}." if type(error) is KeyError else cause
        raise UserError(f"{task.files[file].name}, row {count} (line {line}): {cause}") from None
    return Example(conversation, file, line, count, group, Fate.excluded if excluded else _shape(conversation, rules))


def _shape(conversation: Conversation, rules: Rules) -> Fate:
    turns = conversation[1:] if conversation and conversation[0]["role"] == "system" else conversation
    if [turn["role"] for turn in turns] != ["user", "assistant"] * (len(turns) // 2):
        return Fate.not_user_and_assistant_turns
    if not turns or not all(turn["content"].strip() for turn in turns):
        return Fate.empty
    return Fate.not_a_single_turn if rules.single_turn and len(turns) > 2 else Fate.kept


def _cut(example: Example) -> bool:
    """Cut the last reply down to its fenced code, if it has any."""
    reply = example.conversation[-1]
    if code := python_code.fenced(reply["content"]):
        reply["content"] = f"```python\n{code}\n```"
    return bool(code)


def _prompt_hashes(conversation: Conversation) -> tuple[int, int]:
    """One of all that the model is told, to find duplicates; one of the first question, to choose the split.

    So a conversation and a longer one that starts like it are both kept, and on the same side.
    """
    prompts = [
        " ".join(PROMPT_PIECE.findall(message["content"].lower()))
        for message in conversation
        if message["role"] != "assistant"
    ]
    return content_hash("\n".join(prompts)), content_hash(prompts[conversation[0]["role"] == "system"])
