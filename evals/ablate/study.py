"""A study file: a baseline recipe, and variants that each change some of its settings."""

import re
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.records import Json
from litkiln.settings import read_settings, read_yaml

BASELINE = "baseline"
# The same for every run of a study. Each run takes one device, and is stopped at the checks and nowhere else.
FIXED = {"resume": "auto", "devices": 1, "num_nodes": 1, "out_dir": None, "train.max_time": None}


@dataclass
class Study:
    out: Path
    baseline: str | dict[str, Any]  # a recipe, or its file as seen from the study's folder
    variants: dict[Any, dict[str, Any]]  # name: changes
    common: dict[str, Any] = field(default_factory=dict)  # changes to the baseline, and so to every variant
    seeds: list[int] = field(default_factory=lambda: [1, 2, 3])
    checks: int = 8  # how often in a run it is scored
    stop_margin: float | None = 0.25  # in nats: see `is_clearly_behind`

    def __post_init__(self) -> None:
        if not self.seeds or len(set(self.seeds)) < len(self.seeds) or min(self.seeds) < 0:
            raise UserError("`seeds` must list different whole numbers, none below 0.")
        if self.checks < 1 or (self.stop_margin or 0) < 0:
            raise UserError("`checks` must be at least 1, and `stop_margin` must not be negative.")
        if not self.variants:
            raise UserError("`variants` is empty. Name at least one, with the settings that it changes.")
        taken = {BASELINE, "study.json", "report.html", "table.md", "plot.png"}
        for name in map(str, self.variants):
            if not re.fullmatch(r"\w[\w.+=-]*", name) or name.lower() in taken:
                raise UserError(f"the variant {name!r} needs another name: it becomes a folder of its own in `out`.")
            taken.add(name.lower())


@dataclass
class Arm:
    """The baseline or a variant."""

    name: str
    changes: Json
    recipe: Json
    seeds: list[int]


@dataclass
class Page:
    file: Path
    title: str
    about: str | None


def read_study(
    file: Path, overrides: Json, variants: list[str] | None = None, seeds: list[int] | None = None
) -> tuple[Study, list[Arm]]:
    """The baseline comes first. `overrides` are further changes to it. By default all variants and seeds run."""
    study = read_settings(file, Study)
    known = {str(name): changes for name, changes in study.variants.items()}
    if unknown := [name for name in variants or [] if name not in known]:
        raise UserError(f"{file} has no variant {unknown[0]!r}. It has: {', '.join(known)}.")
    if fixed := [key for key in overrides if key in {*FIXED, "seed"}]:
        raise UserError(f"A study sets {fixed[0]} itself. See --workers, --seeds and --out.")
    study = replace(study, variants={name: known[name] for name in variants or known}, seeds=seeds or study.seeds)
    base = read_yaml(file.parent / study.baseline) if isinstance(study.baseline, str) else study.baseline
    if not isinstance(base, dict):
        raise UserError(f"{file}: its baseline, {study.baseline}, is not a recipe.")
    base = changed(changed(changed(base, study.common), overrides), FIXED | {"seed": None})
    arms = [Arm(BASELINE, {}, base, study.seeds)]
    for name, changes in study.variants.items():
        recipe = changed(base, changes)
        if changed(recipe, FIXED) != recipe:
            raise UserError(f"{file}: the variant {name} must leave these to the study: {', '.join(FIXED)}.")
        # A variant's seed is added to each of the study's, so `{seed: 100}` is the baseline again by other luck.
        if type(offset := recipe.pop("seed", 0)) is not int or offset < 0:
            raise UserError(f"{file}: the seed of the variant {name} must be a whole number, not {offset!r}.")
        if overlap := offset and {seed + offset for seed in study.seeds} & set(study.seeds):
            raise UserError(f"{file}: the variant {name} would use the baseline's seed {min(overlap)}. Add more to it.")
        arms.append(Arm(str(name), changes, recipe, [seed + offset for seed in study.seeds]))
    return study, arms


def changed(recipe: Json, changes: Json) -> Json:
    """Keys are nested or dotted, as on `litgpt pretrain`'s command line. Null removes a setting."""
    recipe = deepcopy(recipe)
    for key, value in changes.items():
        _change(recipe, str(key).split("."), value)
    return recipe


def _change(recipe: Json, path: list[str], value: Any) -> None:
    # A mix and an optimiser of another kind are replaced whole. Any other mapping is laid over what is there.
    whole = path[-1] == "sources" or (path == ["optimizer"] and isinstance(value, dict) and "class_path" in value)
    if isinstance(value, dict) and value and not whole:
        for key, item in value.items():
            _change(recipe, [*path, *str(key).split(".")], item)
        return
    if path[0] in ("data", "optimizer") and path[1:] and path[1] not in ("class_path", "init_args"):
        flat = isinstance(recipe.get(path[0]), dict) and path[1] in recipe[path[0]]
        path = path if flat else [path[0], "init_args", *path[1:]]
    if path[0] == "optimizer" and path[1:] and isinstance(recipe.get("optimizer"), str):
        recipe["optimizer"] = {"class_path": recipe["optimizer"]}
    if path[0] == "model_config" and path[1:] and not recipe.get("model_config"):
        recipe["model_config"] = _preset(recipe.get("model_name"))
    if path == ["model_name"] and recipe.get("model_config") and value != recipe.get("model_name"):
        del recipe["model_config"]  # it would win over the name, and the variant would be the baseline again

    for key in path[:-1]:
        if not isinstance(recipe.get(key), dict):
            if value is None:
                return
            recipe[key] = {}
        recipe = recipe[key]
    if value is None:
        recipe.pop(path[-1], None)
    else:
        recipe[path[-1]] = deepcopy(value)


def _preset(name: Any) -> Json:
    """One size of a named model can only be changed with all its others written out."""
    from litgpt.config import name_to_config

    if name not in name_to_config:
        raise UserError(f"A change to model_config needs a model_config in the baseline: LitGPT has no model {name!r}.")
    return deepcopy(name_to_config[name])
