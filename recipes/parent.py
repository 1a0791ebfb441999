"""The checkpoint that a stage starts from: ours, stock LitGPT's, or a Hugging Face model."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from litgpt import Config

from litkiln.records import read_json
from prepare.tokenizer import load_tokenizer
from recipes.checkpoint import (
    PROGRESS,
    RUN,
    WEIGHTS,
    download_model,
    find_checkpoint,
    is_huggingface,
    read_architecture,
    read_weights,
    verify_file,
)
from recipes.huggingface import read_huggingface
from recipes.model import EMBEDDING, HEAD


@dataclass
class Parent:
    """Plain data, so that `run.json` can hold it and a run can resume after its parent is deleted."""

    checkpoint: str
    named_as: str
    fingerprint: str
    tokenizer: str
    model: dict[str, Any]
    tie_embeddings: bool
    # Only our own checkpoints know the rest.
    step: int | None = None
    tokens: int | None = None
    lr: float | None = None
    places: dict[str, int] = field(default_factory=dict)
    run: dict[str, Any] | None = None
    lab: dict[str, Any] | None = None

    def weights(self) -> dict[str, torch.Tensor]:
        folder = Path(self.checkpoint)
        if not is_huggingface(folder):
            verify_file(folder / WEIGHTS)
        return _read(folder)[1]


def find_parent(named: Path, out_dir: Path) -> Parent:
    if not named.exists():
        recorded = (read_json(out_dir / RUN) or {}).get("parent")
        if recorded and recorded["named_as"] == str(named):
            return Parent(**recorded)
    folder = named if named.exists() else download_model(named)
    if not is_huggingface(folder):
        folder = find_checkpoint(folder.resolve() if folder.is_symlink() else folder)
    config, weights, lab = _read(folder)
    progress = read_json(folder / PROGRESS) or {}
    # A few values of each tensor tell two checkpoints apart, without reading gigabytes on every device.
    heads = b"".join(weights[name].flatten()[:256].float().numpy().tobytes() for name in sorted(weights))
    return Parent(
        checkpoint=str(folder),
        named_as=str(named),
        fingerprint=hashlib.sha256(heads).hexdigest()[:16],
        tokenizer=load_tokenizer(folder).fingerprint,
        model=json.loads(json.dumps(asdict(config))),
        tie_embeddings=torch.equal(weights[EMBEDDING], weights[HEAD]),
        run=read_json(folder / RUN),
        lab=lab,
        **{key: progress[key] for key in ("step", "tokens", "lr", "places") if key in progress},
    )


def _read(folder: Path) -> tuple[Config, dict[str, torch.Tensor], dict[str, Any] | None]:
    if is_huggingface(folder):
        return *read_huggingface(folder), None
    config, lab = read_architecture(folder)
    return config, read_weights(folder), lab
