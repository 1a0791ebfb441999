import itertools
import json
import statistics

import pytest

from evals.outcome import pass_at
from evals.problems import code_in_reply, function_body, read_problems
from evals.programs import judge
from evals.tasks import read_tasks
from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from prepare.benchmark_files import load_rows

SIZES = {"smoke": 20, "mid": 160, "mbpp": 257, "humaneval": 164}
# The one constant that stands a chance: what the reference gives for the first test.
FIRST_RESULT_ALWAYS = """
def constant(*arguments, reference=NAME, kept=[]):
    global NAME
    if not kept:
        NAME = reference  # for its recursion
        kept.append(reference(*arguments))
        NAME = constant
    return kept[0]
NAME = constant
"""
PASSED_BY_A_CONSTANT = {"humaneval": ["HumanEval/34"]}  # it has a single test


def load(name, request):
    task = read_tasks([name])[0][name]
    rows = load_rows(task.data, None if task.data.rows else request.getfixturevalue("shared_data") / "evals")
    return task, rows, read_problems(name, rows)


def passed(name, task, problems, completions):
    answers = [{"task_id": p.task_id, "completion": text} for p, text in zip(problems, completions, strict=True)]
    return [sample["task_id"] for sample in judge(name, task, problems, answers, 20).samples if sample["passed"]]


@pytest.mark.parametrize("name", SIZES)
def test_reference_solutions_pass_and_empty_and_exiting_answers_fail(name, request):
    task, rows, problems = load(name, request)
    assert len(rows) == SIZES[name]
    references = [problem.solution for problem in problems]
    assert passed(name, task, problems, references) == [problem.task_id for problem in problems]
    for answer in ("", "    raise SystemExit(0)\n"):
        assert not passed(name, task, problems, [answer] * len(rows))


@pytest.mark.parametrize("name", SIZES)
def test_a_constant_fails_unless_all_of_a_problems_tests_expect_it(name, request):
    task, _, problems = load(name, request)
    constants = [problem.solution + FIRST_RESULT_ALWAYS.replace("NAME", problem.name) for problem in problems]
    assert passed(name, task, problems, constants) == PASSED_BY_A_CONSTANT.get(name, [])


@pytest.mark.parametrize("name", SIZES)
def test_endless_answers_fail(name, request):
    task, _, problems = load(name, request)
    answer = {"task_id": problems[-1].task_id, "completion": "    while True:\n        pass\n"}
    assert judge(name, task, problems, [answer], 1).samples[0]["verdict"] == "timed out"


def test_a_body_keeps_nested_functions_and_signs_and_loses_what_follows():
    body = "\n    def f(x):\n        return x > 1\n\n    return f(a)\n"
    assert function_body(f"{body}\nprint(f(2))\n<|junk|>") == body


@pytest.mark.parametrize(
    "reply",
    [
        "Sure!\n\n```python\nimport operator\n\ndef add_two(a, b):\n    return operator.add(a, b)\n```\nThat's it.",
        "Run:\n```sh\npip install\n```\nThen:\n```\ndef add_two(a, b):\n    return a + b",
        "Here:\nfrom operator import add\n\ndef add_two(a, b):\n    return add(a, b)\n\nIt adds.\nprint(1 / 0)",
    ],
)
def test_code_is_found_in_a_chat_reply(reply, request):
    task, _, problems = load("smoke_instruct", request)
    assert "pip" not in code_in_reply(reply, "add_two")
    assert passed("smoke", task, problems[:1], [reply]) == ["smoke/1"]


def test_pass_at_k_is_the_mean_over_all_draws():
    for right, k in itertools.product(range(7), (1, 3, 6)):
        draws = itertools.combinations([True] * right + [False] * (6 - right), k)
        assert pass_at(k, right, 6) == pytest.approx(statistics.fmean(map(any, draws)))


def test_ready_samples(tmp_path):
    completions = {"smoke/1": ["    return a + b"] * 2 + ["    return ("] * 8, "smoke/2": ["    return 8"] * 10}
    rows = [{"task_id": key, "completion": text} for key, texts in completions.items() for text in texts]
    (file := tmp_path / "samples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    argv = ["eval", "--samples", str(file), "--tasks", "smoke"]
    litkiln([*argv, "--limit", "2", "--out", str(tmp_path / "scores.json")])
    result = json.loads((tmp_path / "scores.json").read_text())["results"]["smoke"]
    expected = {"pass@1": 0.1, "pass@1_stderr": 0.1, "pass@10": 0.5, "syntax": 0.6}
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    for extra, message in (
        ([], "no completion for 18 of the 20"),
        (["--tasks", "mid"], "line 1: the task has no problem"),
    ):
        with pytest.raises(SystemExit, match=message):
            litkiln([*argv, *extra])
    with pytest.raises(SystemExit, match="holds no scores"):
        litkiln([*argv, "--out", str(file)])


def test_names_that_would_mix_two_scores_are_refused(tmp_path):
    rows = read_tasks(["smoke", "smoke"])[0]["smoke"].data.rows
    with pytest.raises(UserError, match="several rows with the task_id"):
        read_problems("mine", [*rows, rows[0]])
    (tmp_path / "smoke.yaml").write_text(json.dumps({"kind": "code", "data": {"rows": rows[:1]}}))
    with pytest.raises(UserError, match="Two tasks are called smoke"):
        read_tasks(["smoke", str(tmp_path / "smoke.yaml")])


def test_a_working_folders_own_task_files_come_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config_hub/evals").mkdir(parents=True)
    (tmp_path / "config_hub/evals/mbpp.yaml").write_text("{kind: code, samples: 77, data: {file: mine.jsonl}}")
    assert [task.samples for task in read_tasks(["mbpp", "smoke"])[0].values()] == [77, 10]
