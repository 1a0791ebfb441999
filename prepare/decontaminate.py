"""Recognising benchmark problems in training data, word for word or in disguise.

Each index answers with the problem that it found, such as "mbpp row 12", or with None.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from litkiln.errors import UserError
from litkiln.settings import parse, read_yaml
from prepare import python_code
from prepare.benchmark_files import BenchmarkData, Protected, load_rows, local_file, shipped_tasks, task_path

SHORTEST_TEXT = 8  # words; anything shorter occurs by chance
NGRAM = 13  # words
SHORTEST_SOLUTION = 40  # characters, without comments and white space

# A problem in disguise. These were chosen on MBPP's training split; benchmarks/sft_prepare.py measures on the others.
SHORTEST_SKELETON = 8  # tokens of code
SHINGLE = 5  # tokens of code
SAME_STRUCTURE, AMPLE_EVIDENCE = 0.75, 300
SAME_WORDING = 0.8
SIMILAR_STRUCTURE, SOME_EVIDENCE, SIMILAR_WORDING = 0.45, 80, 0.25

WORD = re.compile(r"[^\W_]+")
# How a request for code is phrased says nothing about which problem it is.
BOILERPLATE = re.compile(
    r"an?|the|of|to|in|is|are|be|it|its|and|or|that|which|whether|if|for|from|with|by|as|on|this|given|i|me|you|your"
    r"|how|what|do|does|some|any|please|can|could|would|want|need|should|will|use|using|python|code"
    r"|(?:function|program|method|script|write|create|implement|define"
    r"|return|take|find|get|check|determine|calculate|compute|input)s?"
)


@dataclass(frozen=True)
class Problem:
    name: str
    texts: tuple[str, ...]
    solution: str = ""  # without comments


def load_problems(tasks: Sequence[str], data_dir: Path | None) -> list[Problem]:
    problems = []
    for task in tasks:
        declared = declaration(task)
        if declared is None:
            raise UserError(f"{task_path(task)} has no `decontaminate` key to say which columns hold its problems.")
        protected, data = declared
        for number, row in enumerate(load_rows(data, data_dir), start=1):
            name = f"{task_path(task).stem} row {number}"
            if missing := [column for column in protected.text + protected.code if column not in row]:
                raise UserError(f"{name} has no column {missing[0]!r}. It has: {', '.join(row)}.")
            texts = tuple(_strings([row[column] for column in protected.text]))
            solution = "".join(row[column] for column in protected.code)
            problems.append(Problem(name, texts, python_code.without_comments(solution)))
    return problems


def tasks_at_hand(data_dir: Path | None) -> list[str]:
    """The shipped tasks whose rows need no download."""
    declared = {task: found[1] for task in shipped_tasks() if (found := declaration(task))}
    local = [task for task, data in declared.items() if data_dir and not data.rows and local_file(data, data_dir)]
    if data_dir and not local:
        raise UserError(f"{data_dir} holds no task's file. They have names such as mbpp.jsonl.")
    return [task for task, data in declared.items() if data.rows or task in local]


def declaration(task: str) -> tuple[Protected, BenchmarkData] | None:
    """The two keys of a task's YAML that matter here. The rest is evaluation's."""
    path = task_path(task)
    keys = read_yaml(path)
    if not isinstance(keys, dict) or keys.get("decontaminate") is None:
        return None
    protected = parse(keys["decontaminate"], Protected, where=f"{path}: decontaminate")
    return protected, protected.data or parse(keys.get("data", {}), BenchmarkData, where=f"{path}: data")


def words(text: str) -> list[str]:
    """Text without its letter case, punctuation and spacing."""
    return WORD.findall(text.lower())


def ngrams(items: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(items[start:] for start in range(length)), strict=False)


class Passages:
    """Finds a problem's whole text, or 13 words in a row that no other problem has."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        # Hashes, to hold many benchmarks. They differ between processes, so build this where it is used.
        self.owners: dict[int, str] = {}
        self.openings: set[int] = set()  # of every passage, so that one look-up a word rules most text out
        shared, whole, seen = set(), {}, set()
        for problem in problems:
            for text in map(words, problem.texts):
                if len(text) < SHORTEST_TEXT or hash(tuple(text)) in seen:  # stated twice, it is still one problem
                    continue
                seen.add(hash(tuple(text)))
                self.openings.update(map(hash, ngrams(text, SHORTEST_TEXT)))
                if len(text) < NGRAM:
                    whole[hash(tuple(text))] = problem.name
                for passage in map(hash, ngrams(text, NGRAM)):
                    if self.owners.setdefault(passage, problem.name) != problem.name:
                        shared.add(passage)  # a benchmark's boilerplate
        self.owners = {passage: name for passage, name in self.owners.items() if passage not in shared} | whole

    def find(self, text: list[str]) -> str | None:
        if self.openings.isdisjoint(map(hash, ngrams(text, SHORTEST_TEXT))):
            return None
        for length in range(SHORTEST_TEXT, NGRAM + 1):
            for passage in map(hash, ngrams(text, length)):
                if passage in self.owners:
                    return self.owners[passage]
        return None


class Paragraphs:
    """Finds a line of 13 words or more that is also a line of a problem. This is Dolma's rule."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.owners = {
            paragraph: problem.name
            for problem in reversed(problems)
            for text in (*problem.texts, problem.solution)
            for paragraph in self._paragraphs(text)
        }

    def find(self, text: str) -> str | None:
        return next(filter(None, map(self.owners.get, self._paragraphs(text))), None)

    @staticmethod
    def _paragraphs(text: str) -> Iterator[str]:
        return (" ".join(line) for line in map(words, text.split("\n")) if len(line) >= NGRAM)


class CodeProblems:
    """Finds a programming problem by its function's name, its solution, or its likeness in wording and structure."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems = [problem for problem in problems if problem.solution]
        self.names = {name: p.name for p in reversed(problems) for name in python_code.entry_points(p.solution)}
        solutions = {python_code.squeezed(problem.solution): problem.name for problem in reversed(problems)}
        self.solutions = {code: name for code, name in solutions.items() if len(code) >= SHORTEST_SOLUTION}

        skeletons = [python_code.skeleton(problem.solution) for problem in problems]
        self.skeletons = {
            tuple(skeleton): problem.name
            for skeleton, problem in zip(skeletons, problems, strict=True)
            if len(skeleton) >= SHORTEST_SKELETON
        }
        self.structures = _Overlaps([_shingles(skeleton) for skeleton in skeletons])
        self.wordings = _Overlaps([_terms(words(" ".join(problem.texts))) for problem in problems])

    def by_name(self, code: str) -> str | None:
        return next(filter(None, map(self.names.get, python_code.function_names(code))), None)

    def by_solution(self, code: str) -> str | None:
        return self.solutions.get(python_code.squeezed(code))

    def by_likeness(self, prompt: list[str], code: str) -> str | None:
        """A solution under other names, a statement in other words, or a fair part of both."""
        skeleton = python_code.skeleton(code)
        if not self.problems or tuple(skeleton) in self.skeletons:
            return self.skeletons.get(tuple(skeleton))
        evidence, structure, wording = self.likeness(prompt, skeleton)
        found = (structure >= SAME_STRUCTURE) & (evidence >= AMPLE_EVIDENCE)
        found |= wording >= SAME_WORDING
        found |= (structure >= SIMILAR_STRUCTURE) & (evidence >= SOME_EVIDENCE) & (wording >= SIMILAR_WORDING)
        return self.problems[np.argmax(found * (structure + wording))].name if found.any() else None

    def likeness(self, prompt: list[str], skeleton: list[str | int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each problem: the weight of its solution that the code has, the same as a share, and the cosine
        between its statement and the prompt."""
        evidence = self.structures.shared_weight(_shingles(skeleton))
        terms = _terms(prompt)
        norms = np.sqrt(self.wordings.totals * self.wordings.weight(terms))
        return evidence, evidence / self.structures.totals, self.wordings.shared_weight(terms) / norms


class _Overlaps:
    """How much a set of features shares with each of many sets. A feature that few of them have weighs more."""

    def __init__(self, sets: Sequence[set[Any]]) -> None:
        holders = defaultdict(list)
        for number, features in enumerate(sets):
            for feature in features:
                holders[feature].append(number)
        self.holders = {feature: np.array(numbers) for feature, numbers in holders.items()}
        # Whole numbers, so that a sum is the same in whatever order a process walks a set.
        self.weights = {feature: round(math.log(1 + len(sets) / len(held)) ** 2) for feature, held in holders.items()}
        self.unseen = round(math.log(1 + len(sets)) ** 2)
        self.totals = np.array([self.weight(features) for features in sets])

    def weight(self, features: set[Any]) -> int:
        return max(1, sum(self.weights.get(feature, self.unseen) for feature in features))

    def shared_weight(self, features: set[Any]) -> np.ndarray:
        known = [feature for feature in features if feature in self.holders]
        if not known:
            return np.zeros(len(self.totals))
        holders = [self.holders[feature] for feature in known]
        weights = np.repeat([self.weights[feature] for feature in known], list(map(len, holders)))
        return np.bincount(np.concatenate(holders), weights, minlength=len(self.totals))


def _shingles(skeleton: list[str | int]) -> set[tuple[str, ...]]:
    # Without the names' numbers, which one added variable would shift.
    return set(ngrams([token if isinstance(token, str) else "_" for token in skeleton], SHINGLE))


def _terms(text: list[str]) -> set[str]:
    # A word's first five letters, less a plural's s, are stem enough to join "reverse", "reversed" and "reversing".
    return {word.removesuffix("s")[:5] for word in set(text) if not BOILERPLATE.fullmatch(word)}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
