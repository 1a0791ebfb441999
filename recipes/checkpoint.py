"""Reading LitGPT checkpoints, ours or stock's."""

import pickle
from pathlib import Path
from typing import Any

import torch
from litgpt import GPT, Config

from litkiln.errors import UserError

WEIGHTS = "lit_model.pth"


def snapshots(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    return [weights.parent for weights in [*sorted(run.glob(f"step-*/{WEIGHTS}")), *run.glob(f"final/{WEIGHTS}")]]


def find_checkpoint(path: Path) -> Path:
    """The checkpoint folder that a user means by `path`: itself, or a run's final one."""
    for folder in (path, path / "final"):
        if (folder / WEIGHTS).is_file():
            return folder
    if unfinished := snapshots(path):
        raise UserError(f"The run in {path} has not finished. Name one of its checkpoints, such as {unfinished[-1]}.")
    problem = f"holds no {WEIGHTS}" if path.exists() else "does not exist"
    raise UserError(f"{path} {problem}. Name the folder of a run or of one of its checkpoints.")


def read_config(checkpoint: Path) -> Config:
    return Config.from_file(checkpoint / "model_config.yaml")


def read_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    """The model's tensors, mapped from disk. Stock's training checkpoints nest them, and its converted ones do not."""
    state = read_tensors(checkpoint / WEIGHTS)
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in state.get("model", state).items()}


def read_tensors(file: Path) -> dict[str, Any]:
    try:
        return torch.load(file, map_location="cpu", mmap=True, weights_only=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(f"{file} is damaged ({str(error).splitlines()[0]}). Use another checkpoint.") from None


def load_model(checkpoint: Path) -> GPT:
    """The checkpoint's model in float32 on the CPU, ready for inference."""
    with torch.device("meta"):
        model = GPT(read_config(checkpoint))
    model.load_state_dict(read_weights(checkpoint), assign=True)
    model.cos, model.sin = model.rope_cache(device=torch.device("cpu"))
    return model.float().eval()
