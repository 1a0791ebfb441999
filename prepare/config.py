"""What a file in config_hub/prepare/ can say. docs/data.md has examples."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from litkiln.errors import UserError
from prepare.executors import Executor

Format = Literal["parquet", "arrow", "json", "csv", "text"]


@dataclass
class Blobs:
    """For Python-Edu, whose rows name source files and do not hold them. The best `score` is taken first."""

    url: str  # of a gzipped file, with {blob_id} in it
    suffix: str = ".py"
    min_bytes: int = 0
    max_bytes: int = 100_000


@dataclass
class Source:
    # Files, folders, globs, fsspec URLs, hf://datasets/OWNER/NAME[@REVISION]/GLOB, or stdlib://code and stdlib://prose.
    path: str | list[str]
    column: str = "text"
    format: Format | None = None  # by default, from each file's name
    license: str | None = None  # for the model card
    max_bytes: int | None = None  # stop at the document that brings the text kept to this size
    max_tokens: int | None = None
    min_chars: int = 0
    max_chars: int | None = None
    share: float | None = None  # of the sample that a tokenizer is trained on; by default the budget, or the size
    urls_matching: str | None = None  # `path` holds a list of URLs: read those in which this expression is found
    blobs: Blobs | None = None
    sft: dict[str, Any] | None = None  # see prepare/sft/

    def __post_init__(self) -> None:
        for key in ("max_bytes", "max_tokens", "max_chars", "share"):
            if getattr(self, key) is not None and not getattr(self, key) > 0:
                raise UserError(f"`{key}` must be above 0.")
        if self.max_bytes and self.max_tokens:
            raise UserError("give `max_bytes` or `max_tokens`, not both.")
        if not self.paths or not all(self.paths):
            raise UserError("`path` is empty.")
        try:
            re.compile(self.urls_matching or "")
        except re.error as error:
            raise UserError(f"`urls_matching` is not a regular expression: {error}.") from None

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path


def check_paths(paths: list[str]) -> None:
    """Before any download, and so that a mistake in the last source does not wait for the first."""
    for path in paths:
        if "://" not in path and not set(path) & set("*?[") and not Path(path).expanduser().exists():
            raise UserError(f"{path}: no such file or folder.")


@dataclass
class NewTokenizer:
    """A byte-level BPE, trained on the sources' training documents and saved in OUT/tokenizer."""

    vocab_size: int
    sample_bytes: int = 128 << 20
    sample_every: int = 1  # take every Nth document, to reach further into the sources
    min_frequency: int = 2
    pii_tokens: bool = False  # OLMo's three, for the masks that `litkiln curate` writes

    def __post_init__(self) -> None:
        if self.vocab_size < 264:
            raise UserError("`vocab_size` must be at least 264, for the bytes and the special tokens.")
        if self.sample_bytes < 1 or self.sample_every < 1 or self.min_frequency < 0:
            raise UserError("`sample_bytes`, `sample_every` and `min_frequency` must be above 0.")


@dataclass
class Corpus:
    out: Path  # each source's shards go to OUT/NAME
    tokenizer: str | NewTokenizer  # a folder, a model on the hub, or how to train one
    sources: dict[str, Source]
    val_fraction: float = 0.01
    executor: Executor = field(default_factory=Executor)
    sft: dict[str, Any] | None = None  # makes this chat or instruction data; see prepare/sft/

    def __post_init__(self) -> None:
        if not 0 <= self.val_fraction < 1:
            raise UserError(f"the validation fraction must be at least 0 and below 1, not {self.val_fraction}.")
        if not self.sources:
            raise UserError("`sources` is empty.")
        # A source with no name, alone, is the command line's: its folder is OUT itself.
        for name in self.sources if list(self.sources) != [""] else ():
            if not re.fullmatch(r"\w[\w.+-]*", name) or name == "tokenizer":
                raise UserError(f"the source {name!r} needs another name: it becomes a folder beside OUT/tokenizer.")
