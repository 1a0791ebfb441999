"""A recipe worked out and checked against its data, before any device is taken or any file written."""

import math
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from litkiln.errors import UserError
from litkiln.records import FORMAT_VERSION
from prepare.tokenizer import Tokenizer
from recipes.batches import Batches, PackedExamples
from recipes.huggingface import counterpart
from recipes.model import LanguageModel
from recipes.parent import Parent, find_parent
from recipes.recipe import Recipe
from recipes.settings import Settings
from recipes.sources import Source, matching_tokenizer

PACKAGES = ("litkiln", "litgpt", "lightning", "litdata", "torch", "tokenizers")


class Job:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.stage = recipe, recipe.data
        self.parent: Parent | None = parent_of(recipe)
        self.settings: Settings = self.stage.settings(recipe, self.parent)
        self.sources: list[Source] = self.stage.open_sources(self.parent)
        self.tokenizer: Tokenizer = matching_tokenizer(self.sources, recipe.tokenizer_dir)
        self.batches: Batches = self.stage.batches(self.sources, self.settings, self.parent)
        if self.parent and self.parent.tokenizer != self.tokenizer.fingerprint:
            raise UserError(
                f"{self.parent.checkpoint} has another tokenizer than {self.sources[0].path}. "
                f"Prepare the data again with --tokenizer {self.parent.checkpoint}."
            )
        if self.tokenizer.vocab_size > self.settings.model.padded_vocab_size:
            raise UserError(
                f"The tokenizer has more ids than the model's {self.settings.model.padded_vocab_size}. "
                f"Set model_config.vocab_size to {self.tokenizer.vocab_size}."
            )

    @property
    def step_limit(self) -> float:
        """`train.max_steps` stops a run as `train.max_time` does, and leaves its schedule alone."""
        return self.settings.schedule.first_step + (self.recipe.train.max_steps or math.inf)

    def is_snapshot(self, step: int) -> bool:
        """Whether this step's checkpoint stays for good."""
        schedule, interval = self.settings.schedule, self.recipe.train.save_interval or math.inf
        plateau_ends = step == schedule.decay_from and schedule.shape == "plateau"  # a longer run can branch here
        return step == schedule.steps or plateau_ends or step % interval == 0

    def checkpoint_name(self, step: int) -> str:
        return "final" if step == self.settings.schedule.steps else f"step-{step:08d}"

    def new_model(self) -> LanguageModel:
        return new_model(self.settings, packed=isinstance(self.batches, PackedExamples))

    def data(self) -> list[dict[str, Any]]:
        """Each source, with the tokens that the whole run takes from it and how many passes over it they make."""
        rows = self.batches.rows_trained(self.settings.schedule.steps)
        return [
            {
                "name": source.name,
                "path": source.path,
                "share": source.share,
                "fingerprint": source.fingerprint,
                "tokens": round(count * self.settings.sequence_length),
                "passes": count / self.batches.count_rows(source.shards.train),
                "source": source.shards.manifest.get("source"),
            }
            for source, count in zip(self.sources, rows, strict=True)
        ]

    def record(self) -> dict[str, Any]:
        """What `run.json` says of this job."""
        return {
            "format_version": FORMAT_VERSION,
            "stage": self.stage.name,
            "command": ["litgpt", "pretrain", *self.recipe.argv],
            "settings": self.settings.as_json(),
            "validation_sequences": self.recipe.validation_sequences,
            "data": self.data(),
            "parent": asdict(self.parent) if self.parent else None,
            "parameters": self.new_model().parameter_count(),
            "packages": {name: version(name) for name in PACKAGES},
        }

    def describe(self) -> list[str]:
        lines = [describe_size(self.settings)]
        if self.parent:
            lines.append(f"Starts from {self.parent.named_as}")
        lines += [self._describe_source(source, data) for source, data in zip(self.sources, self.data(), strict=True)]
        if not self.parent and self.settings.model.vocab_size > 1.1 * self.tokenizer.vocab_size + 512:
            lines.append(f"Note: model_config.vocab_size could be {self.tokenizer.vocab_size}, the tokenizer's.")
        if self.settings.lab:
            return [*lines, f"A lab model, which `litkiln export` will refuse. lab: {', '.join(self.settings.lab)}"]
        try:
            counterpart(self.settings.model)
        except UserError as refusal:
            lines.append(f"WARNING: this model will train, but `litkiln export` will refuse it. {refusal}")
        return lines

    def _describe_source(self, source: Source, data: dict[str, Any]) -> str:
        line = f"  {source.name}: {data['tokens']:,} tokens, {data['passes']:.2f} passes"
        before, reshuffled = 0.0, False
        if self.parent and self.parent.run and source.fingerprint in self.parent.places:
            before = self.parent.places[source.fingerprint] / len(source.shards.train)
            theirs = self.parent.run["settings"]
            reshuffled = any(theirs[key] != getattr(self.settings, key) for key in ("seed", "sequence_length"))
            line += f" after {before:.2f} in earlier stages" + ", shuffled anew" * reshuffled
        return line + ", so it REPEATS" * (self.stage.name != "sft" and (reshuffled or before + data["passes"] > 1))


def new_model(settings: Settings, packed: bool = False) -> LanguageModel:
    if settings.lab:
        from recipes.lab.model import LabModel

        return LabModel(settings.model, settings.sequence_length, settings.tie_embeddings, settings.lab)
    return LanguageModel(settings.model, settings.sequence_length, settings.tie_embeddings, packed)


def parent_of(recipe: Recipe) -> Parent | None:
    return find_parent(recipe.initial_checkpoint_dir, recipe.out_dir) if recipe.initial_checkpoint_dir else None


def describe_size(settings: Settings) -> str:
    parameters = new_model(settings).parameter_count()
    steps = settings.schedule.steps - settings.schedule.first_step
    tokens = steps * settings.tokens_per_step
    return (
        f"{settings.model.name}: {parameters:,} parameters, {steps:,} steps of {settings.tokens_per_step:,} tokens, "
        f"{tokens:,} tokens ({tokens / parameters:.3g} a parameter), {settings.optimizer['name']}"
    )
