"""Time and weigh a step of a model cut down to two layers, and scale the result to the whole model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from recipes import devices
from recipes.initialise import initial_weights
from recipes.loss import slice_size
from recipes.model import LanguageModel
from recipes.optimizer import Optimizer
from recipes.recipe import Recipe
from recipes.settings import Settings

CPU_FLOPS_PER_TRIAL = 1e11  # about a second


@dataclass
class Probe:
    device: str
    seconds_per_row: float
    optimizer_seconds: float
    bytes_per_row: float
    fixed_bytes: float


def probe(recipe: Recipe, settings: Settings, rows: int, sharded: bool) -> Probe:
    config, length = settings.model, settings.sequence_length
    on_gpu, half = torch.cuda.is_available(), devices.precision(recipe) == "bf16-mixed"
    device, depth = torch.device("cuda" if on_gpu else "cpu"), min(2, config.n_layer)
    model = LanguageModel(replace(config, n_layer=depth), length, settings.tie_embeddings)
    model.allocate(device)
    weights = model.weights()
    for name, values in initial_weights(model, "gpt2", 0, device):
        weights[name].data.copy_(values)
    compiled = on_gpu and recipe.data.compile and devices.can_compile(device)
    if compiled:
        model.compile_parts()
    devices.speed_up_runtime()
    if not on_gpu:
        rows = max(1, min(rows, int(CPU_FLOPS_PER_TRIAL / model.flops_per_token() / length)))
    tokens = torch.randint(config.vocab_size, (rows, length), device=device)

    @torch.autocast(device.type, torch.bfloat16, enabled=half)
    def forward(with_head: bool) -> torch.Tensor:
        return model(tokens, tokens)[0] if with_head else model.hidden_states(tokens, None).sum()

    try:
        per_block = _activation_bytes(model, lambda: forward(with_head=False)) / depth / rows
        blocks, everything = (_seconds(lambda h=head: forward(h).backward()) for head in (False, True))  # type: ignore[misc]
    except torch.OutOfMemoryError:
        if rows == 1:
            raise
        blocks = 0.0
    if not blocks:  # outside the handler, which would hold on to the failed trial's tensors
        del model, weights
        return probe(recipe, settings, rows // 2, sharded)
    optimizer = Optimizer(model, settings.optimizer)
    update = _seconds(lambda: optimizer.step(0, 0.0, skip=torch.tensor(False, device=device)))

    whole = LanguageModel(config, length, settings.tie_embeddings)
    recomputed = recipe.data.activation_checkpointing
    kept_per_block = 4 * length * config.n_embd if recomputed else per_block
    # Autocast keeps a bf16 copy of each weight for the backward pass. The head holds a slice of logits and a gradient.
    copies = 2 * half * whole.parameter_count() * (not sharded and not recomputed)
    logits = slice_size(device.type, config.padded_vocab_size) * (2 if compiled and half else 16)
    return Probe(
        device=torch.cuda.get_device_name() if on_gpu else "this CPU, uncompiled",
        seconds_per_row=(blocks * config.n_layer / depth * (4 / 3 if recomputed else 1) + everything - blocks) / rows,
        optimizer_seconds=update * whole.parameter_count() / model.parameter_count(),
        bytes_per_row=config.n_layer * kept_per_block + 1.5 * per_block,
        fixed_bytes=copies + config.padded_vocab_size * (logits + 6 * config.n_embd) + 1e9,  # and the runtime's own
    )


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(4):  # the first ones compile and allocate
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times)


def _activation_bytes(model: LanguageModel, forward: Callable[[], torch.Tensor]) -> int:
    """What autograd keeps for the backward pass, weights and their copies apart."""
    weight_shapes, sizes = {tuple(sorted(weight.shape)) for weight in model.parameters()}, {}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        if tuple(sorted(tensor.shape)) not in weight_shapes:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        forward()
    return sum(sizes.values())
