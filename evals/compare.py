"""Two models on the same rows. Pairing takes out how hard each row is, and so sees changes that error bars hide."""

import math
from functools import cache

import numpy as np

from evals.outcome import mean_of_means, standard_error
from export.history import is_share, metrics_of
from litkiln.records import Json

SIGNIFICANCE = 0.05
DRAWS, MOST_ROWS_DRAWN = 10_000, 1000


def compare(before: Json, after: Json, task: str) -> dict[str, Json]:
    """For each metric that two scores files have row by row: its `difference`, `stderr`, `p` and `verdict`."""
    result, members = after["results"][task], after["settings"].get(task, {}).get("tasks")
    judged = {}
    for metric in comparable(before["results"].get(task, {}), result):
        parts = [(member, after["results"][member]["primary"]) for member in members or []] or [(task, metric)]
        differences = [_differences(before, after, *part) for part in parts]
        if all(differences):
            judged[metric] = _judge(differences, _is_lower_better(result, metric))
    return judged


def changes(pairs: dict[str, list[Json]], every_metric: bool = False) -> list[Json]:
    """A table's rows, from each task's earlier and later scores file. A task without both is left out."""
    rows = []
    for task, pair in pairs.items():
        if sum(task in scores["results"] for scores in pair) == 2:
            (before, after), judged = (scores["results"][task] for scores in pair), compare(pair[0], pair[1], task)
            metrics = metrics_of(after) if every_metric else headlines(after)
            for metric in (metric for metric in metrics if metric in comparable(before, after)):
                unpaired = {"difference": after[metric] - before[metric], "stderr": None, "verdict": "not paired"}
                rows.append({"task": task, "metric": metric, "before": before, "after": after})
                rows[-1]["change"] = judged.get(metric, unpaired)
    return rows


def comparable(before: Json, after: Json) -> list[str]:
    """The metrics that two results share. Those per token mean something else with another tokenizer."""
    per_token = ("loss", "perplexity") if before.get("tokenizer") != after.get("tokenizer") else ()
    return [metric for metric in metrics_of(after) if metric in metrics_of(before) and metric not in per_token]


def headlines(result: Json) -> list[str]:
    """The primary metric, and bits per byte, which moves while a small model's pass rate is still 0."""
    return [metric for place, metric in enumerate(metrics_of(result)) if not place or metric == "bits_per_byte"]


def same_test(first: Json, second: Json, task: str) -> bool:
    """Whether two scores files have the task on the same rows, with the same prompts and limits."""
    one, other = (scores.get("settings", {}).get(task.partition("/")[0], {}) for scores in (first, second))
    return all(one.get(key) == other.get(key) for key in {*one, *other} - {"seed", "limit", "unconditional", "data"})


def format_change(change: Json, metric: str) -> str:
    difference, error = change["difference"], change["stderr"]
    scale, digits, unit = (100, 1, " points") if is_share(metric) else (1, 3, "")
    return f"{scale * difference:+,.{digits}f}" + ("" if error is None else f" ± {scale * error:,.{digits}f}") + unit


def _differences(before: Json, after: Json, task: str, metric: str) -> list[float]:
    old, new = (scores.get("per_row", {}).get(task, {}).get(metric, []) for scores in (before, after))
    return np.subtract(new, old).tolist() if len(old) == len(new) and same_test(before, after, task) else []


def _is_lower_better(result: Json, metric: str) -> bool:
    return metric in result.get("lower_is_better", []) or metric.endswith(("loss", "perplexity", "bits_per_byte"))


def _judge(tasks: list[list[float]], is_lower_better: bool) -> Json:
    difference, error = mean_of_means([(float(np.mean(rows)), standard_error(rows)) for rows in tasks])
    chance = p_value(np.concatenate([np.divide(rows, len(rows)) for rows in tasks]))
    verdict = "within noise" if chance >= SIGNIFICANCE else "better" if (difference < 0) == is_lower_better else "worse"
    return {"difference": difference, "stderr": error, "p": chance, "verdict": verdict}


def p_value(differences: np.ndarray) -> float:
    """How often the sum would be as far from 0 if each row had picked its winner by a coin.

    For right and wrong answers this is McNemar's test. Unlike a t-test, it does not trust three lucky rows.
    """
    changed = differences[differences != 0]
    total = abs(changed.sum())
    if len(changed) > MOST_ROWS_DRAWN:
        return math.erfc(total / math.sqrt(2 * (changed**2).sum()))
    sums = np.einsum("i,ij->j", changed, _coins()[: len(changed)])
    return float(np.mean(np.abs(sums) >= total * (1 - 1e-9)))


@cache
def _coins() -> np.ndarray:
    """Tossed once, because a report makes hundreds of comparisons."""
    return np.random.default_rng(0).integers(2, size=(MOST_ROWS_DRAWN, DRAWS), dtype=np.int8) * 2 - 1
