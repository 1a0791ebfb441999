"""A task's scores, each with its standard error."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from export.history import Json


class Outcome(NamedTuple):
    results: dict[str, Json]  # by name: a task may have parts
    samples: list[Json]


def mean(name: str, values: Sequence[float]) -> Json:
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
    return {name: statistics.fmean(values), f"{name}_stderr": error}


def ratio(name: str, tops: Sequence[float], bottoms: Sequence[float]) -> Json:
    """A sum over a sum. Documents are what is independent, not tokens, so the error is taken over them."""
    value, size = sum(tops) / sum(bottoms), statistics.fmean(bottoms)
    return mean(name, [value + (top - value * bottom) / size for top, bottom in zip(tops, bottoms, strict=True)])


def pass_at(k: int, passed: int, samples: int) -> float:
    """The chance that k of the samples hold one that passes (Chen et al. 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def suite_mean(members: list[Json]) -> Json:
    errors = [member[f"{member['primary']}_stderr"] for member in members]
    error = None if None in errors else math.hypot(*errors) / len(members)
    return {"mean": statistics.fmean(m[m["primary"]] for m in members), "mean_stderr": error, "primary": "mean"}
