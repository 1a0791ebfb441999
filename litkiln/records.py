"""Reading litkiln's own JSON files: records, which carry a format version, and a run's metrics."""

import json
import sys
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.progress import say

FORMAT_VERSION = 1
METRICS = "metrics.jsonl"
Json = dict[str, Any]


class Damaged(UserError):
    def __init__(self, file: Path, reason: object) -> None:
        cause = str(reason).strip().partition("\n")[0]
        super().__init__(f"{file} is damaged ({cause}). Restore it, or use another.")


def read_record(file: Path, *keys: str) -> Json:
    """A record, which must have these keys."""
    try:
        record = json.loads(file.read_bytes())
    except ValueError as error:
        raise Damaged(file, error) from None
    version = record.get("format_version") if isinstance(record, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(f"{file} has format version {version}. Upgrade litkiln to read it.")
    if missing := [key for key in ("format_version", *keys) if version is None or key not in record]:
        raise Damaged(file, f"it has no {missing[0]!r}")
    return record


def read_json(file: Path) -> Json | None:
    """A record, or None if there is no such file."""
    return read_record(file) if file.exists() else None


def read_metrics(file: Path, strict: bool = False) -> list[Json]:
    """A damaged line is named. It is refused if `strict`, and else left out, because it must not stop a resume."""
    if not file.exists():
        return []
    rows = []
    with file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if row := _metrics_row(line):
                rows.append(row)
            # A last line without its end was cut by a kill, or is being written right now.
            elif line.endswith(b"\n") and line.strip():
                if strict:
                    raise UserError(f"{file}, line {number} is damaged. Mend or delete that line.")
                say(f"{file}, line {number} is damaged, and is left out.")
    return rows


def _metrics_row(line: bytes) -> Json | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    if not (isinstance(row, dict) and all(isinstance(row.get(key), int) for key in ("step", "tokens"))):
        return None
    return dict(
        zip(map(sys.intern, row), row.values(), strict=True)
    )  # or the keys would be most of a long run's memory
