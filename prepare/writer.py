"""Write a prepared folder: parts first, each on its own and in any process, then all of them published at once."""

import errno
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from litkiln.errors import UserError
from litkiln.files import locked, remove_folder, write_json
from prepare.shards import DATA_FORMATS, FORMAT_VERSION, HEADER_BYTES, SPLITS, Shards
from prepare.tokenizer import Tokenizer

MARKER = ".litkiln"  # an empty file in every folder that litkiln may write to
# Stock litdata drops the end of each chunk that does not fill a block. At this size that is under 0.1%.
CHUNK_TOKENS = 1 << 24


def digest(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def check_ours(out: Path) -> None:
    if ":/" in str(out):
        raise UserError("The output must be a folder on a disk. Copy it to the object store when it is finished.")
    if out.exists() and not (out / MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} already holds something that litkiln did not write. Choose a new or empty folder.")


@contextmanager
def claimed(out: Path) -> Iterator[Path]:
    """Be the only writer of `out`. Yields a folder for unfinished work, which outlives a kill."""
    check_ours(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    try:
        with locked(out):
            yield out / ".work"
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(error.errno, f"The disk is full. Free some space for {out} and run this again.") from None


def is_current(out: Path, key: str) -> bool:
    """Whether `out` is whole, and was made from the inputs and settings that `key` stands for."""
    try:
        return Shards(out).manifest.get("key") == key and (out / "tokenizer" / "tokenizer_config.json").is_file()
    except UserError:
        return False


class ChunkWriter:
    """Appends tokens to litdata chunks, `capacity` to a file. Written here because litdata's writer imports torch."""

    def __init__(self, folder: Path, dtype: Any, capacity: int) -> None:
        self.folder, self.dtype, self.capacity = folder, np.dtype(dtype), capacity
        self.chunks: list[dict[str, Any]] = []
        self.tokens, self.hash = 0, xxhash.xxh3_128()  # of the chunk that is being filled
        folder.mkdir(parents=True)

    def add(self, tokens: np.ndarray) -> None:
        limits = np.iinfo(self.dtype)
        if len(tokens) and not limits.min <= int(tokens.min()) <= int(tokens.max()) <= limits.max:
            raise ValueError(f"ids from {tokens.min()} to {tokens.max()} do not fit {self.dtype}")
        tokens = np.ascontiguousarray(tokens, self.dtype)
        while len(tokens):
            head, tokens = np.split(tokens, [self.capacity - self.tokens])
            with self._path().open("ab") as file:
                if not self.tokens:
                    file.write(bytes(HEADER_BYTES))
                file.write(head.data)
            self.hash.update(head.data)
            self.tokens += len(head)
            if self.tokens == self.capacity:
                self.flush()

    def flush(self) -> list[dict[str, Any]]:
        """End the chunk that is being filled, and list all chunks as litdata's index does."""
        if self.tokens:
            size = HEADER_BYTES + self.tokens * self.dtype.itemsize
            with self._path().open("r+b") as file:
                file.write(np.array([1, HEADER_BYTES, size], np.uint32).tobytes())
                file.flush()
                os.fsync(file.fileno())
            chunk = {"filename": self._path().name, "chunk_bytes": size, "chunk_size": 1, "dim": self.tokens}
            self.chunks.append(chunk | {"xxh128": self.hash.hexdigest()})
            self.tokens, self.hash = 0, xxhash.xxh3_128()
        return self.chunks

    def _path(self) -> Path:
        return self.folder / f"chunk-0-{len(self.chunks)}.bin"


class PartWriter:
    """One task's share of both splits."""

    def __init__(self, folder: Path, dtype: Any, block_size: int = 1) -> None:
        remove_folder(folder)
        self.folder, self.dtype = folder, np.dtype(dtype).name
        self.capacity = CHUNK_TOKENS // block_size * block_size
        self.writers = {split: ChunkWriter(folder / split, dtype, self.capacity) for split in SPLITS}
        self.counts = {split: Counter(documents=0, tokens=0, bytes=0) for split in SPLITS}
        for split in SPLITS:
            (folder / split / "hashes.bin").touch()

    def add(self, split: str, tokens: np.ndarray, hashes: Sequence[int] | np.ndarray, **counts: int) -> None:
        """Append documents: their tokens end to end, a content hash for each, and any counts for the manifest."""
        self.writers[split].add(tokens)
        with (self.folder / split / "hashes.bin").open("ab") as file:
            file.write(np.asarray(hashes, np.uint64).tobytes())
        self.counts[split].update(documents=len(hashes), tokens=len(tokens), **{k: int(n) for k, n in counts.items()})

    def close(self, **notes: Any) -> None:
        chunks = {split: writer.flush() for split, writer in self.writers.items()}
        part = {"dtype": self.dtype, "capacity": self.capacity, "chunks": chunks, "counts": self.counts, **notes}
        write_json(self.folder / "part.json", part)


def read_part(folder: Path) -> dict[str, Any] | None:
    """What `PartWriter.close` recorded, if the part was finished and is still whole."""
    try:
        part = json.loads((folder / "part.json").read_bytes())
        for split in SPLITS:
            sizes = {chunk["filename"]: chunk["chunk_bytes"] for chunk in part["chunks"][split]}
            sizes["hashes.bin"] = 8 * part["counts"][split]["documents"]
            if any((folder / split / name).stat().st_size != size for name, size in sizes.items()):
                return None
    except FileNotFoundError:
        return None
    return part


def publish(out: Path, folders: Sequence[Path], tokenizer: Tokenizer, **fields: Any) -> dict[str, Any]:
    """Join finished parts, in this order, into the claimed folder `out`. `fields` go into its manifest."""
    staged = out / ".work" / "staged"
    remove_folder(staged)
    splits = {split: _join_split(folders, split, staged / split) for split in SPLITS}
    tokenizer.save(staged / "tokenizer")
    manifest = {
        "format_version": FORMAT_VERSION,
        "fingerprint": digest([tokenizer.fingerprint, *(split["fingerprint"] for split in splits.values())]),
        "tokenizer": {key: getattr(tokenizer, key) for key in ("fingerprint", "vocab_size", "eos_id")},
        "splits": splits,
        **fields,
    }
    write_json(staged / "manifest.json", manifest)
    # Only renames from here on, which a full disk does not stop. The manifest goes first and comes last.
    (out / "manifest.json").unlink(missing_ok=True)
    for name in (*SPLITS, "tokenizer"):
        remove_folder(out / name)
        (staged / name).rename(out / name)
    (staged / "manifest.json").rename(out / "manifest.json")
    remove_folder(out / ".work")
    return manifest


def _join_split(folders: Sequence[Path], split: str, target: Path) -> dict[str, Any]:
    parts = [json.loads((folder / "part.json").read_bytes()) for folder in folders]
    writer = ChunkWriter(target, parts[0]["dtype"], parts[0]["capacity"])
    counts: Counter[str] = Counter()
    with (target / "hashes.bin").open("wb") as hashes:
        for folder, part in zip(folders, parts, strict=True):
            counts.update(part["counts"][split])
            with (folder / split / "hashes.bin").open("rb") as file:
                shutil.copyfileobj(file, hashes)
            for chunk in part["chunks"][split]:
                path = folder / split / chunk["filename"]
                if chunk["dim"] < CHUNK_TOKENS // 16:  # small ones are merged, or stock litdata would drop much of them
                    writer.add(np.fromfile(path, writer.dtype, offset=HEADER_BYTES))
                else:
                    name = f"chunk-0-{len(writer.flush())}.bin"
                    _link(path, target / name)
                    writer.chunks.append(chunk | {"filename": name})
    chunks = writer.flush()
    for number, chunk in enumerate(chunks):
        # Named by content, so that a running job or a half-synchronised copy never takes a new chunk for an old one.
        name = f"chunk-{number}-{chunk['xxh128'][:12]}.bin"
        chunk["filename"] = (target / chunk["filename"]).rename(target / name).name
    fingerprint = digest([chunk["xxh128"] for chunk in chunks])
    config = {
        "item_loader": "TokensLoader",
        "data_format": [DATA_FORMATS[writer.dtype.name]],
        "data_spec": json.dumps([1, {"type": None, "context": None, "children_spec": []}]),
        "chunk_bytes": writer.capacity * writer.dtype.itemsize,
        **dict.fromkeys(["chunk_size", "compression", "encryption"]),
    }
    # litdata renews its download cache when `updated_at` changes, so that is the content's name and not a time.
    write_json(target / "index.json", {"chunks": chunks, "config": config, "updated_at": fingerprint})
    return {**counts, "fingerprint": fingerprint}


def _link(path: Path, target: Path) -> None:
    """Leave the part whole for a run that follows a kill, where the file system has hard links."""
    try:
        target.hardlink_to(path)
    except OSError:
        path.rename(target)
