"""lm-eval's side of the evaluation benchmarks, on local task files."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from evals.problems import read_problems
from evals.programs import judge
from evals.tasks import CodeTask, read_tasks
from litkiln.files import write_json
from prepare.benchmark_files import load_rows

LITKILN = [sys.executable, "-c", "import litkiln.cli; litkiln.cli.main()", "eval"]
LM_EVAL = [sys.executable, "-m", "benchmarks.eval_peers"]
# lm-eval's own definitions of the tasks. It is spared the time that it takes to index all its others.
FOLDERS = ("arc", "super_glue", "hellaswag", "openbookqa", "piqa", "sciq", "winogrande", "headqa", "logiqa", "glue")


@contextmanager
def local_rows(data: Path, limit: int) -> Iterator[None]:
    """lm-eval reads the files that litkiln reads, in place of the hub's."""
    import datasets

    tasks: list[Any] = list(read_tasks(["olmo_core", "olmo_extra"])[0].values())

    def load_dataset(path: str, name: str | None = None, **_: Any) -> Any:
        (task,) = [t for t in tasks if t.data.hub == path and (name is None or name in t.data.hub_files[0])]
        rows = load_rows(task.data, data)[:limit]
        split = datasets.Dataset.from_list([{"label": int(r["answer"])} | r if name == "boolq" else r for r in rows])
        return datasets.DatasetDict(train=split, validation=split, test=split)

    with patch.object(datasets, "load_dataset", load_dataset):
        yield


def multiple_choice(lm: Any, tasks: list[str], data: Path, limit: int) -> dict[str, Any]:
    """lm-eval's `results`, and each row's scores and log-likelihoods."""
    import lm_eval
    from lm_eval.tasks import TaskManager

    paths = [str(Path(lm_eval.__file__).with_name("tasks") / folder) for folder in FOLDERS]
    manager = TaskManager(include_path=paths, include_defaults=False)
    with local_rows(data, limit):
        found = lm_eval.simple_evaluate(lm, tasks=tasks, task_manager=manager, bootstrap_iters=2)
    scores: dict[str, Any] = {"results": found["results"], "per_row": {}, "log_likelihoods": {}}
    for name, rows in found["samples"].items():
        scores["per_row"][name] = {key: [row[key] for row in rows] for key in ("acc", "acc_norm") if key in rows[0]}
        scores["log_likelihoods"][name] = [[reply[0] for reply in row["filtered_resps"]] for row in rows]
    return scores


def humaneval(lm: Any, task: CodeTask, data: Path, limit: int) -> dict[str, Any]:
    """lm-eval's humaneval with litkiln's prompts and sampling. Its own would fetch a runner that has no sandbox."""
    import datasets
    import lm_eval
    from lm_eval.tasks import TaskManager

    rows = load_rows(task.data, data)[:limit]
    sampling = {"do_sample": True, "temperature": 0.8, "top_k": 50} if task.samples else {"do_sample": False}
    stops = ["\nclass", "\ndef", "\n#", "\nif", "\nprint"]
    config = {
        "task": "humaneval",
        "custom_dataset": lambda **_: {"test": datasets.Dataset.from_list(rows)},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": lambda row: row["prompt"].removesuffix("\n"),
        "doc_to_target": "entry_point",
        "generation_kwargs": {"until": stops, "max_gen_toks": task.max_new_tokens} | sampling,
        "repeats": task.samples or 1,
    }
    found = lm_eval.simple_evaluate(lm, tasks=[config], task_manager=TaskManager(include_defaults=False))
    answers = [
        {"task_id": row["doc"]["task_id"], "completion": text}
        for row in found["samples"]["humaneval"]
        for text in row["resps"][0]
    ]
    return {"samples": {"humaneval": judge("humaneval", task, read_problems("humaneval", rows), answers, 5).samples}}


def stop_after_a_sample(lm: Any) -> None:
    """To try a batch size: short, middling and long requests, each among the neighbours that a full run gives it."""
    score = lm.loglikelihood

    def score_some(requests: list[Any]) -> None:
        requests = sorted(requests, key=lambda request: len(lm.tok_encode("".join(request.args))))
        for share in (0.25, 0.6, 0.85):
            score(requests[int(share * len(requests)) :][:32])
        raise SystemExit

    lm.loglikelihood = score_some


def open_model(model: str, batch_size: int) -> Any:
    """In float32, as litkiln scores. SmolLM2's own bfloat16 is slower on most CPUs, and changes answers."""
    import torch
    from lm_eval.models.huggingface import HFLM

    return HFLM(model, dtype="float32", batch_size=batch_size, device="cuda" if torch.cuda.is_available() else "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--tasks", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--limit", type=int, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--out", type=Path, help="without it, only a sample is scored")
    args = parser.parse_args()
    lm = open_model(args.model, args.batch_size)
    if not args.out:
        stop_after_a_sample(lm)
    tasks = read_tasks(args.tasks.split(","))[0]
    if isinstance(code := tasks.get("humaneval"), CodeTask):
        write_json(args.out, humaneval(lm, code, args.data, args.limit))
    else:
        write_json(args.out, multiple_choice(lm, list(tasks), args.data, args.limit))


if __name__ == "__main__":
    main()
