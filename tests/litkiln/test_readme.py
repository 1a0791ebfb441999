"""Runs the commands of the README and of docs/own-data.md as they are written, shrunk by appended options."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import litgpt.__main__ as litgpt
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from litkiln.cli import main as litkiln

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/own-data.md")

QUICK = "--data.compile false --logger_name csv --eval.max_iters 1 --eval.max_new_tokens 0"
SMALL = f"{QUICK} --data.depth 1 --train.epochs 1 --model_config.block_size 512"
# The start of a command: what is appended to it. A make target stands for the commands that it would run.
RUN = {
    "make prepare": "--max-tokens 1e5 --vocab-size 300",
    "make export": "",
    "make eval": "--limit 1",
    "make report": "",
    "litkiln prepare": "--workers 1",
    "litkiln plan": SMALL,
    "litkiln export": "",
    "litkiln eval": "--limit 1",
    "litkiln report": "",
    "litgpt pretrain --config config_hub/pretrain/demo.yaml": f"{QUICK} --train.max_tokens 4096",
    "litgpt pretrain --config config_hub/pretrain/mine.yaml": SMALL,
    "litgpt pretrain --config config_hub/sft/mine.yaml": QUICK,
    "litgpt generate": "--max_new_tokens 4",
    "litgpt chat": "--max_new_tokens 4",
    "litgpt finetune_lora": "--train.epochs 1 --train.global_batch_size 2 --data.num_workers 0 --precision 32-true",
}
# A pattern for a whole command: why it is not run here.
NOT_RUN = {
    "make test": "it is what runs this test",
    "source .venv/bin/activate": "the tests run in that environment",
    "make demo( .*)?": "test_commands.py runs `litkiln demo`",
    "make (mork-2|qwen-finemath|olmo|bakallm)( .*)?": "test_systems.py parses every system's steps and runs one",
}


def commands():
    """Each line of each fenced block, once."""
    text = "\n".join((ROOT / page).read_text() for page in PAGES).replace("\\\n", " ")
    blocks = re.findall(r"^```(?:sh|bash|shell|console)?\n(.*?)^```$|^```\w+\n.*?^```$", text, re.DOTALL | re.MULTILINE)
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return list(dict.fromkeys(shlex.join(words) for words in lines if words))


def shrinking(command):
    return next((options for start, options in RUN.items() if f"{command} ".startswith(f"{start} ")), None)


def expand(command):
    if not command.startswith("make "):
        return [command]
    printed = subprocess.check_output([*shlex.split(command), "--dry-run", "--no-print-directory"], text=True)
    return printed.splitlines()


def test_every_command_is_run_or_has_a_reason_not_to_be():
    for command in commands():
        assert shrinking(command) is not None or any(re.fullmatch(each, command) for each in NOT_RUN), command
        if command.startswith("make "):  # its target and variables at least must be real
            subprocess.run([*shlex.split(command), "--dry-run"], cwd=ROOT, check=True, capture_output=True)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda _: None)

    def run(program, *arguments):
        monkeypatch.setitem(litgpt.PARSER_DATA, "pretrain", litgpt.pretrain_fn)  # as in a new process
        typed = iter(["Name a glaze.", ""])
        monkeypatch.setattr("builtins.input", lambda _: next(typed))
        monkeypatch.setattr(sys, "argv", [program, *arguments])
        {"litkiln": litkiln, "litgpt": litgpt.main}[program]()

    return run


def test_the_commands_work_in_a_new_folder(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    litkiln(["init", "."])
    Path("notes").mkdir()
    for name, text in [(name, text) for name, text in topics.items() if 1500 < len(text) < 4000][:12]:
        Path("notes", f"{name}.txt").write_text(text)
    rows = [{"instruction": f"Count to {n}.", "output": " ".join(map(str, range(n)))} for n in range(1, 25)]
    rows.append({"instruction": "Go on for longer than the context.", "output": "7 " * 600})
    Path("chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    for command in commands():
        if (options := shrinking(command)) is not None:
            for line in expand(command):
                print(f"$ {line} {options}")
                run(*shlex.split(f"{line} {options}"))

    assert capsys.readouterr().out.count(">> Reply: ") == 2
    assert "smoke" in Path("out/demo/report.html").read_text() and Path("out/mine.html").is_file()
    exports = {name: f"out/{name}hf" for name in ("demo/", "mine-", "mine-chat-", "mine-lora-")}
    models = {name: AutoModelForCausalLM.from_pretrained(folder) for name, folder in exports.items()}
    assert json.loads(Path("out/mine/run.json").read_text())["settings"]["model"]["vocab_size"] <= 8192
    tuned, lora = (models[name].model.layers[0].self_attn.v_proj.weight for name in ("mine-chat-", "mine-lora-"))
    assert not torch.equal(tuned, lora)
    question = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    for name in ("mine-chat-", "mine-lora-"):
        tokenizer = AutoTokenizer.from_pretrained(exports[name])
        asked = tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)
        assert asked == "<|user|>\nBe brief.\n\nHi\n<|assistant|>\n"
