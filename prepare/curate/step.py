"""What all curation steps have in common."""

from dataclasses import dataclass
from typing import Any

from datatrove.data import Document
from datatrove.pipeline.filters.base_filter import BaseFilter

# True keeps a document, whose text the step may have changed. (False, reason) removes it.
Verdict = bool | tuple[bool, str]


@dataclass
class Step(BaseFilter):
    """A datatrove filter whose fields are its keys in YAML."""

    def __post_init__(self) -> None:
        super().__init__()

    def check(self) -> Any:
        """Fail now, before any work, if the step cannot run. Returns what, besides its fields, decides its results."""


def first_broken(rules: dict[str, bool]) -> Verdict:
    return next(((False, reason) for reason, broken in rules.items() if broken), True)


def column(doc: Document, name: str) -> Any:
    """A column of the document's row, or the key of that name under `metadata`, where Dolma's files keep it."""
    nested = doc.metadata.get("metadata")
    return doc.metadata.get(name.lower(), nested.get(name) if isinstance(nested, dict) else None)
