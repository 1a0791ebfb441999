"""What each step trains on: a function of the seed and the step, never of workers, micro-batch size or devices."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from litkiln.errors import UserError
from prepare.sft.packing import unpack
from prepare.shards import TokenStream
from recipes.loss import IGNORE
from recipes.settings import Settings
from recipes.shuffle import apportion, shuffled
from recipes.sources import Source

FILLER = -1  # stands in for a row where a batch runs out, so that every device keeps the same shapes


class Batch(NamedTuple):
    inputs: torch.Tensor  # (rows, length)
    targets: torch.Tensor  # (rows, length), IGNORE where there is nothing to learn
    positions: torch.Tensor  # (rows, length), counted from the start of each packed example
    sources: torch.Tensor  # (rows,), each row's index in the list of sources

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))

    def split(self, size: int) -> list["Batch"]:
        return [Batch(*parts) for parts in zip(*(tensor.split(size) for tensor in self), strict=True)]


@dataclass
class Batches(ABC):
    """A batch is first chosen as `picks`, pairs of a source and a row in it, so that a device reads only its part."""

    sources: list[Source]
    settings: Settings

    @abstractmethod
    def picks(self, step: int) -> np.ndarray:
        """The rows of the update that follows `step` finished ones."""

    @abstractmethod
    def rows_trained(self, step: int) -> list[float]:
        """How many rows of each source this run has trained on after `step`."""

    @abstractmethod
    def count_rows(self, stream: TokenStream) -> int: ...

    @abstractmethod
    def read_rows(self, stream: TokenStream, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, targets and positions."""

    def places(self, step: int) -> dict[str, int]:
        """How many tokens into each source's shuffle the run has come, for a later stage to go on from."""
        return {}

    def validation_picks(self, rows: int) -> np.ndarray:
        """The same rows for every run: an equal number from each source, or all that it has."""
        picks = []
        for index, source in enumerate(self.sources):
            size = self.count_rows(source.shards.val)
            chosen = shuffled(np.arange(min(size, -(-rows // len(self.sources)))), size, "validation")
            picks += [(index, row) for row in chosen]
        return np.array(picks)

    def read(self, picks: np.ndarray, split: str = "train") -> Batch:
        shape = (len(picks), self.settings.sequence_length)
        inputs, targets, positions = np.zeros(shape, np.int64), np.full(shape, IGNORE), np.zeros(shape, np.int64)
        for index, source in enumerate(self.sources):
            if (own := picks[:, 0] == index).any():
                stream = getattr(source.shards, split)
                inputs[own], targets[own], positions[own] = self.read_rows(stream, picks[own, 1])
        return Batch(*map(torch.from_numpy, (inputs, targets, positions, picks[:, 0].clip(min=0))))

    def ahead(self, steps: Iterable[int], rank: int, ranks: int, device: torch.device) -> Iterator[Batch]:
        """This device's part of each step, read while the step before it trains."""

        def read(step: int) -> Batch:
            batch = self.read(self.picks(step)[rank::ranks])
            if device.type != "cuda":
                return batch
            with torch.cuda.device(device):  # a new thread starts on GPU 0, and would take memory there
                return Batch(*(tensor.pin_memory() for tensor in batch))

        with ThreadPoolExecutor(1) as reader:
            current = None
            for step in steps:
                following = reader.submit(read, step)
                if current:
                    yield current.result()
                current = following
            if current:
                yield current.result()


@dataclass
class Mix(Batches):
    """Windows of running text. Each source is shuffled as a whole and starts over by itself when it runs out."""

    start: dict[str, int]  # the parent's `places`

    def __post_init__(self) -> None:
        for source in self.sources:
            if len(source.shards.train) <= self.settings.sequence_length:
                raise UserError(
                    f"{source.path} has {len(source.shards.train):,} training tokens, too few for one sequence of "
                    f"{self.settings.sequence_length:,}. Prepare more text, or lower train.max_seq_length."
                )

    def picks(self, step: int) -> np.ndarray:
        picks = []
        for index, (source, begin, end) in enumerate(zip(self.sources, *map(self._at, (step, step + 1)), strict=True)):
            key = f"{self.settings.seed}/{source.fingerprint}"
            picks += [
                (index, row) for row in shuffled(np.arange(begin, end), self.count_rows(source.shards.train), key)
            ]
        return np.array(picks)

    def rows_trained(self, step: int) -> list[float]:
        shares, size = [source.share for source in self.sources], self.settings.global_batch_size
        before, after = (apportion(at * size, shares) for at in (self.settings.schedule.first_step, step))
        return [end - begin for begin, end in zip(before, after, strict=True)]

    def places(self, step: int) -> dict[str, int]:
        rows = zip(self.sources, self._at(step), strict=True)
        return self.start | {source.fingerprint: row * self.settings.sequence_length for source, row in rows}

    def _at(self, step: int) -> list[int]:
        skipped = [self.start.get(source.fingerprint, 0) // self.settings.sequence_length for source in self.sources]
        return [int(a + b) for a, b in zip(skipped, self.rows_trained(step), strict=True)]

    def count_rows(self, stream: TokenStream) -> int:
        return max(1, (len(stream) - 1) // self.settings.sequence_length)

    def read_rows(self, stream: TokenStream, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Neighbouring windows overlap by one token, so that every token is a target once.
        length = self.settings.sequence_length
        windows = stream.windows(rows * length, min(length + 1, len(stream)))
        missing = ((0, 0), (0, length + 1 - windows.shape[1]))  # a validation set may be shorter than one window
        inputs, targets = np.pad(windows[:, :-1], missing), np.pad(windows[:, 1:], missing, constant_values=IGNORE)
        return inputs, targets, np.arange(length)


@dataclass
class PackedExamples(Batches):
    """Blocks of whole examples. An epoch is one shuffled pass over all the sources together."""

    def __post_init__(self) -> None:
        self.sizes = np.array([self.count_rows(source.shards.train) for source in self.sources])

    def picks(self, step: int) -> np.ndarray:
        size, total = self.settings.global_batch_size, int(self.sizes.sum())
        positions = np.arange(step * size, min((step + 1) * size, self.settings.epochs * total))
        blocks = shuffled(positions, total, str(self.settings.seed))
        ends = self.sizes.cumsum()
        sources = np.searchsorted(ends, blocks, side="right")
        return filled(np.stack([sources, blocks - (ends - self.sizes)[sources]], axis=1), size)

    def rows_trained(self, step: int) -> list[float]:
        return (
            self.sizes * min(step * self.settings.global_batch_size / self.sizes.sum(), self.settings.epochs)
        ).tolist()

    def count_rows(self, stream: TokenStream) -> int:
        return len(stream) // self.settings.sequence_length

    def read_rows(self, stream: TokenStream, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        length = self.settings.sequence_length
        tokens, is_target, is_first = unpack(stream.windows(rows * length, length))
        targets = np.roll(np.where(is_target & ~is_first, tokens.astype(np.int64), IGNORE), -1, axis=1)
        columns = np.arange(length)
        return tokens, targets, columns - np.maximum.accumulate(columns * is_first, axis=1)


def filled(picks: np.ndarray, multiple: int) -> np.ndarray:
    return np.pad(picks, ((0, -len(picks) % multiple), (0, 0)), constant_values=FILLER)
