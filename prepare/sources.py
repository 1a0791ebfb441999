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
# What lies beside the tables of a published data set.
NOTES = re.compile(r"(readme|licen[cs]e|notice|_success)(\.\w+)?|(dataset_\w+|state|manifest)\.json", re.I)
SURELY_DATA = re.compile(r"\.(txt|md|jsonl|ndjson|parquet|arrow)(\.\w+)?$", re.I)


@dataclass
class InputFile:
    """A local file. Files that are somewhere else are subclasses, which download in `fetch`."""

    name: str
    size: int = 0
    version: str = ""  # changes whenever the content does
    format: str | None = None  # None: as the name says
    named: bool = True  # by the user, and not just found in a folder
    incidental: bool = False  # found among text files, like a picture or a package.json: skipped if it is not data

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
    inputs, origins = Inputs(), [{"license": source.license} if source.license else {}]
    for path in source.paths:
        origins.append({})
        if path.startswith("stdlib://"):
            from prepare.stdlib import list_stdlib

            files = list_stdlib(path, folder, origins[-1])
        elif "://" in path:
            from prepare.remote import list_remote

            files = list_remote(path, folder, origins[-1])
        else:
            files = list(_list_local(path, folder))
        if not files:
            raise UserError(f"{path}: no such file, or no files in it.")
        inputs.files += files
    inputs.origin = joined_origins(origins)
    inputs.files = list({(file.name, file.version): file for file in inputs.files}.values())  # named twice is read once
    if source.urls_matching is not None:
        from prepare.remote import follow_url_lists

        inputs.files = follow_url_lists(inputs.files, source.urls_matching, folder)
    _choose_formats(inputs, source)
    return inputs


def joined_origins(origins: list[dict[str, Any]]) -> dict[str, Any]:
    """Data sets, revisions and licences, each as one line for the model card."""
    keys = dict.fromkeys(key for origin in origins for key in origin)
    return {key: ", ".join(dict.fromkeys(str(origin[key]) for origin in origins if key in origin)) for key in keys}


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
    named, out = path.exists(), out.resolve()
    for match in [str(path)] if named else in_natural_order(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        found = Path(match).absolute()
        if found.resolve().is_relative_to(out):
            if named:
                raise UserError(f"The input {match} is inside the output folder {out}. Choose another output folder.")
        elif not found.is_dir():
            yield _local_file(str(found), named)
        elif named or "**" not in pattern:  # `**` lists a folder's files by itself
            yield from (_local_file(name, False) for name in in_natural_order(_walk(str(found), set())))


def _walk(folder: str, above: set[str]) -> Iterator[str]:
    """The files below `folder`, except hidden ones, caches and prepared data."""
    real = os.path.realpath(folder)
    if real in above:  # a link to a folder above itself
        return
    for entry in os.scandir(folder):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if entry.is_dir():
            # Curated text is litkiln's too, but is there to be read.
            if not Path(entry, MARKER).exists() or Path(entry, "documents").is_dir():
                yield from _walk(entry.path, above | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path


def _local_file(name: str, named: bool) -> InputFile:
    status = os.stat(name)  # noqa: PTH116
    if not stat.S_ISREG(status.st_mode):
        raise UserError(f"{name} is not a regular file. Save its text to a file first.")
    # The inode's change time catches an edit that keeps the size and puts the modification time back.
    version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return InputFile(name, status.st_size, version, named=named)


def _is_note(file: InputFile) -> bool:
    return bool(NOTES.fullmatch(file.name.rpartition("/")[2]))


def _choose_formats(inputs: Inputs, source: Source) -> None:
    """Settle each file's format, and which of a folder's files are not data."""
    from prepare.readers import format_of

    for file in inputs.files:
        file.format = file.format or source.format or format_of(file.name)
    found = [file for file in inputs.files if not file.named]
    data = [file for file in found if not _is_note(file)]
    texts, tables = [file for file in data if file.format == "text"], [file for file in data if file.format != "text"]
    if tables and (len(tables) >= len(texts) or sum(f.size for f in tables) >= sum(f.size for f in texts)):
        inputs.dropped["file_about_the_data"] = len(found) - len(data)
        inputs.files = [file for file in inputs.files if file.named or not _is_note(file)]
        found = texts
    for file in found:
        file.incidental = not SURELY_DATA.search(file.name)
