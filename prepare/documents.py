"""The documents of a source: every row that is read is either given out or counted under a reason."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from litkiln.errors import UserError
from prepare.config import Source
from prepare.readers import OTHERS, PIECE_CHARS, read_rows
from prepare.shards import content_hash
from prepare.sources import InputFile


def piece_size(files: list[InputFile], val_fraction: float) -> int:
    """How small to cut text files when they are too few to hold whole ones out. 0 leaves them whole."""
    if len(files) >= 10 or not val_fraction:
        return 0
    return min(max(files[0].size // 20, 512), PIECE_CHARS) if len(files) == 1 else PIECE_CHARS


def read_documents(
    files: Iterable[InputFile], source: Source, piece_chars: int, dropped: Counter[str]
) -> Iterator[tuple[str, int]]:
    """Each document's text and content hash."""
    for file in files:
        for _, text, hashed, _ in read_file(file, source, piece_chars, dropped):
            yield text, hashed


def read_file(
    file: InputFile, source: Source, piece_chars: int, dropped: Counter[str], whole_rows: bool = False
) -> Iterator[tuple[int, str, int, dict[str, Any]]]:
    """Each document's line, text and content hash, and with `whole_rows` its other columns."""
    column, line = "text" if file.format == "text" or source.blobs else source.column, 0
    file.fetch()  # here, where a failed download is not taken for a file to skip
    try:
        for line, row in read_rows(file, [column, OTHERS] if whole_rows or source.blobs else [column], piece_chars):
            text = row.pop(column)
            if isinstance(text, bytes):
                text = text.decode()
            if text is not None and not isinstance(text, str):
                raise UserError(f"{place(file, line)}: the column {column!r} must hold text, not {text!r:.60}.")
            if not text or text.isspace():
                dropped[row.get("dropped", "empty") if source.blobs else "empty"] += 1
            elif len(text) < source.min_chars:
                dropped["too_short"] += 1
            elif source.max_chars and len(text) > source.max_chars:
                dropped["too_long"] += 1
            else:
                yield line, text, content_hash(text), row
    except UnicodeError:
        raise UserError(f"{place(file, line)}: the text is not valid Unicode. Mend or remove this row.") from None
    except UserError:
        if line or not file.incidental:
            raise
        dropped["file_not_utf8_text" if file.format == "text" else "file_without_the_column"] += 1


def place(file: InputFile, line: int) -> str:
    return f"{file.name}, {'row' if file.format in ('parquet', 'arrow') else 'line'} {line}"


def reasons(dropped: Mapping[str, int]) -> str:
    """Counts by reason, in words, the largest first."""
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in Counter(dropped).most_common())
