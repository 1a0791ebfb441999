"""`litkiln plan`: what a recipe will cost on this machine, without training it."""

import argparse
from datetime import timedelta
from typing import TYPE_CHECKING

from litkiln.progress import Progress
from litkiln.settings import read_yaml

if TYPE_CHECKING:
    from recipes.recipe import Recipe
    from recipes.settings import Settings


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="litkiln plan", description="Show a recipe's size, disk, memory and time.")
    parser.add_argument("recipe", help="a YAML file for `litgpt pretrain --config`")
    parser.add_argument("overrides", nargs=argparse.REMAINDER, help="as for litgpt pretrain: --train.max_tokens 1000")
    args = parser.parse_args(argv)
    read_yaml(args.recipe)  # a wrong path is refused before the slow imports
    with Progress("planning"):
        lines = plan(["--config", args.recipe, *args.overrides])
    print("\n".join(lines))


def plan(argv: list[str]) -> list[str]:
    from prepare.shards import open_location
    from recipes.job import Job, describe_size, parent_of
    from recipes.recipe import read_recipe

    recipe = read_recipe(argv)
    paths = getattr(recipe.data, "sources", {})
    if missing := [path for path in paths for fs, root in [open_location(path)] if not fs.exists(root)]:
        settings = recipe.data.settings(recipe, parent_of(recipe))
        unknown = f"  Not prepared yet, so passes are unknown: {', '.join(missing)}"
        return [describe_size(settings), unknown, *costs(recipe, settings)]
    job = Job(recipe)
    return job.describe() + costs(recipe, job.settings)


def costs(recipe: "Recipe", settings: "Settings") -> list[str]:
    import torch

    from recipes import devices
    from recipes.job import new_model
    from recipes.probe import probe
    from recipes.saving import LATEST_KEPT

    model = new_model(settings)
    parameters, steps = model.parameter_count(), settings.schedule.steps - settings.schedule.first_step
    in_blocks = sum(weight.numel() for weight in model.gpt.transformer.h.parameters())
    moments = 2 * parameters - (in_blocks if settings.optimizer["name"] == "Muon" else 0)
    checkpoint = 4 * (parameters + moments)
    # Besides the snapshots: the end of the plateau, the best, the latest ones, and the one being written.
    kept = steps // (recipe.train.save_interval or steps) + LATEST_KEPT + 3
    disk = f"Disk: {_size(checkpoint)} a checkpoint, {_size(kept * checkpoint)} at most"
    lines = [f"{disk}. While it is saved, a checkpoint takes as much main memory."]
    lines += ["Activations and time below are the plain model's, without the lab's mechanisms."] * bool(settings.lab)

    count, sharded = devices.device_count(recipe), devices.is_sharded(recipe, parameters)
    micro, per_device = (
        devices.micro_batch_size(recipe, settings.global_batch_size),
        settings.global_batch_size // count,
    )
    state, available = (checkpoint + 4 * parameters) / (count if sharded else 1), devices.device_memory()
    if state > available:
        return [
            *lines,
            f"Memory: weights, gradients and optimiser alone need {_size(state)} of this device's {_size(available)}. "
            "They do not fit; with more --devices they are sharded.",
        ]

    try:
        measured = probe(recipe, settings, micro, sharded)
    except torch.OutOfMemoryError:
        return [*lines, "Memory: not even two layers fit with one sequence. Lower train.max_seq_length."]
    fixed = state + measured.fixed_bytes + (0 if torch.cuda.is_available() else checkpoint)
    needs = {size: fixed + size * measured.bytes_per_row for size in range(1, per_device + 1)}
    fitting = [size for size, need in needs.items() if per_device % size == 0 and need <= 0.9 * available]
    validations = -(-steps // recipe.eval.interval) * recipe.validation_sequences / count / 3  # no backward pass
    seconds = (steps * per_device + validations) * measured.seconds_per_row + steps * measured.optimizer_seconds
    rate = steps * settings.tokens_per_step / seconds
    return [
        *lines,
        f"Memory: about {_size(needs[micro])} of {_size(available)} at a micro-batch of {micro}"
        + (f", sharded over {count} devices" if sharded else ""),
        f"Largest micro-batch that fits: {max(fitting)}"
        if fitting
        else "No micro-batch fits. Set data.init_args.activation_checkpointing, or use more devices.",
        f"Time: about {timedelta(seconds=round(seconds))} at {rate:,.0f} tokens/s, "
        f"measured on {measured.device}" + (f" and divided by {count}, communication apart" if count > 1 else ""),
    ]


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
