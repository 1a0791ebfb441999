from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest

from litkiln.errors import UserError
from litkiln.settings import read_settings


@dataclass
class Inner:
    size: int
    kind: Literal["a", "b"] = "a"


@dataclass
class Outer:
    path: Path = Path()
    rate: float = 0.0
    on: bool = False
    span: tuple[int, int] | None = None
    one_or_many: str | list[str] = ""
    parts: dict[str, Inner] = field(default_factory=dict)


def read(tmp_path, content):
    (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_settings(tmp_path / "s.yaml", Outer)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_get_their_types(tmp_path, encoding):
    text = "path: é/b\r\nrate: 1e-4\r\nspan: [1, 2]\r\none_or_many: [x]\r\n"
    text += "parts: {p: &p {size: 3e9}, q: {<<: *p, kind: b}}"
    settings = read(tmp_path, text.encode(encoding))
    assert settings == Outer(Path("é/b"), 1e-4, False, (1, 2), ["x"], {"p": Inner(3e9), "q": Inner(3e9, "b")})
    assert type(settings.parts["p"].size) is int


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rat: 1", "unknown key `rat`. Did you mean `rate`"),
        ("parts: {p: {size: 1, zzz: 2}}", "unknown key `parts.p.zzz`. The keys are: size, kind"),
        ("parts: {p: {}}", "`parts.p.size` is missing"),
        ("parts: {p: {size: 1.5}}", "`parts.p.size` must be a whole number"),
        ("parts: {p: {size: true}}", "`parts.p.size` must be a whole number"),
        ("parts: {p: {size: 1, kind: c}}", "must be one of a, b"),
        ("span: [1, 2, 3]", "`span` must be a list of 2"),
        ("one_or_many: [x, 1]", r"`one_or_many\[1\]` must be text"),
        ("rate: 1\nrate: 2", "`rate` is repeated.*line 2"),
        ("rate: 1\n\tpath: x", "not valid YAML.*line 2"),
        ("", "the file must be a mapping"),
        (b"path: caf\xe9", "not UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=f"s.yaml.*{message}"):
        read(tmp_path, text)
