import json

from export.history import read_run
from litkiln.files import write_json


def test_a_long_run_keeps_its_spikes_validations_and_latest_samples(tmp_path):
    write_json(tmp_path / "run.json", {"format_version": 1, "stage": "pretrain", "settings": {}})
    rows = [{"step": step, "tokens": step, "loss": 3.0, "loss/web": 3.0} for step in range(20_003)]
    changes = {1234: {"loss": 9.0}, 1235: {"loss": None}, 1236: {"loss/web": 0.5}, 7777: {"val_loss": 2.0}}
    (tmp_path / "metrics.jsonl").write_text("".join(json.dumps(r | changes.get(r["step"], {})) + "\n" for r in rows))
    for name, tokens, tasks in (("final", 30, "a"), ("step-1", 10, "ab"), ("step-2", 20, "ab")):
        score = {"model": {"tokens": tokens}, "results": {}, "samples": dict.fromkeys(tasks, name)}
        write_json(tmp_path / f"scores/{name}.json", {"format_version": 1, **score})
    run = read_run(tmp_path)
    steps = [row["step"] for row in run.metrics]
    assert {0, 1234, 1236, 7777, 20_002} < set(steps) and steps == sorted(steps) and len(steps) < 5000
    assert [score["samples"] for score in run.scores] == [{}, {"b": "step-2"}, {"a": "final"}]
