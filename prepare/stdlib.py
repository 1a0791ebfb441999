"""The demo's corpus, which every machine has: the source of Python's standard library, and the English in it."""

import ast
import json
import os
import platform
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.files import write_text
from prepare.sources import InputFile

# Other people's packages, tests (which many installations lack), and generated tables.
LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings", "pydoc_data", "__pycache__"}
DOCUMENT_CHARS = 2000  # small documents, so that a small share of them is still a varied validation set


@dataclass(kw_only=True)
class StdlibFile(InputFile):
    path: Path

    def fetch(self) -> Path:
        if not self.path.exists():
            texts = _documents()[self.name.removeprefix("stdlib://")]
            write_text(self.path, "".join(json.dumps({"text": text}) + "\n" for text in texts))
        return self.path


def list_stdlib(url: str, folder: Path, origin: dict[str, Any]) -> list[InputFile]:
    if url not in ("stdlib://code", "stdlib://prose"):
        raise UserError(f"There is no {url}, only stdlib://code and stdlib://prose.")
    version = platform.python_version()
    origin.update(dataset="Python standard library", revision=version, license="PSF-2.0")
    size = sum(path.stat().st_size for path in _modules()) // (1 if url.endswith("code") else 3)
    path = folder.absolute() / ".work" / f"stdlib-{version}-{url.removeprefix('stdlib://')}.jsonl"
    return [StdlibFile(url, size, version, "json", path=path)]


def _modules() -> Iterator[Path]:
    for folder, folders, names in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = sorted(name for name in folders if name.isidentifier() and name not in LEFT_OUT)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py") and name[:-3].isidentifier())


@cache
def _documents() -> dict[str, list[str]]:
    """Docstrings are taken out of the code, so that neither source trains on the other's validation text."""
    from pydoc_data.topics import topics

    code, paragraphs = [], []
    for path in _modules():
        try:
            blocks, docstrings = _split_module(path.read_text(encoding="utf-8"))
        except (SyntaxError, UnicodeDecodeError):
            continue
        code += _gather(blocks, "")
        paragraphs += [paragraph for docstring in docstrings for paragraph in docstring.split("\n\n")]
    paragraphs += [paragraph for _, topic in sorted(topics.items()) for paragraph in topic.split("\n\n")]
    # Help topics quote each other at length: each paragraph is kept once.
    return {"code": code, "prose": _gather([p for p in dict.fromkeys(paragraphs) if p.strip()], "\n\n")}


def _split_module(source: str) -> tuple[list[str], list[str]]:
    """A module's code, cut before each function and class, and its docstrings."""
    lines, starts, docstrings = [f"{line}\n" for line in source.split("\n")], {0}, []
    nodes: list[Any] = [ast.parse(source)]
    while nodes:
        node = nodes.pop()
        nodes += reversed([child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)])
        if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if not isinstance(node, ast.Module):
            starts.add(min(part.lineno for part in [node, *node.decorator_list]) - 1)
        if docstring := ast.get_docstring(node):
            first, last = node.body[0].lineno - 1, node.body[0].end_lineno or 0
            docstrings.append(docstring)
            before = lines[first][: node.body[0].col_offset]
            lines[first:last] = [""] * (last - first)
            if len(node.body) == 1 or before.strip():
                lines[first] = f"{before}pass\n"
    borders = sorted(starts)
    return ["".join(lines[a:b]) for a, b in zip(borders, [*borders[1:], len(lines)], strict=True)], docstrings


def _gather(pieces: list[str], separator: str) -> list[str]:
    documents: list[str] = []
    for piece in pieces:
        if documents and len(documents[-1]) < DOCUMENT_CHARS:
            documents[-1] += separator + piece
        else:
            documents.append(piece)
    return [document for document in documents if document.strip()]
