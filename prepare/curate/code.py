"""Dolma's rules for source code, which it takes from RedPajama and StarCoder."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import PurePosixPath

from datatrove.data import Document

from prepare.curate.step import Step, Verdict, column, first_broken
from prepare.python_code import STRING, without_comments

C_COMMENT = re.compile(rf"{STRING}|(//.*|/\*[\s\S]*?(?:\*/|\Z))")
# A `#` must not be followed by a letter, or C's `#include` would count as a comment.
HEADER = re.compile(
    r"(#!.*\n)?\s*+((?>/\*[\s\S]*?\*/|<!--[\s\S]*?-->)|(?:\s*+(?://|--|#(?![a-z])).*\n)++)\s*?(?:\n|\Z|^)", re.M
)
LICENCE = re.compile(r"copyright|licen[sc]e", re.IGNORECASE)
DATA_EXTENSIONS = ["json", "json5", "jsonl", "jsonld", "jsoniq", "csv", "tsv", "svg", "asm", "s"]


@dataclass
class LicenceHeader(Step):
    """Deletes the comment that opens a file, if it is about copyright."""

    def filter(self, doc: Document) -> Verdict:
        if (header := HEADER.match(doc.text)) and LICENCE.search(header[2]):
            doc.text = (header[1] or "") + doc.text[header.end() :].lstrip("\r\n")
        return True


@dataclass
class Code(Step):
    data_extensions: list[str] = field(default_factory=lambda: DATA_EXTENSIONS)
    max_line: int = 1000
    max_mean_line: float = 100
    min_alphanumeric: float = 0.25
    min_letters_per_token: float = 1.5
    min_comments: float = 0.01  # in Python, Java and JavaScript
    max_comments: float = 0.8
    min_html_text: float = 0.2

    def filter(self, doc: Document) -> Verdict:
        text, kind = doc.text, extension(doc)
        lines = list(map(len, text.splitlines()))
        verdict = first_broken(
            {
                "data file": kind in self.data_extensions,
                "XML": "<?xml version=" in text[:100],
                "long line": max(lines) > self.max_line,
                "long lines": sum(lines) / len(lines) > self.max_mean_line,
                "few alphanumerics": sum(map(str.isalnum, text)) / len(text) < self.min_alphanumeric,
                "few letters": sum(map(str.isalpha, text)) / len(text.split()) < self.min_letters_per_token,
            }
        )
        if verdict is True and kind in ("py", "java", "js"):
            comments = _comment_length(text, kind) / len(text)
            return first_broken(
                {"no comments": comments < self.min_comments, "all comments": comments > self.max_comments}
            )
        if verdict is True and kind in ("html", "htm"):
            return first_broken(
                {"HTML without text": _visible_length(text) <= max(100, self.min_html_text * len(text))}
            )
        return verdict


def extension(doc: Document) -> str:
    """From The Stack's `ext`, else from `path`, which for a document that is a whole file is that file's."""
    path = column(doc, "path") or ""
    return str(column(doc, "ext") or PurePosixPath(str(path)).suffix).lower().lstrip(".")


def _comment_length(text: str, kind: str) -> int:
    return len(text) - len(without_comments(text)) if kind == "py" else sum(map(len, C_COMMENT.findall(text)))


def _visible_length(html: str) -> int:
    class Visible(HTMLParser):
        length = 0

        def handle_data(self, data: str) -> None:
            if not self.cdata_elem:  # type: ignore[attr-defined]  # set inside <script> and <style>
                self.length += len(data)

        def parse_marked_section(self, i: int, report: bool = True) -> int:
            return self.parse_bogus_comment(i)  # the base class raises on a broken `<![`

    parser = Visible()
    parser.feed(html)
    parser.close()
    return parser.length
