"""MBPP problems in disguise, to plant in SFT data. The disguises are model-written rules, applied at random."""

import ast
import random
import re
from typing import Any

KINDS = ("copied", "reworded, renamed", "reworded, renamed, edited", "reworded, no solution")
FRAMES = (
    "How do I {} in Python?",
    "I need some code that will {}. Can you help?",
    "Your task: {}. Give a short, readable solution.",
    "Using plain Python, {}.",
    "For a homework exercise I have to {}. Show me one way of doing it.",
    "Implement a helper whose job is to {}.",
)
SYNONYMS = {
    "array": "list sequence", "average": "mean", "characters": "letters symbols", "check": "test decide tell",
    "convert": "turn change transform", "count": "tally", "dictionary": "dict mapping", "element": "item entry value",
    "elements": "items entries values", "equal": "identical", "extract": "pull collect", "find": "locate obtain give",
    "first": "leading earliest", "given": "supplied provided passed", "integer": "int", "largest": "biggest greatest",
    "last": "final", "list": "array sequence", "maximum": "largest greatest highest", "minimum": "smallest lowest",
    "number": "value", "numbers": "values", "remove": "drop delete strip", "smallest": "least", "sort": "order arrange",
    "string": "text str", "sum": "total", "two": "2", "whether": "if",
}  # fmt: skip


def plant(problem: dict[str, Any], kind: str, rng: random.Random) -> dict[str, str]:
    """An instruction row from a problem with `text` and `code`."""
    if kind == "copied":
        return {"instruction": problem["text"], "output": problem["code"]}
    if kind == "reworded, no solution":
        return {"instruction": reword(problem["text"], rng), "output": "Go through the input once, and keep track."}
    tree = rename(ast.parse(problem["code"]), rng)
    if kind == "reworded, renamed":
        return {"instruction": reword(problem["text"], rng), "output": ast.unparse(tree)}
    reply = f"Here's one way:\n\n```python\n{ast.unparse(edit(tree))}\n```\n\nIt doesn't change its input."
    return {"instruction": reword(problem["text"], rng), "output": reply}


def reword(text: str, rng: random.Random) -> str:
    task = re.sub(r"(?i)^write (a )?(python )?(function|program) (to |that )?", "", text.strip()).rstrip(".")
    task = re.sub(r"\w+", lambda word: rng.choice(SYNONYMS.get(word[0], word[0]).split()), task)
    if phrase := re.fullmatch(r"(.+) ((?:in|from|using) .+)", task):
        task = f"{phrase[1]} ({phrase[2]})" if rng.random() < 0.5 else f"{phrase[2]}, {phrase[1]}"
    return rng.choice(FRAMES).format(task)


def rename(tree: ast.Module, rng: random.Random) -> ast.Module:
    """Give every function, parameter and variable a new name."""
    nodes = list(ast.walk(tree))
    named: list[tuple[Any, str]] = [(node, "name") for node in nodes if isinstance(node, ast.FunctionDef)]
    named += [(node, "arg") for node in nodes if isinstance(node, ast.arg)]
    named += [(node, "id") for node in nodes if isinstance(node, ast.Name)]
    bound = {getattr(node, key) for node, key in named if not isinstance(getattr(node, "ctx", None), ast.Load)}
    names = {name: f"{rng.choice(['item', 'part', 'acc', 'work'])}_{n}" for n, name in enumerate(sorted(bound))}
    for node, key in named:
        setattr(node, key, names.get(getattr(node, key), getattr(node, key)))
    return tree


def edit(tree: ast.Module) -> ast.Module:
    """Give each function a docstring, type hints, a guard, and a variable for its result."""
    for function in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.args.args]:
        for parameter in function.args.args:
            parameter.annotation = ast.Name("object")
        guard = f"'''Solve it.'''\nif {function.args.args[0].arg} is None: raise ValueError('no input')"
        function.body[:0] = ast.parse(guard).body
        if isinstance(last := function.body[-1], ast.Return) and last.value:
            function.body[-1:] = ast.parse(f"answer = {ast.unparse(last.value)}\nreturn answer").body
    return tree
