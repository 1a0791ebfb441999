"""The text that `heldout` scores: a model's own validation documents, or any that the user names."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from evals.subjects import Subject
from evals.tasks import HeldOutTask, Options
from litkiln.errors import UserError
from litkiln.progress import say
from litkiln.records import Json
from prepare.config import Source
from prepare.documents import read_documents
from prepare.readers import PIECE_CHARS
from prepare.shards import Shards, open_location
from prepare.sources import list_inputs
from recipes.sources import open_source_tokenizer, source_names


def read_texts(task: HeldOutTask, subject: Subject, options: Options) -> dict[str, list[str]]:
    """Each source's first documents. Which these are does not depend on the model's tokenizer."""
    if options.sources:
        names = source_names(options.sources)
        streams = {n: _documents(path, task, options) for n, path in zip(names, options.sources, strict=True)}
    else:
        streams = {name: _validation_documents(shards, task) for name, shards in _own_sources(subject).items()}
    texts: dict[str, list[str]] = {}
    for name, stream in streams.items():
        texts[name], size = [], 0
        for text in islice(stream, options.limit):
            if size >= task.max_bytes:
                say(f"{name}: only its first {size / 1e6:.1f} MB are scored.")
                break
            texts[name].append(text)
            size += len(text.encode())
        if not size:
            raise UserError(f"{name} has no text to score. Name another file or folder with --source.")
    return texts


def _documents(path: str, task: HeldOutTask, options: Options) -> Iterator[str]:
    """A prepared folder's validation split, or all of anything that `litkiln prepare` reads."""
    if not path.startswith(("http://", "https://", "hf://", "stdlib://")):
        files, root = open_location(path)
        if files.exists(f"{root}/val/index.json"):
            yield from _validation_documents(Shards(path), task)
            return
    source = Source(path, options.column)
    with tempfile.TemporaryDirectory() as downloads:
        inputs = list_inputs(source, Path(downloads))
        yield from (text for text, _ in read_documents(inputs.files, source, PIECE_CHARS, Counter()))


def _validation_documents(shards: Shards, task: HeldOutTask) -> Iterator[str]:
    if shards.manifest["kind"] != "text" or not len(shards.val):
        raise UserError(f"{shards.location} has no validation text. Name some text with --source.")
    tokenizer = open_source_tokenizer(shards)
    tokens = shards.val.windows([0], min(len(shards.val), task.max_bytes))[0]  # a token is a byte at least
    pieces = np.split(tokens, np.flatnonzero(tokens == tokenizer.eos_id) + 1)
    yield from filter(None, (tokenizer.decode(piece[piece != tokenizer.eos_id]) for piece in pieces))


def _own_sources(subject: Subject) -> dict[str, Shards]:
    runs = [run for run in subject.stages() if run["stage"] != "sft"]
    if not runs or not subject.checkpoint:
        raise UserError(f"Nothing says what text {subject.name} was trained on. Name some with --source.")
    return {data["name"]: _find(data, subject.checkpoint) for data in runs[-1]["data"]}


def _find(data: Json, checkpoint: Path) -> Shards:
    """A recipe's paths start from wherever training was started, which is usually somewhere above the run."""
    for place in (data["path"], *(folder / data["path"] for folder in checkpoint.parents)):
        with suppress(UserError):
            if (shards := Shards(place)).manifest["fingerprint"] == data["fingerprint"]:
                return shards
    raise UserError(f"{data['path']} is gone, or has changed since training. Name a prepared folder with --source.")
