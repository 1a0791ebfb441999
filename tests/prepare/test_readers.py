import bz2
import csv
import gzip
import io
import json
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from litkiln.errors import UserError
from prepare import readers
from prepare.readers import read_rows

TEXTS = ["One, with a comma", 'Café; "quoted"', "Two\nlines\u2028here", "007"]
ROWS = [{"id": str(number), "text": text} for number, text in enumerate(TEXTS)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(delimiter=",", header=("id", "text")):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator="\n").writerows([header, *(row.values() for row in ROWS)])
    return stream.getvalue()


def arrow(writer_class):
    sink, rows = pa.BufferOutputStream(), pa.Table.from_pylist(ROWS)
    with writer_class(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


FORMS = {
    "a.jsonl": LINES,
    "windows.JSONL": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "dolma.json.gz": gzip.compress(LINES[:20].encode()) + gzip.compress(LINES[20:].encode()),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "array.json": json.dumps(ROWS),
    "pretty.json": json.dumps(ROWS, indent=2),
    "a.csv": table(),
    "a.tsv": table("\t"),
    "a.csv.gz": gzip.compress(table().encode()),
    "excel.csv": "\ufeffsep=;\r\n" + table(";").replace("\n", "\r\n") + ";\r\n",
    "titled.csv": "My corpus,\n,\n" + table() + "\n",
    "a.parquet": arrow(pq.ParquetWriter),
    "file.arrow": arrow(pa.ipc.new_file),
    "stream.arrow": arrow(pa.ipc.new_stream),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(shop, name):
    path = shop.write(name, FORMS[name])
    assert [row for _, row in read_rows(path)] == ROWS
    assert [row for _, row in read_rows(path, ["TEXT"])] == [{"TEXT": text} for text in TEXTS]
    with pytest.raises(UserError, match=f"{name}.* has no column 'body'. Its columns are: id, text"):
        list(read_rows(path, ["body"]))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('id, Text\n1, "a, b"\n2, c\n', ["a, b", "c"]),
        ("id,text\n1,  indented\n", ["  indented"]),
        ('text\nunquoted, comma\n"quoted, too"\n', ["unquoted, comma", "quoted, too"]),
        ("Title\nid,text\n1,a\nid,text\n2,b\n", ["a", "b"]),
        ("id,text\n1," + "x" * 200_000, ["x" * 200_000]),
    ],
    ids=["spaced", "indented", "one column", "title and repeated header", "long field"],
)
def test_csv_as_people_save_it(shop, content, texts):
    assert [row["text"] for _, row in read_rows(shop.write("a.csv", content), ["text"])] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b\n{"text": "c"}\n', "line 3: this row is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: this row is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n"b"\n', "line 2: a row must be an object"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n', "line 2 has no column 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": ["b"]}\n', "line 2: the column 'text' must hold text"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\ud83d"}\n', "line 2: the text is not valid Unicode"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "caf\xe9"}\n', "line 2 is not UTF-8"),
        ("a.json", '[{"text": "a"},\n', "line 2: the file ends before its array does"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-20], "cut short"),
        ("a.parquet", FORMS["a.parquet"][:-20], "cut short"),
        ("a.csv", 'id,text\n1,"two\nlines"\n2,a, b\n', "line 4: this row is broken: it has 3 fields"),
        ("a.csv", 'id,text\n1,"never closed\n2,b\n', "line 2: this row is broken"),
        ("a.csv", "text,text\na,b\n", "2 columns named 'text'"),
        ("a.txt", "hello".encode("utf-16-le"), "not UTF-8"),
        ("a.jsonl", '{"text": " "}\n', r"has no text \(dropped: 1 empty\)"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_broken_file_is_named_with_its_line(shop, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        shop.prepare(shop.write(name, content))
    assert not (shop.out / "manifest.json").exists()


def test_json_is_read_alike_wherever_the_blocks_end(shop):
    values = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=8), st.lists, max_leaves=3)

    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.fixed_dictionaries({"text": values}), max_size=5), st.integers(1, 30), st.booleans())
    def check(rows, block, ascii_only):
        lines = shop.write("a.jsonl", "".join(json.dumps(row, ensure_ascii=ascii_only) + "\n" for row in rows))
        array = shop.write("a.json", json.dumps(rows, indent=1, ensure_ascii=ascii_only))
        with patch.object(readers, "BLOCK", block):
            assert list(read_rows(lines)) == list(enumerate(rows, 1))
            assert [row for _, row in read_rows(array)] == rows

    check()


def test_a_row_past_the_limit_is_refused(shop, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK", 100)
    monkeypatch.setattr(readers, "MAX_ROW_CHARS", 1000)
    with pytest.raises(UserError, match="line 2: a row is broken or over 1,000 characters"):
        list(read_rows(shop.write("a.jsonl", ["short", "long " * 1000])))


@pytest.mark.parametrize("unit", ["A line.\nAnother.\n\n", "No blank lines.\n", "no line ends ", "文"])
def test_a_long_text_file_is_cut_and_loses_nothing(shop, unit):
    text = unit * (2_200_000 // len(unit))
    pieces = [row["text"] for _, row in read_rows(shop.write("a.txt", text.replace("\n", "\r\n")))]
    assert "".join(pieces) == text
    assert all(len(piece) <= 2 * readers.PIECE_CHARS + 2 for piece in pieces)
    assert "\n" not in unit or all(piece.endswith(unit) for piece in pieces)
