"""Which devices train, in what precision, and how they share the model. Lightning Fabric does the work."""

import ctypes
import logging
import math
import platform
import sysconfig
import warnings
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from lightning.fabric.strategies import DDPStrategy, ModelParallelStrategy, Strategy
from lightning.fabric.utilities.exceptions import MisconfigurationException
from litgpt.utils import parse_devices
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

from litkiln.errors import UserError
from litkiln.progress import say
from recipes.model import LanguageModel
from recipes.recipe import Recipe

STATE_BYTES_PER_PARAMETER = 16  # in float32: the weight, its gradient and two moments


def new_fabric(recipe: Recipe, parameters: int) -> Fabric:
    """Not launched yet, so that a mistake is reported by one process and not by each."""
    logging.getLogger("lightning.fabric.utilities.rank_zero").setLevel(logging.WARNING)
    strategy: Strategy | str = "auto"
    try:
        devices = parse_devices(recipe.devices)
        _check_launcher(devices, recipe.num_nodes)
        if is_sharded(recipe, parameters):
            strategy = ModelParallelStrategy(_shard, devices * recipe.num_nodes, tensor_parallel_size=1)
        elif devices * recipe.num_nodes > 1:
            # Each device fills in the same weights itself, later; a broadcast could land on top of them.
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")  # torch 2.11 has no other name
            strategy = DDPStrategy(init_sync=False, broadcast_buffers=False, gradient_as_bucket_view=True)
        fabric = Fabric(devices=devices, num_nodes=recipe.num_nodes, strategy=strategy, precision=precision(recipe))
    except (ValueError, RuntimeError, MisconfigurationException) as error:
        raise UserError(f"devices and num_nodes: {' '.join(str(error).split())}") from None
    speed_up_runtime()
    return fabric


def _check_launcher(devices: int, nodes: int) -> None:
    """Fabric would let a launcher with too few processes leave devices idle, and one with too many train copies."""
    kind = next((kind for kind in (TorchElasticEnvironment, SLURMEnvironment) if kind.detect()), None)
    if kind:
        launcher = kind()
        if launcher.world_size() != devices * nodes:
            raise ValueError(
                f"the launcher starts {launcher.world_size()} processes, and the recipe has {nodes} nodes of "
                f"{devices} devices. Start one process for each device, and set both to match."
            )
        launcher.validate_settings(devices, nodes)


def device_count(recipe: Recipe) -> int:
    return parse_devices(recipe.devices) * recipe.num_nodes


def precision(recipe: Recipe) -> Literal["32-true", "bf16-mixed"]:
    """Weights and optimiser state are float32 in every case: in bf16 a small update is lost in rounding."""
    if recipe.precision == "bf16-true":
        raise UserError("precision bf16-true loses small updates, so that norms never train. Use bf16-mixed.")
    has_bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bf16-mixed" if recipe.precision == "bf16-mixed" or (has_bf16 and not recipe.precision) else "32-true"


def device_memory() -> int:
    return (
        torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else psutil.virtual_memory().total
    )


def is_sharded(recipe: Recipe, parameters: int) -> bool:
    too_large = STATE_BYTES_PER_PARAMETER * parameters > device_memory() / 2  # activations need the other half
    return device_count(recipe) > 1 and (too_large if recipe.data.shard is None else recipe.data.shard)


def micro_batch_size(recipe: Recipe, global_batch_size: int) -> int:
    devices = device_count(recipe)
    per_device, rest = divmod(global_batch_size, devices)
    if rest:
        raise UserError(f"train.global_batch_size ({global_batch_size}) must be a multiple of the {devices} devices.")
    size = min(recipe.given("train.micro_batch_size", math.gcd(per_device, 8)), per_device)
    if per_device % size:
        raise UserError(f"train.micro_batch_size ({size}) must divide each device's {per_device} sequences a step.")
    return size


def place(model: LanguageModel, fabric: Fabric, recipe: Recipe) -> Any:
    """Give the model memory on its devices. The result is what to call: it adds autocast and synchronisation."""
    if recipe.data.activation_checkpointing:
        model.recompute_activations()
    if recipe.data.compile and can_compile(fabric.device):
        model.compile_parts()
        if fabric.is_global_zero:
            say("The first step compiles the model, which takes up to a minute the first time.")
        # It remarks on a CUDA toolkit that a CPU run has no use for.
        logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    if not isinstance(fabric.strategy, ModelParallelStrategy):
        model.allocate(fabric.device)
    return fabric.setup_module(model, move_to_device=False)


def _shard(model: LanguageModel, mesh: DeviceMesh) -> LanguageModel:
    for module in (*model.gpt.transformer.h, model):
        fully_shard(module, mesh=mesh["data_parallel"], reshard_after_forward=True)
    model.allocate(torch.device(mesh.device_type))
    return model


def can_compile(device: torch.device) -> bool:
    from torch._inductor.cpp_builder import get_cpp_compiler

    if device.type == "mps" or (device.type == "cuda" and torch.cuda.get_device_capability(device) < (7, 0)):
        say("torch.compile does not serve this device, so the model trains uncompiled.")
        return False
    try:
        get_cpp_compiler()
    except RuntimeError:
        say("No C++ compiler was found, so the model trains uncompiled, which is slower. Install g++ or clang++.")
        return False
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        say("Python's headers were not found, so the model trains uncompiled, which is slower. Install python3-dev.")
        return False
    return True


def speed_up_runtime() -> None:
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")  # TF32, as in stock LitGPT
    keep_freed_memory()


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each CPU step would fault all its activations in again."""
    if platform.libc_ver()[0] == "glibc" and not torch.cuda.is_available():
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
