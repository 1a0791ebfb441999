import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.sft_prepare import detection
from litkiln.errors import UserError
from prepare import python_code
from prepare.benchmark_files import BenchmarkData, load_rows, shipped_tasks
from prepare.decontaminate import Paragraphs, Passages, Problem, declaration, load_problems, tasks_at_hand, words

LONG = [f"w{n}" for n in range(20)]
COMMON = " ".join(f"c{n}" for n in range(13))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Well: " + ", ".join(LONG[3:16]).upper(), "long"),
        (" ".join(LONG[3:15]), None),  # 12 words of a longer text
        ("So, one two three four five six seven eight?", "short"),
        ("one two three four five six seven", None),
        (COMMON, None),  # in two problems, so it marks neither
        (COMMON + " first", "first"),
    ],
)
def test_passages(text, expected):
    texts = {
        "long": " ".join(LONG),
        "long again": " ".join(LONG),
        "short": "One two three four five six seven eight.",
        "too short": "one two three four five six seven",
        "first": COMMON + " first",
        "second": COMMON + " second",
    }
    assert Passages([Problem(name, (text,)) for name, text in texts.items()]).find(words(text)) == expected


def test_paragraphs_need_13_words_and_the_whole_line():
    index = Paragraphs([Problem("p", (f"{' '.join(LONG[:13])}\n{' '.join(LONG[8:])}",))])
    found = [index.find(f"Title\n{' '.join(line)}!\nEnd") for line in (LONG[:13], LONG[:14], LONG[8:])]
    assert found == ["p", None, None]


def test_reading_python_in_a_message():
    message = (
        "It's easy, don't import pandas:\n```bash\nimport shell\n```\n```Python\n"
        'import os.path as p, re  # import comment\nfrom . import x\n"""\nimport docstring\n"""\n'
        "class A:\n    def add(self, x): ...\ndef outer(a):\n    from a.b import c\n    def inner(): return '#'\n```"
    )
    code = python_code.code_in(message)
    assert python_code.imported_modules(code) == ["os", "re", ".", "a"]
    assert python_code.function_names(code) == ["outer", "inner"] and "'#'" in code
    assert python_code.imported_modules("import the data first\nimport json") == ["json"]
    assert python_code.entry_points("def gcd(a):\n  return gcd(a)\ndef lcm(a):\n  return gcd(a)") == ["lcm"]


def test_a_skeleton_ignores_names_and_style_but_not_meaning():
    skeleton = python_code.skeleton
    plain = skeleton("def f(a, b):\n  return max(a - b, f(b, 'x'))")
    assert plain == skeleton('def go(sum: int, n: List[int] = ()) -> int:\n\treturn (max(sum-n, go(n, "x")));')
    assert plain != skeleton("def f(a, b):\n  return min(a - b, f(b, 'x'))")
    assert plain != skeleton("def f(a, b):\n  return max(a - b, f(a, 'x'))")


def test_task_files_are_found_in_any_format_and_mistakes_are_named(tmp_path):
    rows, data = [{"id": n, "q": f"Q{n}"} for n in range(5)], BenchmarkData(file="t.jsonl", between={"id": [1, 2]})
    with pytest.raises(UserError, match=r"has no t\.jsonl"):
        load_rows(data, tmp_path)
    with pytest.raises(UserError, match="holds no task's file"):
        tasks_at_hand(tmp_path)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    assert load_rows(data, tmp_path) == rows[1:3]
    (task := tmp_path / "t.yaml").write_text(
        json.dumps({"data": {"file": "t.jsonl"}, "decontaminate": {"text": ["x"]}})
    )
    with pytest.raises(UserError, match=r"no column 'x'\. It has: id, q"):
        load_problems([str(task)], tmp_path)
    with pytest.raises(UserError, match="no task 'mbp'"):
        load_problems(["mbp"], None)


def test_every_declared_task_gives_problems(shared_data):
    tasks = tasks_at_hand(shared_data / "evals")
    assert tasks == [task for task in shipped_tasks() if declaration(task)]
    assert {"smoke", "mid"} <= set(tasks_at_hand(None)) and "mbpp" not in tasks_at_hand(None)
    problems = {task: load_problems([task], shared_data / "evals") for task in tasks}
    assert all(problem.texts for found in problems.values() for problem in found)
    for task, count in {"smoke": 20, "mid": 160, "mbpp": 974, "humaneval": 164}.items():
        assert sum(bool(python_code.entry_points(problem.solution)) for problem in problems[task]) == count


def test_planted_problems_are_caught_and_clean_rows_kept(shared_data, tmp_path):
    shares = {kind: found["litkiln"] for kind, found in detection(shared_data, tmp_path).items()}
    assert shares["copied"] == 1 and shares["reworded, renamed"] > 0.9 and shares["reworded, renamed, edited"] > 0.75
    assert shares["clean: code_alpaca_2k.json.gz"] < 0.07 and shares["clean: alpaca_en_sample.json.gz"] < 0.005
