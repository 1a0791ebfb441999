import json

import pytest

from litkiln.errors import UserError
from litkiln.records import read_metrics

ROWS = [{"step": step, "tokens": 8 * step, "sample": "a\u2028b"} for step in (1, 2)]
FIRST, SECOND = (json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in ROWS)


def test_a_last_line_cut_anywhere_is_no_damage(tmp_path, capsys):
    for length in range(len(SECOND)):
        (file := tmp_path / "metrics.jsonl").write_bytes(FIRST + b"\n" + SECOND[:length])
        assert read_metrics(file, strict=True) == ROWS[: 1 + (length == len(SECOND) - 1)]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("line", [b'{"step": 1, "tok', b"\0" * 9, b"\xff", b"[]", b'{"step": "1", "tokens": 8}'])
def test_any_other_damaged_line_is_named_and_stops_no_resume(tmp_path, capsys, line):
    (file := tmp_path / "metrics.jsonl").write_bytes(FIRST + line + b"\n" + SECOND)
    with pytest.raises(UserError, match="metrics.jsonl, line 2 is damaged"):
        read_metrics(file, strict=True)
    assert read_metrics(file) == ROWS and "line 2 is damaged" in capsys.readouterr().err
