import json
import re
import shutil
from pathlib import Path

from litkiln.cli import main as litkiln


def test_the_manual_names_every_file_and_key_that_is_written(run, corpus, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    named = {word for code in re.findall(r"`([^`\n]+)`", manual) for word in (code, re.split(r"[./]", code)[0])}
    folder = shutil.copytree(run.parent, tmp_path / "copy", symlinks=True)
    litkiln(["eval", str(folder / "run"), "--tasks", "heldout", "--limit", "2", "--out", str(folder / "scores.json")])
    records = [corpus / "code/manifest.json", corpus / "chat/manifest.json"]
    records += [
        folder / name for name in ("run/run.json", "run/final/checkpoint.json", "hf/export.json", "scores.json")
    ]
    written = {key for file in records for key in json.loads(file.read_text())}
    written |= {key.partition("/")[0] for key in json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])}
    written |= {file.name for part in (corpus / "chat", run / "final", folder / "hf") for file in part.glob("[!.]*")}
    assert written <= named
