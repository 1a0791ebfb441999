"""Exact deduplication, in bounded memory, that keeps the first copy whatever the number of workers.

Each task saves a hash of every URL, document or paragraph that it passes on. The range of hashes is then cut into
buckets, each small enough to sort in memory. datatrove's own steps keep an arbitrary copy, and its Bloom filter works
within one task only.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import xxhash
from datatrove.data import Document

from prepare.attempts import attempt
from prepare.curate.step import Step, Verdict, column, first_broken

BUCKET_HASHES = 1 << 24
TASK_SHIFT = 40  # a place is a task's number, above the hash's position in that task


@dataclass
class Deduplicate(Step):
    by: Literal["url", "document", "paragraph"] = "document"
    url_column: str = "url"

    def hashes(self, doc: Document) -> list[int]:
        if self.by == "url":
            keys = [str(column(doc, self.url_column) or "")]  # a document without one is kept
        else:
            keys = doc.text.split("\n") if self.by == "paragraph" else [doc.text]
        return [xxhash.xxh3_64_intdigest(key.encode()) for key in keys if key.strip()]

    def expect(self, repeats: np.ndarray) -> None:
        """Be told, for each hash of the documents to come, whether an earlier one equals it."""
        self.repeats: Iterator[bool] = iter(repeats)

    def filter(self, doc: Document) -> Verdict:
        if self.by != "paragraph":
            return first_broken({f"repeated {self.by}": bool(self.hashes(doc)) and next(self.repeats)})
        doc.text = "\n".join(line for line in doc.text.split("\n") if not (line.strip() and next(self.repeats)))
        return True


@dataclass
class Bucket:
    number: int
    count: int
    parts: list[Path]  # each task's folder, in the order of the inputs
    folder: Path


def save_hashes(hashes: Sequence[int], part: Path) -> None:
    values = np.asarray(hashes, np.uint64)
    order = np.argsort(values, kind="stable")
    np.save(part / "hashes.npy", np.stack([values[order], order.astype(np.uint64)]))


def buckets(parts: list[Path], folder: Path) -> list[Bucket]:
    count = 1 + sum(_hashes(part).shape[1] for part in parts) // BUCKET_HASHES
    return [Bucket(number, count, parts, folder / str(number)) for number in range(count)]


def find_repeats(bucket: Bucket) -> None:
    """Save the place of every hash in the bucket's range that an earlier one equals."""
    low, high = (np.uint64(min(2**64 * n // bucket.count, 2**64 - 1)) for n in (bucket.number, bucket.number + 1))
    hashes, places, repeats = [], [], []
    for task, part in enumerate(bucket.parts):
        values, positions = _hashes(part)
        end = values.searchsorted(high) if bucket.number + 1 < bucket.count else len(values)
        within = slice(values.searchsorted(low), end)
        # A part's own repeats are set aside first, or one line found on every page would fill its bucket.
        first = _is_first(values[within])
        place = positions[within].astype(np.int64) | (task << TASK_SHIFT)
        hashes.append(values[within][first])
        places.append(place[first])
        repeats.append(place[~first])
    all_hashes = np.concatenate(hashes)
    order = np.argsort(all_hashes, kind="stable")
    repeats.append(np.concatenate(places)[order[~_is_first(all_hashes[order])]])
    with attempt(bucket.folder) as folder:
        np.save(folder / "repeats.npy", np.sort(np.concatenate(repeats)))


def load_repeats(task: int, part: Path, folder: Path) -> np.ndarray:
    """For each hash that a task saved, whether it is a repeat."""
    repeats = np.zeros(_hashes(part).shape[1], bool)
    for path in folder.glob("[0-9]*/repeats.npy"):
        places = np.load(path, mmap_mode="r")
        start, end = places.searchsorted([task << TASK_SHIFT, (task + 1) << TASK_SHIFT])
        repeats[places[start:end] - (task << TASK_SHIFT)] = True
    return repeats


def _hashes(part: Path) -> np.ndarray:
    return np.load(part / "hashes.npy", mmap_mode="r")


def _is_first(ordered: np.ndarray) -> np.ndarray:
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first
