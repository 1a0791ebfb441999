"""From what a source names to a list of input files, in a fixed order, without reading them."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from prepare.config import Source
from prepare.writer import MARKER

TASK_BYTES = 16 << 20


@dataclass
class InputFile:
    """A local file. Files that are somewhere else are subclasses, which download in `fetch`."""

    name: str
    size: int = 0
    version: str = ""  # changes whenever the content does
    format: str | None = None  # None: as the name says
    named: bool = True  # by the user, and not just found in a folder

    def fetch(self) -> Path:
        return Path(self.name)

    def discard(self) -> None:
        """Free the disk space that `fetch` took."""


@dataclass
class Inputs:
    files: list[InputFile] = field(default_factory=list)
    origin: dict[str, Any] = field(default_factory=dict)  # dataset, revision and licence, where known
    dropped: dict[str, int] = field(default_factory=dict)  # rows or files that were passed over, by reason


def list_inputs(source: Source, folder: Path) -> Inputs:
    """`folder` is the claimed output folder, which keeps downloads and the hub's revision."""
    inputs = Inputs(origin={"license": source.license} if source.license else {})
    for path in source.paths:
        if path.startswith("stdlib://"):
            from prepare.stdlib import list_stdlib

            files = list_stdlib(path, folder, inputs.origin)
        elif "://" in path:
            from prepare.remote import list_remote

            files = list_remote(path, folder, inputs.origin)
        else:
            files = list(_list_local(path, folder))
        if not files:
            raise UserError(f"{path}: no such file, or no files in it.")
        inputs.files += files
    inputs.files = list({file.name: file for file in inputs.files}.values())  # named twice is read once
    if source.urls_matching is not None:
        from prepare.remote import follow_url_lists

        inputs.files = follow_url_lists(inputs.files, source.urls_matching, folder)
    _choose_formats(inputs, source)
    return inputs


def group(files: Iterable[InputFile]) -> list[list[InputFile]]:
    """Runs of files, each worth a task. They depend on the files alone, so the output is the same for any workers."""
    groups: list[list[InputFile]] = []
    size = TASK_BYTES
    for file in files:
        if size >= TASK_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(file)
        size += file.size
    return groups


def in_natural_order(names: Iterable[str]) -> list[str]:
    """part-2 before part-10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _list_local(pattern: str, out: Path) -> Iterator[InputFile]:
    path = Path(pattern).expanduser()
    named = path.exists()
    for match in [str(path)] if named else in_natural_order(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        if Path(match).resolve().is_relative_to(out.resolve()):
            if named:
                raise UserError(f"The input {match} is inside the output folder {out}. Choose another output folder.")
        elif not Path(match).is_dir():
            yield _local_file(match, named)
        elif named or "**" not in pattern:  # `**` lists a folder's files by itself
            yield from (_local_file(name, False) for name in in_natural_order(_walk(match, set())))


def _walk(folder: str, above: set[str]) -> Iterator[str]:
    """The files below `folder`, except hidden ones, caches and prepared data."""
    real = os.path.realpath(folder)
    if real in above:  # a link to a folder above itself
        return
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            if not (Path(entry, MARKER).exists() and _is_prepared(Path(entry))):
                yield from _walk(entry.path, above | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path


def _is_prepared(folder: Path) -> bool:
    return not any(folder.glob("*.jsonl*"))  # curated text is litkiln's too, and is meant to be read


def _local_file(name: str, named: bool) -> InputFile:
    status = Path(name).stat()
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{name} is not a regular file. Save its text to a file first.")
    # The inode's change time catches an edit that keeps the size and puts the modification time back.
    version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return InputFile(str(Path(name).absolute()), status.st_size, version, named=named)


def _choose_formats(inputs: Inputs, source: Source) -> None:
    """Settle each file's format. A folder holds tables or text: a README is not data, a package.json is not a table."""
    from prepare.readers import format_of

    for file in inputs.files:
        file.format = file.format or source.format or format_of(file.name)
    found = [file for file in inputs.files if not file.named]
    if source.format or all(file.format == "text" for file in found):
        return
    notes = re.compile(r"(.*/)?((readme|licen[cs]e|notice|_success)(\.\w+)?|(dataset_\w+|state|manifest)\.json)", re.I)
    rest = [file for file in found if not notes.fullmatch(file.name)]
    texts, tables = [f for f in rest if f.format == "text"], [f for f in rest if f.format != "text"]
    if texts and tables and {file.format for file in tables} == {"json"} and len(texts) > len(tables):
        for file in tables:
            file.format = "text" if file.name.lower().endswith(".json") else file.format
    elif tables and len(rest) < len(found):
        inputs.dropped["file_about_the_data"] = len(found) - len(rest)
        inputs.files = [file for file in inputs.files if file.named or not notes.fullmatch(file.name)]
