"""Read a prepared folder, on a disk or in an object store. docs/formats.md describes its files."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import xxhash
from fsspec.implementations.local import LocalFileSystem

from litkiln.errors import UserError

FORMAT_VERSION = 1
SPLITS = ("train", "val")
# A litdata chunk opens with its number of items and their offsets, as uint32. Ours have one item.
HEADER_BYTES = 12
# litdata's names for the types that ids are stored in.
DATA_FORMATS = {"uint16": "no_header_tensor:20", "int32": "no_header_tensor:16"}


def content_hash(text: str) -> int:
    """64 bits that a document shares with its copies, whatever white space surrounds them."""
    return xxhash.xxh3_64_intdigest(text.strip().encode())


def val_threshold(fraction: float) -> int:
    """A document is for validation if its hash is below this, in every source and every run."""
    return int(fraction * 2**64)


def open_location(location: str | Path) -> tuple[Any, str]:
    """The file system that holds a path or URL, and the path within it."""
    try:
        return fsspec.url_to_fs(str(location))
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot open {location}: {error}") from None


class TokenStream:
    """All the chunks of one split, as one sequence of tokens."""

    def __init__(self, fs: Any, folder: str) -> None:
        index = json.loads(fs.cat_file(f"{folder}/index.json"))
        self.fs, self.paths = fs, [f"{folder}/{chunk['filename']}" for chunk in index["chunks"]]
        self.dtype = np.dtype({v: k for k, v in DATA_FORMATS.items()}[index["config"]["data_format"][0]])
        self.borders = np.cumsum([0, *(chunk["dim"] for chunk in index["chunks"])])
        for chunk, size, path in zip(
            index["chunks"], fs.sizes(self.paths) if self.paths else [], self.paths, strict=True
        ):
            if size != chunk["chunk_bytes"]:
                raise UserError(f"{path} has {size} bytes, not {chunk['chunk_bytes']}. Copy or prepare it again.")

    def __len__(self) -> int:
        return int(self.borders[-1])

    def windows(self, starts: Any, length: int) -> np.ndarray:
        """A row of `length` tokens from each of `starts`."""
        starts = np.asarray(starts, np.int64)
        if len(starts) and (starts.min() < 0 or starts.max() + length > len(self)):
            raise IndexError(f"windows of {length} from {starts.min()} to {starts.max()}, in {len(self)} tokens")
        ranges, width = [], self.dtype.itemsize
        for start, chunk in zip(
            starts.tolist(), (self.borders.searchsorted(starts, "right") - 1).tolist(), strict=True
        ):
            end = start + length
            while start < end:
                first, last = self.borders[chunk : chunk + 2].tolist()
                count = min(end, last) - start
                ranges.append((self.paths[chunk], HEADER_BYTES + (start - first) * width, count * width))
                start, chunk = start + count, chunk + 1
        try:
            if isinstance(self.fs, LocalFileSystem):
                pieces = [_read_local(*where) for where in ranges]
            else:
                with ThreadPoolExecutor(32) as pool:
                    pieces = list(pool.map(lambda r: self.fs.cat_file(r[0], start=r[1], end=r[1] + r[2]), ranges))
        except FileNotFoundError as error:
            raise UserError(f"The data was removed or prepared anew while it was being read: {error}") from None
        for (path, _, size), piece in zip(ranges, pieces, strict=True):
            if len(piece) != size:
                raise UserError(f"{path} gave {len(piece)} bytes where {size} were asked for. Has it changed?")
        return np.frombuffer(b"".join(pieces), self.dtype).astype(np.int64).reshape(len(starts), length)


def _read_local(path: str, offset: int, size: int) -> bytes:
    # Not a memory map, whose pages would count as the process's memory, nor a descriptor kept for each of many chunks.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, offset)
    finally:
        os.close(descriptor)


class Shards:
    """A finished prepared folder: its `manifest`, and its `train` and `val` streams."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self.fs, root = open_location(location)
        self.root = root.rstrip("/")
        try:
            self.manifest: dict[str, Any] = json.loads(self.fs.cat_file(f"{self.root}/manifest.json"))
            version = self.manifest["format_version"]
        except (FileNotFoundError, NotADirectoryError):
            state = "is unfinished or not a prepared folder" if self.fs.exists(self.root) else "does not exist"
            raise UserError(f"{location} {state}: it has no manifest.json. Make it with `litkiln prepare`.") from None
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{location}/manifest.json is damaged or not litkiln's. Prepare the data again.") from None
        except Exception as error:  # each store has its own for missing credentials and a host that does not answer
            raise UserError(f"Cannot read {location}: {error}") from None
        if version > FORMAT_VERSION:
            raise UserError(f"{location} has format version {version}, newer than this litkiln reads. Upgrade litkiln.")
        try:
            self.train, self.val = (TokenStream(self.fs, f"{self.root}/{split}") for split in SPLITS)
        except (FileNotFoundError, ValueError) as error:
            raise UserError(f"{location} is incomplete ({error}). Copy or prepare it again.") from None

    def val_documents_trained_on_by(self, other: "Shards") -> int:
        """How many of this folder's validation documents are among `other`'s training documents."""
        if other.manifest["val_threshold"] >= self.manifest["val_threshold"]:
            return 0  # whatever is held out here is held out there
        ours = np.frombuffer(self.fs.cat_file(f"{self.root}/val/hashes.bin"), np.uint64)
        suspects = [np.empty(0, np.uint64)]
        with other.fs.open(f"{other.root}/train/hashes.bin", "rb") as file:
            while block := file.read(1 << 24):
                theirs = np.frombuffer(block, np.uint64)
                suspects.append(theirs[theirs < np.uint64(self.manifest["val_threshold"])])
        return int(np.isin(ours, np.concatenate(suspects)).sum())
