"""Steps that ask a fastText model."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from datatrove.data import Document
from datatrove.io import cached_asset_path_or_download

from litkiln.errors import UserError
from prepare.curate.step import Step, Verdict, first_broken

SENTENCE_END = re.compile(r"""(?:(?<=[.!?])|(?<=[.!?]["')”]))(?=\s)""")


@dataclass
class FastText(Step):
    model: str  # a file, or a URL that is downloaded once
    label: str

    def check(self) -> Any:
        if "://" not in self.model:
            self.model = str(Path(self.model).expanduser().resolve())  # a cluster's workers start in other folders
        labels = [label.removeprefix("__label__") for label in _load(self.model, self.version).labels]
        if self.label not in labels:
            raise UserError(f"{self.model} has no label {self.label!r}. It has: {', '.join(labels)}.")
        return self.version

    @cached_property
    def version(self) -> tuple[int, int] | None:
        if "://" in self.model:
            return None
        if not Path(self.model).is_file():
            raise UserError(f"There is no fastText model at {self.model}.")
        status = Path(self.model).stat()
        return status.st_size, status.st_mtime_ns

    def score(self, text: str) -> float:
        labels, scores = _load(self.model, self.version).predict(text.replace("\n", " "), k=-1)
        return float(dict(zip(labels, scores, strict=True)).get(f"__label__{self.label}", 0))


@dataclass
class Language(FastText):
    """Keeps the documents that the model gives the label. It serves as a quality filter too."""

    model: str = "https://dl.fbaipublicfiles.com/fasttext/supervised-models/lid.176.bin"
    label: str = "en"
    min_score: float = 0.5

    def filter(self, doc: Document) -> Verdict:
        return first_broken({f"not {self.label}": self.score(doc.text) < self.min_score})


@dataclass
class Classifier(FastText):
    """Removes the sentences, or the documents, that the model gives the label."""

    max_score: float = 0.4
    unit: Literal["sentence", "document"] = "sentence"

    def filter(self, doc: Document) -> Verdict:
        if self.unit == "document":
            return first_broken({self.label: self.score(doc.text) > self.max_score})
        lines = []
        for line in doc.text.split("\n"):
            kept = "".join(
                one for one in SENTENCE_END.split(line) if not one.strip() or self.score(one) <= self.max_score
            )
            if kept == line or kept.strip():
                lines.append(line if kept == line else kept.strip())
        doc.text = "\n".join(lines)
        return True


@lru_cache(maxsize=4)
def _load(model: str, version: Any) -> Any:
    # `load_model` is this class and a printed warning.
    from fasttext.FastText import _FastText

    try:
        path = (
            cached_asset_path_or_download(model, namespace="filters", subfolder="fasttext") if "://" in model else model
        )
    except Exception as error:  # each of fsspec's back ends has errors of its own
        raise UserError(
            f"Could not download {model} ({type(error).__name__}). Set the step's `model` to a local copy, or leave "
            "the step out with --skip."
        ) from None
    try:
        return _FastText(path)
    except ValueError:
        raise UserError(f"{path} is not a fastText model.") from None
