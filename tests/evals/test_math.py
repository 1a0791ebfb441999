import json

import pytest

from evals.inputs import Exercise, read_exercises
from evals.mathematics import check_answers
from evals.tasks import read_tasks
from litkiln.cli import main as litkiln
from prepare.benchmark_files import load_rows

TASKS = read_tasks(["gsm8k", "math500"])[0]


def verdicts(name, pairs, seconds=20):
    exercises = [Exercise([], "", "", answer) for answer, _ in pairs]
    return check_answers(name, TASKS[name], exercises, [text for _, text in pairs], seconds)


def test_answers_count_in_any_form_and_nothing_in_them_runs_or_hangs(tmp_path):
    right = [
        ("18", " She makes $9 * 2 = $18.\n#### 18\n\nThen she spends 5."),
        ("1250", "#### $1,250"),
        ("7", "3 + 4 = 7"),
        (r"\frac{1}{2}", r"So it is $\boxed{0.5}$."),
        (r"3\sqrt{2}", r"$\boxed{\sqrt{18}}$"),
    ]
    wrong = [("18", "She makes 18.\n#### 9"), ("18", ""), ("1", f"'); open({str(tmp_path / 'x')!r}, 'w'); ('\\")]
    assert verdicts("gsm8k", right + wrong) == ["passed"] * len(right) + ["AssertionError"] * len(wrong)
    assert verdicts("math500", [("2", r"$\boxed{9^{9^{9^{9}}} - (10^{10})!}$")], seconds=1) != ["passed"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", TASKS)
def test_reference_solutions_are_right_and_each_others_are_not(name, shared_data):
    task, data = TASKS[name], shared_data / "evals"
    exercises = read_exercises(
        name, task, load_rows(task.data, data)[:12], load_rows(task.examples, data)[: task.shots]
    )
    assert len(exercises[0].examples) == task.shots
    own = [(each.answer, each.solution) for each in exercises]
    crossed = [(exercises[0].answer, each.solution) for each in exercises[1:4]]
    assert verdicts(name, own + crossed) == ["passed"] * 12 + ["AssertionError"] * 3


def test_a_model_gets_the_shots_that_fit_and_is_marked_by_what_it_wrote(run, tmp_path, monkeypatch):
    rows = [{"q": f"What is {n} and 1?", "a": n + 1} for n in range(30)]
    task = {"kind": "math", "data": {"rows": rows[:2]}, "examples": {"rows": rows[2:]}, "shots": 20, "stop": ["Q:"]}
    task |= {"question": "Q: {{ q }}\nA:", "solution": " {{ a }}", "answer": "{{ a }}", "max_new_tokens": 8}
    (file := tmp_path / "sums.yaml").write_text(json.dumps(task))
    seen = []

    def complete(self, prompts, _):
        seen.extend(map(self.model.tokenizer.decode, prompts))
        return [[" 1\n\nQ: What is 1 and 1?\nA: 2"]] * 2

    monkeypatch.setattr("evals.generation.Generator.complete", complete)
    litkiln(["eval", str(run / "final"), "--tasks", f"{file},{file}_bpb", "--out", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert seen[0].startswith("Q: What is 2 and 1?\nA: 3\n\nQ: ") and seen[0].endswith("\n\nQ: What is 0 and 1?\nA:")
    assert results["sums"]["acc"] == 0.5 and 1 < results["sums"]["fewest_shots"] < 20
    assert results["sums_bpb"]["bits_per_byte"] == results["sums"]["bits_per_byte"] and "acc" not in results["sums_bpb"]
