"""The contract with the pinned LitGPT, through its own command line."""

import runpy
import subprocess
import sys
from pathlib import Path

import litgpt.__main__ as command_line
import pytest
import torch
from litgpt import LLM

from recipes.checkpoint import load_model
from tests.recipes.harness import assert_same_weights, column


@pytest.fixture
def litgpt(monkeypatch):
    monkeypatch.setitem(command_line.PARSER_DATA, "pretrain", command_line.pretrain_fn)
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda _: None)

    def run(*argv):
        monkeypatch.setattr(sys, "argv", ["litgpt", *map(str, argv)])
        with pytest.raises(SystemExit) as exit_:
            runpy.run_path(str(Path(sys.executable).with_name("litgpt")), run_name="__main__")
        return exit_.value.code

    return run


def test_a_stage_runs_our_loop_with_overrides(litgpt, trainer, unbroken):
    assert (
        litgpt("pretrain", *trainer.argv("run", "--data.decay_fraction", 0.7, stage_args={"decay_fraction": 0})) is None
    )
    assert_same_weights(trainer.folder / "run/final", unbroken / "final")


def test_stock_trains_on_our_shards_when_no_stage_is_named(litgpt, trainer, corpus, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda model: model)
    data = {
        "data_path": corpus / "code",
        "split_names": ["train", "val"],
        "num_workers": 0,
        "sources": None,
        "compile": None,
    }
    stock = {
        "data": {"class_path": "litgpt.data.LitData", "init_args": data},
        "optimizer": "AdamW",
        "precision": "32-true",
    }
    assert (
        litgpt(
            "pretrain", *trainer.argv(**stock, steps=60, train={"lr_warmup_steps": 1}, eval={"max_new_tokens": None})
        )
        is None
    )
    assert not (trainer.folder / "run/run.json").exists()
    batches = trainer.job("ours").batches
    batch = batches.read(batches.validation_picks(8), "val")
    assert (
        torch.nn.functional.cross_entropy(load_model(trainer.folder / "run/final")(batch.inputs).mT, batch.targets)
        < 6.1
    )


def test_litgpt_generates_from_our_checkpoint(litgpt, unbroken, capsys):
    options = "--prompt def --max_new_tokens 8 --top_k 1 --precision 32-true"
    assert litgpt("generate", unbroken / "final", *options.split()) is None
    continuation = LLM.load(str(unbroken / "final")).generate("def", max_new_tokens=8, top_k=1)
    assert continuation and continuation in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"train": {"max_token": 1}}, "train.max_token"),
        ({"stage_args": {"decay_fracton": 1}}, "decay_fracton"),
        ({"model_config": {"n_layers": 1}}, "n_layers"),
        ({"stage": "Pretrian"}, "the stages are"),
        ({"model_config": None}, "not one of LitGPT's models"),
    ],
)
def test_a_misspelt_key_exits_with_its_name(litgpt, trainer, capsys, changes, named):
    code = litgpt("pretrain", *trainer.argv(**changes))
    assert code and named in f"{code}{capsys.readouterr().err}"


def test_a_check_inside_litgpt_gives_no_traceback(trainer):
    argv = [sys.executable, "-m", "litgpt", "pretrain", *trainer.argv(model_config={"n_head": 3})]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 1
    assert "multiple of n_head" in result.stderr and "Traceback" not in result.stderr


def test_a_compiled_run_goes_on_exactly_and_also_without_a_compiler(trainer, unbroken, monkeypatch, capsys):
    compiled = {"stage_args": {"compile": True}}
    expected = trainer("expected", **compiled)
    assert column(expected, "loss") == pytest.approx(column(unbroken, "loss"), abs=1e-4)
    trainer("run", "--train.max_steps", 6, **compiled)
    assert_same_weights(trainer(**compiled) / "final", expected / "final")

    trainer("switched", "--train.max_steps", 6, **compiled)
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", (None, "no-such-compiler"))
    assert column(trainer("switched", **compiled), "loss") == pytest.approx(column(unbroken, "loss"), abs=1e-4)
    assert "No C++ compiler" in capsys.readouterr().err
