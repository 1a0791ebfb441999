import json
import subprocess
import sys

import pytest

from litkiln.cli import COMMANDS
from litkiln.cli import main as litkiln
from litkiln.settings import config_hub_path


def test_help_needs_no_torch():
    script = """
import contextlib, sys
from litkiln.cli import COMMANDS, main
for argv in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*argv, "--help"])
    assert "torch" not in sys.modules, argv
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert all(f"litkiln {name}" in output for name in COMMANDS)


def test_init_gives_a_working_folder_and_overwrites_no_edit(tmp_path):
    litkiln(["init", str(tmp_path)])
    assert len(list(tmp_path.rglob("*.yaml"))) == len(list(config_hub_path().rglob("*.yaml")))
    make = ["make", "--dry-run", "--no-print-directory", "export", "RUN=out/a"]
    assert subprocess.check_output(make, cwd=tmp_path, text=True) == 'litkiln export "out/a" "out/a-hf"\n'
    (recipe := tmp_path / "config_hub/pretrain/demo.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="demo.yaml exists and differs"):
        litkiln(["init", str(tmp_path)])
    assert recipe.read_text() == "mine"


def test_a_short_demo_leaves_a_model_that_transformers_loads_and_a_report(tmp_path, capsys):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    short = "--train.max_tokens 8192 --data.compile false --data.decay_fraction 0 --model_config.n_layer 1"
    litkiln(["demo", "--out", str(tmp_path), *short.split(), "--model_config.n_embd", "32"])
    model, loading = AutoModelForCausalLM.from_pretrained(tmp_path / "hf", output_loading_info=True)
    assert not any(loading.values())
    assert len(AutoTokenizer.from_pretrained(tmp_path / "hf")) == model.config.vocab_size == 4096
    assert json.loads((tmp_path / "run/scores/final.json").read_text())["results"]["heldout"]["bits_per_byte"] > 0
    assert "heldout" in (tmp_path / "report.html").read_text() and "heldout" in (tmp_path / "hf/README.md").read_text()
    assert str(tmp_path / "report.html") in capsys.readouterr().out
