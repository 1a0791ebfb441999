"""Reading LitGPT checkpoints, ours or stock's. Finding one needs no torch, so a wrong path is refused at once."""

import pickle
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from litkiln.errors import UserError
from litkiln.records import Damaged

if TYPE_CHECKING:
    import torch
    from litgpt import GPT, Config

WEIGHTS = "lit_model.pth"
# Stock LitGPT's checkpoints have none of these three.
OPTIMIZER, PROGRESS, RUN = "training_state.pth", "checkpoint.json", "run.json"
# In a lab model's model_config.yaml and among its weights. Stock LitGPT stops at either, and shows the name.
LAB = "lab_model_that_only_litkiln_can_run"


def snapshots(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    return [weights.parent for weights in [*sorted(run.glob(f"step-*/{WEIGHTS}")), *run.glob(f"final/{WEIGHTS}")]]


def is_huggingface(folder: Path) -> bool:
    """`litgpt download` leaves both kinds of weights in one folder, and that counts as a LitGPT checkpoint."""
    return any(folder.glob("*.safetensors")) and not (folder / WEIGHTS).exists()


def find_checkpoint(path: Path) -> Path:
    """The checkpoint folder that a user means by `path`: itself, or a run's final one."""
    for folder in (path, path / "final"):
        if (folder / WEIGHTS).is_file():
            return folder
        if (folder / f"{WEIGHTS}.lora").is_file():
            raise UserError(f"{folder} holds only LoRA weights. Merge them first: litgpt merge_lora {folder}")
    if unfinished := snapshots(path):
        raise UserError(f"The run in {path} has not finished. Name one of its checkpoints, such as {unfinished[-1]}.")
    problem = f"holds no {WEIGHTS}" if path.exists() else "does not exist"
    raise UserError(f"{path} {problem}. Name the folder of a run or of one of its checkpoints.")


def download_model(named: Path) -> Path:
    from huggingface_hub import snapshot_download

    missing = f"{named} does not exist"
    if named.is_absolute() or len(named.parts) != 2 or named.parent.exists():
        raise UserError(f"{missing}. Name a run, a checkpoint, or a Hugging Face model's folder or id.")
    try:
        return Path(snapshot_download(str(named), allow_patterns=["*.json", "model*.safetensors", "*.jinja"]))
    except Exception as error:
        raise UserError(f"{missing}, here or on the Hugging Face hub: {str(error).strip().splitlines()[0]}") from None


def read_config(checkpoint: Path) -> "Config":
    """For those who go on to build a plain `GPT`, which a lab model is not."""
    config, lab = read_architecture(checkpoint)
    if lab:
        mechanisms = ", ".join(name for name in lab if name != "chunk") or "no mechanism"
        raise UserError(
            f"{checkpoint} is a lab model ({mechanisms}, in chunks of {lab['chunk']} tokens), and neither transformers "
            "nor stock LitGPT has a class that computes it. `litkiln eval` scores it as it is."
        )
    return config


def is_lab(checkpoint: Path) -> bool:
    return (checkpoint / WEIGHTS).exists() and bool(read_architecture(checkpoint)[1])


def read_architecture(checkpoint: Path) -> tuple["Config", dict[str, Any] | None]:
    """LitGPT's settings, and the lab's if there are any."""
    from litgpt import Config

    file = checkpoint / "model_config.yaml"
    try:
        settings = yaml.safe_load(file.read_bytes())
        lab = settings.pop(LAB, None)
        return Config(**settings), lab
    except (FileNotFoundError, AssertionError, TypeError, ValueError, AttributeError, yaml.YAMLError) as error:
        raise Damaged(file, error) from None


def verify(checkpoint: Path) -> None:
    verify_file(checkpoint / WEIGHTS)
    if (checkpoint / OPTIMIZER).exists():
        verify_file(checkpoint / OPTIMIZER)


def verify_file(file: Path) -> None:
    """Raise `Damaged` unless the tensors match the checksums that torch stored, and does not check when it loads."""
    try:
        with zipfile.ZipFile(file) as archive:
            wrong = archive.testzip()
    except (FileNotFoundError, EOFError, zipfile.BadZipFile) as error:
        raise Damaged(file, error) from None
    if wrong:
        raise Damaged(file, f"wrong checksum in {wrong}")


def read_weights(checkpoint: Path) -> dict[str, "torch.Tensor"]:
    """The model's tensors, mapped from disk. Stock's training checkpoints nest them, and its converted ones do not."""
    state = read_tensors(checkpoint / WEIGHTS)
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in state.get("model", state).items()}


def read_tensors(file: Path) -> dict[str, Any]:
    import torch

    try:
        return torch.load(file, map_location="cpu", mmap=True, weights_only=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise Damaged(file, error) from None


def load_model(checkpoint: Path) -> "GPT":
    """The checkpoint's model in float32 on the CPU, ready for inference."""
    import torch
    from litgpt import GPT

    with torch.device("meta"):
        model = GPT(read_config(checkpoint))
    try:
        model.load_state_dict(read_weights(checkpoint), assign=True)
    except RuntimeError as error:
        first = str(error).splitlines()[1].strip()[:200]
        raise UserError(f"The weights in {checkpoint} do not fit its model_config.yaml: {first}") from None
    model.cos, model.sin = model.rope_cache(device=torch.device("cpu"))
    return model.float().eval()
