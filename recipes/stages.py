"""The stages of training. They share one loop, and differ in their batches, their schedule and their start."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from litgpt import Config
from litgpt.data import DataModule

from litkiln.errors import UserError
from litkiln.records import read_json
from recipes import handover
from recipes.batches import Batches, Mix, PackedExamples
from recipes.checkpoint import RUN, snapshots
from recipes.depth import sized_by_depth
from recipes.optimizer_settings import RunSize, resolve_optimizer
from recipes.parent import Parent
from recipes.recipe import Recipe
from recipes.schedule import Schedule, Shape
from recipes.settings import Init, Settings, differences
from recipes.sources import Source, open_sources

DEFAULT_BATCH_SIZE = 32


@dataclass(kw_only=True, eq=False)
class Stage(DataModule):
    """What a recipe sets under `data.init_args`. None of the settings here changes what a run learns."""

    compile: bool = True
    """Compile the model and its loss with `torch.compile`."""
    activation_checkpointing: bool = False
    """Recompute each block's activations in the backward pass: far less memory, for about a third more time."""
    shard: bool | None = None
    """Shard weights and optimiser across devices (FSDP). By default, only when they do not fit in one."""
    latest_seconds: float = 600
    """Seconds between the rotating checkpoints that a crash falls back on."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        super().__init__()
        handover.take_over()

    def connect(self, *_: Any, **__: Any) -> None:
        raise UserError("A litkiln stage runs through `litgpt pretrain --config RECIPE`, and no other command.")

    def open_sources(self, parent: Parent | None) -> list[Source]:
        raise NotImplementedError

    def settings(self, recipe: Recipe, parent: Parent | None) -> Settings:
        raise NotImplementedError

    def batches(self, sources: list[Source], settings: Settings, parent: Parent | None) -> Batches:
        return Mix(sources, settings, start=parent.places if parent else {})


@dataclass(kw_only=True, eq=False)
class Pretrain(Stage):
    """Train on a mix of running text, from scratch or from `initial_checkpoint_dir`."""

    sources: dict[str, float]
    """Prepared folders or URLs, each with its share of the tokens."""
    schedule: Shape = "plateau"
    """`plateau` holds and then decays linearly; the others decay from the warm-up on. To `train.min_lr`, or 0."""
    decay_fraction: float = 0.7
    """The part of a `plateau` run that decays. 0 leaves the decay to a later cooldown."""
    warmup_from: float = 0.0
    """Where the warm-up starts, as a fraction of the peak rate."""
    init: Init | None = None
    """How new weights are drawn. By default `muon` with Muon, and `gpt2` with any other optimiser."""
    early_max_norm: tuple[int, float] | None = None
    """A number of first steps, and the gradient norm that they are clipped to in place of `train.max_norm`."""
    depth: int | None = None
    """Size a new model, its run and its batch by this number of layers."""
    lab: dict[str, Any] | None = None
    """Architecture experiments: a `chunk` size and mechanisms. See docs/lab.md."""

    name = "pretrain"

    def open_sources(self, parent: Parent | None) -> list[Source]:
        return open_sources(self.sources, "text")

    def settings(self, recipe: Recipe, parent: Parent | None) -> Settings:
        if recipe.train.epochs:
            recipe = _sized_by_epochs(recipe, self.open_sources(parent))
        if self.depth is not None:
            # An override of any key of model_config makes LitGPT's defaults for the others look written.
            if (vocab_size := recipe.given("model_config.vocab_size", Config.vocab_size)) == Config.vocab_size:
                vocab_size = self.open_sources(parent)[0].vocab_size
            recipe = sized_by_depth(recipe, self.depth, vocab_size)
        model = _model(recipe, parent)
        length = recipe.given("train.max_seq_length", model.block_size)
        steps = recipe.train.max_steps
        if max_tokens := recipe.given("train.max_tokens"):
            steps = max_tokens // (length * _batch_size(recipe))
        if not steps:
            key = "train.epochs" if recipe.train.epochs else "train.max_tokens"
            raise UserError(f"Set {key} to at least one step's {length * _batch_size(recipe):,} tokens.")
        return self._settings(recipe, parent, model, length, steps)

    def _settings(self, recipe: Recipe, parent: Parent | None, model: Config, length: int, steps: int) -> Settings:
        if length > model.block_size:
            raise UserError(f"Sequences of {length} tokens do not fit the model's block_size of {model.block_size}.")
        lab = None
        if self.lab or (parent and parent.lab):
            from recipes.lab.start import lab_for_run

            model, lab = lab_for_run(self.lab, model, length, parent, packed=self.name == "sft")
        if model.n_expert_groups:
            raise UserError("n_expert_groups needs a routing bias that this loop does not train. Leave it out.")
        tied = recipe.given("train.tie_embeddings", bool(parent and parent.tie_embeddings))
        if tied and parent and not parent.tie_embeddings:
            raise UserError(f"{parent.checkpoint} has untied embeddings. Set train.tie_embeddings to false.")
        init = None if parent else self.init or ("muon" if recipe.optimizer.get("name") == "Muon" else "gpt2")
        unit_embeddings = not tied and (_first_init(parent.run) if parent else init) == "muon"
        horizon = _earlier(recipe, "optimizer", "horizon", otherwise=steps)
        size = RunSize(model.n_embd, horizon, length * _batch_size(recipe), unit_embeddings, trained=bool(parent))
        optimizer = resolve_optimizer(recipe.optimizer, size)
        return Settings(
            model=model,
            tie_embeddings=tied,
            init=init,
            sequence_length=length,
            global_batch_size=_batch_size(recipe),
            # The parent's seed keeps its shuffle, so that shared data goes on where the parent left it.
            seed=recipe.given("seed", parent.run["settings"]["seed"] if parent and parent.run else recipe.seed),
            optimizer=optimizer,
            schedule=self._schedule(recipe, steps, optimizer["lr"], needs_warmup=init != "muon"),
            max_norm=recipe.given("train.max_norm", 1.0),
            early_max_norm=self.early_max_norm,
            lab=lab,
        )

    def _schedule(self, recipe: Recipe, steps: int, lr: float, needs_warmup: bool) -> Schedule:
        for key in ("decay_fraction", "warmup_from"):
            if not 0 <= getattr(self, key) <= 1:
                raise UserError(f"data.init_args.{key} must be between 0 and 1, not {getattr(self, key)}.")
        usual = _earlier(recipe, "schedule", "warmup_steps", otherwise=min(100, steps // 10)) if needs_warmup else 0
        warmup = recipe.given("train.lr_warmup_steps", usual)
        if recipe.train.lr_warmup_fraction:
            warmup = round(recipe.train.lr_warmup_fraction * steps)
        if warmup >= steps:
            raise UserError(f"A warm-up of {warmup:,} steps fills this run of {steps:,}. Lower train.lr_warmup_steps.")
        min_lr = recipe.given("train.min_lr", 0.0)
        if min_lr > lr:
            raise UserError(f"train.min_lr ({min_lr}) is above the optimizer's lr ({lr}). Lower it.")
        plateau_end = steps - round(self.decay_fraction * steps) if self.schedule == "plateau" else 0
        return Schedule(
            shape=self.schedule,
            steps=steps,
            decay_from=max(warmup, plateau_end),
            warmup_steps=warmup,
            warmup_from=self.warmup_from,
            floor=min_lr / lr,
        )


@dataclass(kw_only=True, eq=False)
class Cooldown(Stage):
    """Go on from a snapshot, with its settings, optimiser state and place in the data, while the rate falls to 0."""

    steps: int
    """How many steps the fall takes."""
    sources: dict[str, float] = field(default_factory=dict)
    """Another mix, if the cooldown should not use its parent's."""

    name = "cooldown"

    def open_sources(self, parent: Parent | None) -> list[Source]:
        assert parent and parent.run  # `settings` has checked
        if self.sources:
            return open_sources(self.sources, "text")
        sources = open_sources({data["path"]: data["share"] for data in parent.run["data"]}, "text")
        for source, data in zip(sources, parent.run["data"], strict=True):
            if source.fingerprint != data["fingerprint"]:
                raise UserError(
                    f"{source.path} has changed since {parent.checkpoint} trained on it. "
                    "If that is meant, name the mix in data.init_args.sources."
                )
        return sources

    def settings(self, recipe: Recipe, parent: Parent | None) -> Settings:
        if not (parent and parent.run and parent.step and parent.run["stage"] != "sft"):
            raise UserError("A cooldown needs initial_checkpoint_dir to be a snapshot of a litkiln pretraining run.")
        if self.steps < 1:
            raise UserError(f"data.init_args.steps must be at least 1, not {self.steps}.")
        inherited = Settings.from_json(parent.run["settings"])
        old = inherited.schedule
        if parent.step == old.steps > old.decay_from and old.floor == 0:
            raise UserError(f"{parent.checkpoint} has cooled down already. Name one of its run's step-* folders.")
        wanted = {
            "train.global_batch_size": inherited.global_batch_size,
            "train.max_seq_length": inherited.sequence_length,
            "train.tie_embeddings": inherited.tie_embeddings,
            "train.max_norm": inherited.max_norm,
            "train.lr_warmup_steps": old.warmup_steps,
            "train.lr_warmup_fraction": None,
            "train.min_lr": 0,
            "train.epochs": None,
            "seed": inherited.seed,
        }
        if recipe.given("train.max_tokens"):
            raise UserError("A cooldown's length is data.init_args.steps. Leave train.max_tokens out.")
        changes = differences(wanted, {key: recipe.given(key, value) for key, value in wanted.items()})
        if recipe.optimizer:
            size = RunSize(inherited.model.n_embd, old.steps, inherited.tokens_per_step)
            asked = resolve_optimizer(inherited.optimizer | recipe.optimizer, size)
            changes += differences(inherited.optimizer, asked, "optimizer")
        if changes:
            raise UserError(f"A cooldown keeps its parent's settings, so leave these out: {'; '.join(changes)}.")
        _model(recipe, parent)
        last = old.factor(parent.step - 1)
        schedule = Schedule("linear", parent.step + self.steps, parent.step, first_step=parent.step, peak=last)
        return replace(inherited, init=None, schedule=schedule)


@dataclass(kw_only=True, eq=False)
class SFT(Pretrain):
    """Train for `train.epochs` on packed conversations, with loss on the replies alone."""

    sources: dict[str, float]
    """Folders from `litkiln prepare --sft`, each with a share of 1: an epoch takes every example once."""
    decay_fraction: float = 0.25
    """The part of a `plateau` run that decays."""

    name = "sft"

    def open_sources(self, parent: Parent | None) -> list[Source]:
        if len(set(self.sources.values())) > 1:
            raise UserError("An SFT epoch takes every example once, so give each of data.init_args.sources share 1.")
        sources = open_sources(self.sources, "sft")
        total = sum(source.shards.manifest["splits"]["train"]["target_tokens"] for source in sources)
        return [replace(s, share=s.shards.manifest["splits"]["train"]["target_tokens"] / total) for s in sources]

    def settings(self, recipe: Recipe, parent: Parent | None) -> Settings:
        if recipe.given("train.max_tokens") or self.depth is not None:
            raise UserError("train.max_tokens and depth are for pretraining. Set the length of SFT with train.epochs.")
        sources, model = self.open_sources(parent), _model(recipe, parent)
        length = recipe.given("train.max_seq_length", sources[0].shards.manifest["block_size"])
        for source in sources:
            if (packed := source.shards.manifest["block_size"]) != length:
                raise UserError(f"{source.path} has blocks of {packed} tokens. Prepare it with --block-size {length}.")
        if model.sliding_window_size:
            raise UserError("With sliding_window_size, LitGPT drops the mask that keeps packed examples apart.")
        if model.latent_attention:
            raise UserError("With latent_attention, packed examples cannot be kept apart.")
        blocks = sum(len(source.shards.train) // length for source in sources) * (recipe.train.epochs or 1)
        settings = self._settings(recipe, parent, model, length, steps=-(-blocks // _batch_size(recipe)))
        return replace(settings, epochs=recipe.train.epochs or 1)

    def batches(self, sources: list[Source], settings: Settings, parent: Parent | None) -> Batches:
        return PackedExamples(sources, settings)


def _sized_by_epochs(recipe: Recipe, sources: list[Source]) -> Recipe:
    """An epoch ends when the first source runs out."""
    if recipe.given("train.max_tokens"):
        raise UserError("train.epochs and train.max_tokens both set the run's length. Make one of them null.")
    epoch = sum(source.share for source in sources) * min(len(s.shards.train) / s.share for s in sources)
    return replace(recipe, written=recipe.written | {"train.max_tokens": int(recipe.given("train.epochs") * epoch)})


def _earlier(recipe: Recipe, group: str, key: str, otherwise: int) -> int:
    """A run that is made longer keeps the defaults that its first length gave it."""
    runs = [recipe.out_dir] * bool(snapshots(recipe.out_dir)) + [recipe.resume] * isinstance(recipe.resume, Path)
    earlier = next(filter(None, (read_json(Path(str(run), RUN)) for run in runs)), None)
    return earlier["settings"][group].get(key, otherwise) if earlier else otherwise


def _batch_size(recipe: Recipe) -> int:
    return recipe.given("train.global_batch_size", DEFAULT_BATCH_SIZE)


def _model(recipe: Recipe, parent: Parent | None) -> Config:
    """The recipe's model. With a parent the recipe need not describe one, but if it does, the two must agree."""
    try:
        asked = recipe.model_config or Config.from_name(recipe.model_name)
    except ValueError:
        if parent:
            return Config(**parent.model)
        raise UserError(
            f"model_name {recipe.model_name!r} is not one of LitGPT's models (`litgpt pretrain list`). "
            "Correct it, or describe your own under model_config."
        ) from None
    if not parent:
        return asked
    if lab := getattr(recipe.data, "lab", None):
        from recipes.lab.settings import Lab

        asked = Lab.read(lab, asked.block_size).configure(asked)
    harmless = ("name", "hf_config", "block_size", "vocab_size", "padded_vocab_size", "padding_multiple")
    if changes := differences(parent.model, asdict(asked) | {key: parent.model[key] for key in harmless}):
        raise UserError(f"{parent.checkpoint} is not the recipe's model. It would change {'; '.join(changes)}.")
    return Config(**parent.model | {"block_size": asked.block_size})


def _first_init(run: dict[str, Any] | None) -> Init | None:
    """How a line of runs drew its first weights. Embeddings that were ever tied were drawn as a head."""
    if run is None or run["settings"]["tie_embeddings"]:
        return None
    return _first_init(run["parent"]["run"]) if run["parent"] else run["settings"]["init"]
