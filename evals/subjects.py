"""What `litkiln eval MODEL` means by MODEL: which weights, where they came from, and where their scores belong."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from export.command import RECORD
from export.history import lineage
from litkiln.files import sha256
from litkiln.records import Json, read_json, read_record
from recipes.checkpoint import PROGRESS, RUN, WEIGHTS, download_model, find_checkpoint, is_huggingface, snapshots

MODEL_FILES = ("config", "tokenizer", "special_tokens", "chat_template")  # how the names start, besides the weights'


@dataclass
class Subject:
    name: str
    folder: Path
    checkpoint: Path | None = None  # the LitGPT checkpoint that it is, or that it was exported from
    scores_file: Path | None = None

    @cached_property
    def identity(self) -> Json:
        """`model` in a scores file. On demand, or a run's first score would wait until all its weights were hashed."""
        progress = read_json(self.folder / PROGRESS) or {}
        identity = {"path": self.name, "weights_sha256": sha256(self.folder / WEIGHTS)}
        return identity | {key: progress.get(key) for key in ("step", "tokens")}

    def stages(self) -> list[Json]:
        """The records of the runs that led to it, oldest first. Only litkiln's checkpoints know them."""
        record = read_json(self.checkpoint / RUN) if self.checkpoint else None
        return lineage(record) if record else []


def find_subjects(name: str) -> list[Subject]:
    """One model, or every checkpoint of a run."""
    path = Path(name).expanduser()
    folder = path if path.exists() else download_model(path)
    if is_huggingface(folder):
        return [_huggingface(folder, name)]
    return [_checkpoint(checkpoint) for checkpoint in snapshots(folder) or [find_checkpoint(folder)]]


def _checkpoint(folder: Path) -> Subject:
    real = folder.resolve()
    in_a_run = (real.parent / RUN).exists() or real.name == "final" or real.name.startswith("step-")
    return Subject(str(folder), real, real, real.parent / "scores" / f"{real.name}.json" if in_a_run else None)


def _huggingface(folder: Path, name: str) -> Subject:
    hashes = {file.name: sha256(file) for file in sorted(folder.glob("*.safetensors"))}
    digest = hashlib.sha256("".join(hashes.values()).encode()).hexdigest()
    subject = Subject(name, folder)
    subject.identity = {"path": name, "weights_sha256": digest, "step": None, "tokens": None}
    export = read_record(folder / RECORD, "files") if (folder / RECORD).exists() else None
    if export and hashes.items() <= export["files"].items():
        subject.identity |= {key: export[key] for key in ("step", "tokens")}
        checkpoint = folder / export["checkpoint"]
        origin = _checkpoint(checkpoint) if (checkpoint / WEIGHTS).exists() else None
        if origin and origin.identity["weights_sha256"] == export["weights_sha256"]:
            subject.checkpoint = origin.checkpoint
            now = {file.name: sha256(file) for file in folder.iterdir() if file.name.startswith(MODEL_FILES)}
            # The very same model, unless it was rounded or edited, so the scores are the checkpoint's.
            if export["dtype"] == "float32" and now.items() <= export["files"].items():
                subject.identity["weights_sha256"], subject.scores_file = export["weights_sha256"], origin.scores_file
    return subject
