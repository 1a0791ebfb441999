"""Exports of models that were really trained, by our loop and by stock LitGPT's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from litgpt import Config
from safetensors.torch import load_file

from export.command import export
from litkiln.settings import config_hub_path
from recipes.checkpoint import read_weights
from recipes.huggingface import counterpart
from tests.recipes.conftest import corpus, trainer  # noqa: F401
from tests.recipes.harness import MODEL
from tests.recipes.test_devices import exit_codes, start_under_slurm


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("tied", [False, True])
def test_the_head_after_five_steps(trainer, tmp_path, tied, ranks):  # noqa: F811
    options = {"steps": 5, "train": {"tie_embeddings": tied}}
    if ranks == 1:
        trainer(**options)
    else:
        assert exit_codes(start_under_slurm(trainer.argv(**options))) == [0, 0]
    export(tmp_path / "run", tmp_path / "hf")
    weights = load_file(tmp_path / "hf/model.safetensors")
    assert torch.equal(weights["lm_head.weight"], read_weights(tmp_path / "run/final")["lm_head.weight"])
    assert torch.equal(weights["lm_head.weight"], weights["model.embed_tokens.weight"]) == tied
    assert json.loads((tmp_path / "hf/config.json").read_text())["tie_word_embeddings"] is False


def test_a_run_of_stock_litgpt(corpus, tmp_path):  # noqa: F811
    data = {"data_path": str(corpus / "code"), "split_names": ["train", "val"], "num_workers": 0}
    recipe = {
        "model_name": "tiny",
        "model_config": MODEL,
        "tokenizer_dir": str(corpus / "tokenizer"),
        "out_dir": str(tmp_path / "run"),
        "data": {"class_path": "litgpt.data.LitData", "init_args": data},
        "train": {"max_tokens": 512, "global_batch_size": 4, "micro_batch_size": 4, "max_norm": 1.0},
        "eval": {"max_iters": 1},
        "logger_name": "csv",
        "precision": "bf16-true",
        "devices": 1,
    }
    (tmp_path / "stock.yaml").write_text(yaml.safe_dump(recipe))
    command = [Path(sys.executable).with_name("litgpt"), "pretrain", "--config", tmp_path / "stock.yaml"]
    subprocess.run(command, env=os.environ | {"TORCHDYNAMO_DISABLE": "1"}, check=True)
    assert "optimizer" in torch.load(tmp_path / "run/final/lit_model.pth")
    export(tmp_path / "run", tmp_path / "hf")
    head = load_file(tmp_path / "hf/model.safetensors")["lm_head.weight"]
    assert torch.equal(head, read_weights(tmp_path / "run/final")["lm_head.weight"].float())


def test_every_shipped_pretraining_recipe_has_its_class():
    classes = {}
    for file in config_hub_path("pretrain").glob("*.yaml"):
        recipe = yaml.safe_load(file.read_text())
        if "model_config" in recipe:
            classes[file.stem] = counterpart(Config(**recipe["model_config"])).name
        elif "initial_checkpoint_dir" not in recipe:
            classes[file.stem] = counterpart(Config.from_name(recipe["model_name"])).name
    expected = {"demo": "Qwen3", "mork-2": "Llama", "qwen25-0.5b-fineweb-edu-10bt": "Qwen2", "olmo-7b": "Olmo"}
    assert expected.items() <= classes.items()
