"""One worker's job: some documents through some steps.

Deduplication must see every document before it removes one, so each such step starts a new stage, and the stage
before leaves its documents and their hashes on disk.
"""

import gzip
import json
import pickle
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datatrove.data import Document
from datatrove.pipeline.filters.base_filter import get_filter_result

from litkiln.files import write_json
from prepare.attempts import attempt
from prepare.curate.config import RawSource
from prepare.curate.duplicates import Deduplicate, load_repeats, save_hashes
from prepare.curate.privacy import has_secret, mask
from prepare.curate.step import Step, column
from prepare.documents import place, read_file
from prepare.sources import InputFile

DOCUMENTS = "documents.jsonl.gz"
EXAMPLES = 3  # for each reason
EXAMPLE_CHARS = 300


@dataclass
class Task:
    stage: int
    number: int
    files: list[InputFile]
    root: str  # what the names of all the source's files start with
    source: RawSource
    work: Path  # holds stages.pickle: the steps, as a list for each stage

    def folder(self, stage: int) -> Path:
        return self.work / f"stage-{stage}-{self.number}"


@dataclass
class Tally:
    """What a step did."""

    documents: int = 0  # that reached it
    edited: int = 0
    characters_removed: int = 0
    removed: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[dict[str, str]]] = field(default_factory=dict)

    def show(self, reason: str, origin: str, text: str) -> None:
        if len(shown := self.examples.setdefault(reason, [])) < EXAMPLES:
            # The report gets passed around, and these are the very documents that were not cleaned.
            text = text[: 10 * EXAMPLE_CHARS]
            text = "(holds a credential)" if has_secret(text) else mask(text)[0][:EXAMPLE_CHARS]
            shown.append({"origin": origin, "text": text})

    def add(self, other: dict[str, Any]) -> None:
        for count in ("documents", "edited", "characters_removed"):
            setattr(self, count, getattr(self, count) + other[count])
        self.removed.update(other["removed"])
        for reason, examples in other["examples"].items():
            self.examples[reason] = [*self.examples.get(reason, []), *examples][:EXAMPLES]


def run_stage(task: Task) -> None:
    """Write the task's folder, whole or not at all."""
    # Loaded for each task, so that no step carries anything over from the task that this worker had before.
    stages: list[list[Step]] = pickle.loads((task.work / "stages.pickle").read_bytes())
    steps, following = stages[task.stage], stages[task.stage + 1][0] if task.stage + 1 < len(stages) else None
    tallies, reading, hashes = [Tally() for _ in steps], Tally(), array("Q")
    documents = _read_inputs(task, reading) if task.stage == 0 else _read_stage(task.folder(task.stage - 1))
    if steps and isinstance(steps[0], Deduplicate):
        steps[0].expect(load_repeats(task.number, task.folder(task.stage - 1), repeats_folder(task.work, task.stage)))
    with attempt(task.folder(task.stage)) as folder:
        with gzip.GzipFile(folder / DOCUMENTS, "wb", compresslevel=1 if following else 6, mtime=0) as written:
            for doc in documents:
                if not all(apply(step, doc, tally) for step, tally in zip(steps, tallies, strict=True)):
                    continue
                if isinstance(following, Deduplicate):
                    hashes.extend(following.hashes(doc))
                kept = {"metadata": doc.metadata} if following else {n: column(doc, n) for n in task.source.keep}
                row = json.dumps({**kept, "origin": doc.id, "text": doc.text}, ensure_ascii=False, default=str)
                written.write(row.encode(errors="replace") + b"\n")
        save_hashes(hashes, folder)
        write_json(folder / "tallies.json", [vars(tally) for tally in [reading] * (task.stage == 0) + tallies])
    for file in task.files if task.stage == 0 else ():
        file.discard()


def repeats_folder(work: Path, stage: int) -> Path:
    return work / f"repeats-{stage}"


def apply(step: Step, doc: Document, tally: Tally) -> bool:
    before = doc.text
    keep, reason = get_filter_result(step.filter(doc))
    tally.documents += 1
    if not keep or not doc.text.strip():
        reason = "nothing left" if keep else reason or "filtered"
        tally.removed[reason] += 1
        tally.characters_removed += len(before)
        tally.show(reason, doc.id, before)
        return False
    if doc.text != before:
        tally.edited += 1
        tally.characters_removed += len(before) - len(doc.text)
        if len(tally.examples.get("edited", ())) < EXAMPLES:
            left = set(doc.text.split("\n"))
            tally.show("edited", doc.id, "\n".join(line for line in before.split("\n") if line not in left))
    return True


def _read_inputs(task: Task, tally: Tally) -> Iterator[Document]:
    source = task.source.as_text()
    for file in task.files:
        for line, text, _, row in read_file(file, source, 0, tally.removed, whole_rows=True):
            columns = {"path": file.name.removeprefix(task.root)} if file.format == "text" else row
            metadata = {name.strip().lower(): value for name, value in columns.items()}
            tally.documents += 1
            yield Document(text, place(file, line).removeprefix(task.root), metadata=metadata)
    tally.documents += tally.removed.total()


def _read_stage(folder: Path) -> Iterator[Document]:
    with gzip.open(folder / DOCUMENTS) as lines:
        for row in map(json.loads, lines):
            yield Document(row["text"], row["origin"], metadata=row["metadata"])
