"""Rows from a user's file, streamed: Parquet, Arrow, JSON, JSON Lines, CSV, TSV and text, compressed or not."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from litkiln.errors import UserError
from prepare.sources import InputFile

Row = tuple[int, dict[str, Any]]  # with its line, or in Parquet and Arrow its number, from 1

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
}
OTHERS = "\0"  # among the columns to read, it stands for all that are not named
BLOCK = 1 << 20
MAX_ROW_CHARS = 1 << 26
# A text file that is longer than this is cut into documents of PIECE_CHARS, or up to twice that.
MAX_TEXT_CHARS = 1 << 20
PIECE_CHARS = 1 << 13


def format_of(name: str) -> str:
    suffix = _suffix(name)
    return FORMATS.get(_suffix(name[: -len(suffix)]) if suffix in COMPRESSIONS else suffix, "text")


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()  # pathlib takes as long as reading a small file


def read_rows(file: InputFile | Path, columns: Sequence[str] = (OTHERS,), piece_chars: int = 0) -> Iterator[Row]:
    """Each row with just `columns`. A text file gives rows with `text`: one, or pieces of `piece_chars`."""
    file = file if isinstance(file, InputFile) else InputFile(str(file))
    kind, name = file.format or format_of(file.name), file.name
    if kind in ("parquet", "arrow"):
        yield from enumerate((row for batch in read_batches(file, columns) for row in _to_rows(batch, name)), 1)
        return
    path = file.fetch()
    try:
        with _readable(name, kind), _open_text(path, name) as stream:
            if kind == "json":
                yield from _json_rows(stream, name, columns)
            elif kind == "csv":
                yield from _csv_rows(stream, name, columns)
            else:
                _find_columns(columns, ["text"], f"{name} (plain text)")
                yield from _text_rows(stream, name, piece_chars)
    except UnicodeDecodeError:
        line = _first_undecodable_line(path, name)
        raise UserError(f"{name}, line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def read_batches(file: InputFile, columns: Sequence[str], rows: int = 256) -> Iterator[pa.RecordBatch]:
    """A Parquet or Arrow file, a few rows at a time."""
    import pyarrow.parquet as pq

    kind, path = file.format or format_of(file.name), str(file.fetch())
    with _readable(file.name, kind), pa.OSFile(path) as stream:
        if kind != "arrow":
            # With a buffer and no read-ahead, even a file that is one huge row group is read a page at a time.
            table = pq.ParquetFile(stream, buffer_size=BLOCK, pre_buffer=False)
            found = _find_columns(columns, table.schema_arrow.names, file.name)
            batches = table.iter_batches(rows, columns=list(found.values()), use_threads=False)
        elif stream.read(6) == b"ARROW1":
            # A record batch is read whole. A huge one is mapped instead: file cache, which the system can take back.
            table = pa.ipc.open_file(stream)
            if stream.size() > 256 * BLOCK * table.num_record_batches:
                table = pa.ipc.open_file(pa.memory_map(path))
            found = _find_columns(columns, table.schema.names, file.name)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:  # the stream form, which the datasets library saves
            stream.seek(0)
            batches = pa.ipc.open_stream(stream)
            found = _find_columns(columns, batches.schema.names, file.name)
        for batch in batches:
            batch = batch.select(list(found.values())).rename_columns(list(found))
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _to_rows(batch: pa.RecordBatch, name: str) -> list[dict[str, Any]]:
    try:
        return batch.to_pylist()
    except UnicodeDecodeError:
        raise UserError(f"{name} has a string that is not UTF-8. Write the file again from valid text.") from None


@contextmanager
def _readable(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{name} cannot be read as {kind}; is it damaged or cut short? {error}") from None


def _open_text(path: Path, name: str, errors: str = "strict") -> IO[str]:
    compression = COMPRESSIONS.get(_suffix(name))
    stream = pa.input_stream(str(path), compression=compression) if compression else path.open("rb")
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors=errors)


def _first_undecodable_line(path: Path, name: str) -> int:
    line = 1
    with _open_text(path, name, errors="surrogateescape") as stream:
        while block := stream.read(BLOCK):
            if bad := re.search("[\udc80-\udcff]", block):
                return line + block.count("\n", 0, bad.start())
            line += block.count("\n")
    return line


def _find_columns(wanted: Sequence[str], present: Iterable[str], where: str) -> dict[str, str]:
    """The file's own spelling of each wanted column, which may differ in case and surrounding space."""
    present, found = list(present), {}
    named = [column for column in wanted if column != OTHERS]
    others = [name for name in present if _plain(name) not in ("", *map(_plain, named))] if OTHERS in wanted else []
    for column in named + others:
        matches = [name for name in present if name == column] or [n for n in present if _plain(n) == _plain(column)]
        if not matches:
            raise UserError(f"{where} has no column {column!r}. Its columns are: {', '.join(present):.500}.")
        if len(matches) > 1:
            raise UserError(f"{where} has {len(matches)} columns named {column!r}. Rename all but one.")
        found[column] = matches[0]
    return found


def _plain(column: str) -> str:
    return column.strip().casefold()


def _json_rows(stream: IO[str], name: str, columns: Sequence[str]) -> Iterator[Row]:
    named = set(columns) - {OTHERS}
    for line, row in _json_values(stream, name):
        if not isinstance(row, dict):
            raise UserError(f'{name}, line {line}: a row must be an object such as {{"text": ...}}, not {row!r:.60}.')
        if not named <= row.keys():
            row = {column: row[key] for column, key in _find_columns(columns, row, f"{name}, line {line}").items()}
        elif OTHERS not in columns:
            row = {column: row[column] for column in columns}
        yield line, row


def _json_values(stream: IO[str], name: str) -> Iterator[tuple[int, Any]]:
    """The values of JSON Lines, or the items of a JSON array, in little memory however they are spread over lines."""
    decode, skip = json.JSONDecoder().raw_decode, re.compile(r"[\s,\ufeff]*").match
    text, at, line, counted, in_array = "", 0, 1, 0, False
    while True:
        at = skip(text, at).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, at = decode(text, at)
        except json.JSONDecodeError as error:
            # A line end after the fault means that it is real. Otherwise the value may go on in the next block.
            if "\n" not in text[error.pos :] and (more := stream.read(max(BLOCK, len(text) - at))):
                if len(text) - at > MAX_ROW_CHARS:
                    raise UserError(
                        f"{name}, line {line}: a row is broken or over {MAX_ROW_CHARS:,} characters."
                    ) from None
                text, at, counted = text[at:] + more, 0, 0
                continue
            if at < len(text):
                raise UserError(f"{name}, line {line}: this row is not valid JSON ({error.msg}).") from None
            if in_array:
                raise UserError(f"{name}, line {line}: the file ends before its array does.") from None
            return
        yield line, value


def _csv_rows(stream: IO[str], name: str, columns: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_CHARS)
    head = list(islice(stream, 20))
    if not "".join(head).strip():
        return
    skipped, delimiter = _csv_header(head, name, set(map(_plain, columns)) - {OTHERS})
    spaced = head[skipped].count(delimiter) == head[skipped].count(f"{delimiter} ") > 0  # id, text, source
    # With one column there is nothing to split, and a spreadsheet may have left its commas unquoted.
    separator = delimiter if delimiter in head[skipped] else "\x1f"
    reader = csv.reader(chain(head[skipped:], stream), delimiter=separator, skipinitialspace=spaced, strict=True)
    line = skipped + 1
    try:
        header = next(reader)
        found = _find_columns(columns, header, name)
        positions = {column: header.index(key) for column, key in found.items()}
        line = skipped + reader.line_num + 1
        for fields in reader:
            if any(map(str.strip, fields)) and fields != header:
                if len(fields) <= max(positions.values()) or any(map(str.strip, fields[len(header) :])):
                    raise csv.Error(f"it has {len(fields)} fields and the header has {len(header)}")
                yield line, {column: fields[position] for column, position in positions.items()}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        advice = f'Put text that holds {delimiter!r}, quotes or line ends in "quotes", and double the quotes within.'
        raise UserError(f"{name}, line {line}: this row is broken: {error}. {advice}") from None


def _csv_header(head: list[str], name: str, wanted: set[str]) -> tuple[int, str]:
    """How many lines stand above the header, and the delimiter that splits it into the most cells."""
    delimiters = "\t,;|" if ".tsv" in name.lower() else ",\t;|"
    lines = []
    for number, line in enumerate(head):
        ways = [(next(csv.reader([line], delimiter=d, skipinitialspace=True), []), d) for d in delimiters]
        cells, delimiter = max(ways, key=lambda way: len(way[0]))
        names = {_plain(cell) for cell in cells} - {""}
        if wanted and names >= wanted:
            return number, delimiter
        if names and not line.startswith("sep="):
            lines.append((number, delimiter, len(names)))
    # With no names to go by: the first line, unless it is a title, with an empty line between it and a wider one.
    first = lines[0] if lines else (0, delimiters[0], 0)
    index, wider = next(((i, line) for i, line in enumerate(lines) if line[2] > 1), (0, first))
    return (wider if wider[0] - first[0] > index else first)[:2]


def _text_rows(stream: IO[str], name: str, piece_chars: int) -> Iterator[Row]:
    text, line = stream.read(MAX_TEXT_CHARS + 1), 1
    if "\0" in text:
        raise UserError(f"{name} is binary or UTF-16, not UTF-8 text. Save the file as UTF-8, or leave it out.")
    if not piece_chars and len(text) <= MAX_TEXT_CHARS:
        yield line, {"text": text}
        return
    start, size = 0, piece_chars or PIECE_CHARS
    while True:
        if len(text) - start <= 3 * size:
            text, start = text[start:] + stream.read(BLOCK), 0
        end = _end_of_piece(text, start, size)
        yield line, {"text": text[start:end]}
        if end == len(text):
            return
        start, line = end, line + text.count("\n", start, end)


def _end_of_piece(text: str, start: int, size: int) -> int:
    """After the first blank line past `size`; failing that a line end, a space, or anywhere."""
    if len(text) - start <= 2 * size:
        return len(text)
    for border in ("\n\n", "\n", " "):
        if (found := text.find(border, start + size, start + 2 * size)) >= 0:
            return found + (len(border) if border != " " else 0)
    return start + size
