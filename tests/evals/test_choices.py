import json
import shutil
from pathlib import Path

import pytest

from benchmarks.eval_peers import multiple_choice, open_model
from evals.tasks import read_tasks
from litkiln.cli import main as litkiln

TASKS = read_tasks(["olmo_core", "olmo_extra"])[0]
ROWS = 12


def test_all_fifteen_tasks_score_as_in_lm_eval(run, shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    pytest.importorskip("lm_eval")
    # Room for the longest choice, and not for the longest question.
    model = str(shutil.copytree(run.with_name("hf"), tmp_path / "hf", ignore=shutil.ignore_patterns("export.json")))
    config = Path(model, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 384}))
    theirs = multiple_choice(open_model(model, batch_size=3), list(TASKS), shared_data / "evals", ROWS)

    options = f"--tasks olmo_core,olmo_extra --data {shared_data}/evals --limit {ROWS} --out {tmp_path}/ours.json"
    litkiln(["eval", model, *options.split()])
    ours = json.loads((tmp_path / "ours.json").read_text())
    for name in TASKS:
        for mine, reference in zip(ours["samples"][name], theirs["log_likelihoods"][name], strict=True):
            assert mine["log_likelihoods"] == pytest.approx(reference, abs=1e-3), name
        for metric in ("acc", "acc_norm", "acc_stderr"):
            if f"{metric},none" in theirs["results"][name]:
                assert ours["results"][name][metric] == pytest.approx(theirs["results"][name][f"{metric},none"]), name
    core = [ours["results"][name][TASKS[name].primary] for name in list(TASKS)[:9]]
    assert ours["results"]["olmo_core"]["mean"] == pytest.approx(sum(core) / 9)


def test_a_task_of_ones_own_with_baselines_and_the_one_answer_flag(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("evals.choices.QUESTIONS_AT_ONCE", 3)
    rows = [{"q": f"Question {n}?", "gold": int(n == 0)} for n in range(4)]
    task = {"kind": "choice", "data": {"rows": rows}, "context": "{{ q }}", "answer": "gold"}
    (file := tmp_path / "mine.yaml").write_text(json.dumps(task | {"choices": "['the', 'zqxjzqxj']"}))
    litkiln(["eval", str(run / "final"), "--tasks", str(file), "--out", str(tmp_path / "out.json")])
    result = json.loads((tmp_path / "out.json").read_text())["results"]["mine"]
    assert [result[key] for key in ("acc", "chance", "majority", "one_answer")] == [0.75, 0.5, 0.75, True]
    assert "ONE ANSWER" in capsys.readouterr().out

    file.write_text(json.dumps(task | {"choices": "options"}))
    with pytest.raises(SystemExit, match="row 1: 'options' is undefined. The row has the columns q, gold"):
        litkiln(["eval", str(run), "--tasks", str(file)])
