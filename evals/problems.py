"""A code problem: how it is put to the model, and how an answer becomes a program to test."""

import ast
import re
import textwrap
import warnings
from collections import Counter
from dataclasses import dataclass

from litkiln.errors import UserError
from litkiln.records import Json
from prepare.python_code import FENCED

IMPORTS = (ast.Import, ast.ImportFrom)
UNINDENTED_LINE = re.compile(r"\n(?=\S)")


@dataclass
class Problem:
    task_id: str
    name: str  # of the function
    stub: str  # imports, the def line and a docstring
    instruction: str
    tests: str
    solution: str  # the reference, as it would follow the stub


def read_problems(task: str, rows: list[Json]) -> list[Problem]:
    problems: list[Problem] = []
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in the benchmarks' own strings
            for row in rows:
                problems.append(_from_humaneval(row) if "entry_point" in row else _from_mbpp(row))
    except (LookupError, SyntaxError, TypeError, StopIteration) as error:
        raise UserError(
            f"{task}, row {len(problems) + 1} ({error!r}): a row needs task_id, prompt, code and a test_list that "
            "calls the code's function; or task_id, prompt, entry_point and test."
        ) from None
    if repeated := [task_id for task_id, count in Counter(p.task_id for p in problems).items() if count > 1]:
        raise UserError(f"{task} has several rows with the task_id {repeated[0]!r}. Give each its own.")
    return problems


def _from_humaneval(row: Json) -> Problem:
    name, stub = row["entry_point"], row["prompt"]
    instruction = f"Write the Python function `{name}`.\n\n```python\n{stub.strip()}\n```"
    tests = f"{row['test']}\ncheck({name})\n"
    return Problem(str(row["task_id"]), name, stub, instruction, tests, row.get("canonical_solution", ""))


def _from_mbpp(row: Json) -> Problem:
    """The model is shown the first test, and judged on all of them."""
    code, test = ast.parse(row["code"]).body, ast.parse(row["test_list"][0]).body[0]
    functions = {node.name: node for node in code if isinstance(node, ast.FunctionDef)}
    calls = (node.func for node in ast.walk(test) if isinstance(node, ast.Call))
    name = next(call.id for call in calls if isinstance(call, ast.Name) and call.id in functions)
    signature = f"{name}({ast.unparse(functions[name].args)})"
    match test:
        case ast.Assert(test=ast.Compare(left=call, ops=[ast.Eq()], comparators=[value])):
            example = f">>> {ast.unparse(call)}\n{ast.unparse(value)}"
        case _:
            example = f">>> {ast.unparse(test)}"
    imports = "".join(f"{ast.unparse(node)}\n" for node in code if isinstance(node, IMPORTS))
    documentation = f"{row['prompt'].strip()}\n{example}\n".replace("\\", "\\\\").replace('"""', r"\"\"\"")
    stub = f"{imports}def {signature}:\n" + textwrap.indent(f'"""{documentation}"""\n', "    ")
    instruction = f"Write a Python function `{signature}`. {row['prompt'].strip()}\n\nFor example:\n{example}"
    tests = "\n".join([*row.get("test_imports", []), *row["test_list"]])
    # Formatted anew, because MBPP's own solutions are indented in many ways. Their helpers follow the function.
    functions[name].decorator_list = []
    helpers = [node for node in code if getattr(node, "name", None) != name and not isinstance(node, IMPORTS)]
    solution = "\n\n".join([ast.unparse(functions[name]).partition("\n")[2], *map(ast.unparse, helpers)]) + "\n"
    return Problem(str(row["task_id"]), name, stub, instruction, tests, solution)


def function_body(completion: str) -> str:
    """A stub's completion ends where the function does."""
    return UNINDENTED_LINE.split(completion, maxsplit=1)[0]


def code_in_reply(reply: str, name: str) -> str:
    """The fenced block that defines the function. Without fences, the imports and definitions among the prose."""
    if blocks := [code for _, code in FENCED.findall(reply)]:
        return textwrap.dedent(next((block for block in blocks if f"def {name}(" in block), blocks[0]))
    code = re.compile(r"(def \w+\(|class \w+|import \w|from [\w.]+ import |@\w|[)\]}]|\w+ = )")
    return "\n".join(part for part in UNINDENTED_LINE.split(reply.lstrip()) if code.match(part)) or reply
