"""Every shipped recipe has its published size and settings, and trains when shrunk."""

import json
import math
from dataclasses import asdict

import pytest
import yaml

from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from litkiln.settings import config_hub_path
from recipes.huggingface import counterpart
from recipes.model import LanguageModel
from recipes.probe import Probe
from recipes.recipe import read_recipe
from recipes.train import train
from tests.recipes.harness import MODEL, column, record

# parameters, steps, tokens a step, peak rate, last rate
PUBLISHED = {
    "demo": (1_901_952, 300, 4096, 0.04, 0),
    "mork-1.1": (29_368_832, 610, 16_384, 8e-4, 0),
    "mork-2": (97_536_768, 30_000, 32_768, 8e-4, 8e-4),
    "qwen25-0.5b-fineweb-edu-10bt": (630_167_424, 9536, 1_048_576, 4e-4, 4e-5),
    "qwen25-0.5b-finemath-4plus": (630_167_424, 9155, 1_048_576, 4e-4, 4e-5),
    "olmo-1b": (1_176_764_416, 739_328, 4_194_304, 4e-4, 4e-5),
    "olmo-7b": (6_888_095_744, 596_046, 4_194_304, 3e-4, 3e-5),
}
OWN_DATA = {"pretrain/mine", "sft/mine"}  # trained by the test of the README
LINES = [
    ["pretrain/demo"],
    ["pretrain/mork-1.1"],
    ["pretrain/mork-2", "pretrain/mork-2-cooldown", "sft/mork-2"],
    ["pretrain/qwen25-0.5b-fineweb-edu-10bt", "pretrain/qwen25-0.5b-finemath-4plus"],
    ["pretrain/olmo-1b", "pretrain/olmo-1b-cooldown"],
    ["pretrain/olmo-7b", "pretrain/olmo-7b-cooldown"],
    ["pretrain/depth"],
    ["pretrain/mork-2-fast", "sft/mork-2-fast"],
    ["pretrain/qwen25-0.5b-fineweb-edu-10bt-fast", "pretrain/qwen25-0.5b-finemath-4plus-fast"],
    ["pretrain/olmo-1b-fast"],
    ["pretrain/olmo-7b-fast"],
]


def full_size(name, *overrides):
    recipe = read_recipe(["--config", str(config_hub_path(f"{name}.yaml")), *overrides])
    return recipe.data.settings(recipe, None)


@pytest.mark.parametrize("name", PUBLISHED)
def test_full_size(name):
    settings = full_size(f"pretrain/{name}")
    parameters, steps, tokens_per_step, peak, last = PUBLISHED[name]
    assert (
        LanguageModel(settings.model, settings.sequence_length, settings.tie_embeddings).parameter_count() == parameters
    )
    assert (settings.schedule.steps, settings.tokens_per_step, settings.optimizer["lr"]) == (
        steps,
        tokens_per_step,
        peak,
    )
    assert peak * settings.schedule.factor(steps - 1) == pytest.approx(last, abs=peak / 200)


@pytest.mark.parametrize("name", ["mork-2", "qwen25-0.5b-fineweb-edu-10bt", "olmo-1b", "olmo-7b"])
def test_a_fast_twin_has_its_recipes_shape_and_batch_and_exports(name):
    twin, reference = full_size(f"pretrain/{name}-fast"), full_size(f"pretrain/{name}")
    for key in ("n_layer", "n_head", "n_query_groups", "n_embd", "intermediate_size", "padded_vocab_size", "rope_base"):
        assert getattr(twin.model, key) == getattr(reference.model, key)
    assert twin.tokens_per_step == reference.tokens_per_step and twin.optimizer["name"] == "Muon"
    counterpart(twin.model)


@pytest.mark.parametrize(
    ("depth", "parameters", "steps", "batch"), [(2, 4_621_184, 3696, 8), (12, 110_121_216, 17_856, 64)]
)
def test_depth_sizes_the_model_the_run_and_the_batch(depth, parameters, steps, batch):
    settings = full_size("pretrain/depth", "--data.depth", str(depth))
    assert LanguageModel(settings.model, 1024, tied=False).parameter_count() == parameters
    assert (settings.schedule.steps, settings.global_batch_size) == (steps, batch)
    counterpart(settings.model)


def test_depth_keeps_a_written_length_and_refuses_a_written_shape():
    settings = full_size("pretrain/depth", "--train.max_tokens", "409600", "--train.global_batch_size", "4")
    assert (settings.schedule.steps, settings.model.n_embd) == (100, 768)
    model = full_size("pretrain/depth", "--model_config.vocab_size", "4096").model
    assert (model.vocab_size, model.block_size, model.norm_qk) == (4096, 1024, True)
    with pytest.raises(UserError, match="and nothing else"):
        full_size("pretrain/depth", "--model_config.n_layer", "3")


@pytest.mark.parametrize("overrides", [[], ["--model_config.block_size", 16]])
def test_epochs_and_depth_take_the_length_and_the_vocabulary_from_the_data(trainer, overrides):
    model = dict.fromkeys(MODEL) | {"block_size": 32}
    length = {"max_tokens": None, "epochs": 3}
    job = trainer.job("run", *overrides, stage_args={"depth": 1}, model_config=model, train=length)
    assert job.settings.model.vocab_size == 512
    assert 2.95 < max(source["passes"] for source in job.data()) < 3.01


def test_olmo_starts_at_a_tenth_of_its_rate_and_clips_loosely_at_first():
    settings = full_size("pretrain/olmo-7b")
    assert settings.schedule.factor(0) == pytest.approx(0.1, abs=1e-3)
    assert (settings.max_norm_at(999), settings.max_norm_at(1000)) == (10, 1)


def test_no_recipe_is_left_out_or_names_data_that_nothing_prepares():
    files = [file for folder in ("pretrain", "sft") for file in config_hub_path(folder).glob("*.yaml")]
    assert {f"{file.parent.name}/{file.stem}" for file in files} - OWN_DATA == {name for line in LINES for name in line}
    corpora = [yaml.safe_load(file.read_text()) for file in config_hub_path("prepare").glob("*.yaml")]
    prepared = {f"{corpus['out']}/{name}" for corpus in corpora for name in corpus["sources"]}
    prepared |= {corpus["out"] for corpus in corpora if "sft" in corpus}
    for file in (file for file in files if file.stem != "mine"):
        assert set(yaml.safe_load(file.read_text())["data"]["init_args"].get("sources", {})) <= prepared, file


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[0])
def test_shrunk_recipes_train_each_from_the_one_before(line, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"n_layer": 1, "n_embd": 56, "n_head": 2, "n_query_groups": 2, "head_size": 28, "intermediate_size": 64}
    model = asdict(full_size(line[0]).model) | small | {"block_size": 32, "vocab_size": 512, "padded_vocab_size": 512}
    for name in line:
        argv = ["--config", str(config_hub_path(f"{name}.yaml")), "--model_config", json.dumps(model)]
        if name == "pretrain/depth":
            argv[2:] = ["--data.depth", "1", "--model_config.vocab_size", "512"]
        argv += f"--tokenizer_dir {corpus}/tokenizer --data.compile false --eval.max_iters 1 --devices 1".split()
        if name.endswith("cooldown"):
            argv += ["--data.steps", "2"]
        else:
            source = str(corpus / ("chat" if name.startswith("sft") else "code"))
            argv += ["--data.sources", json.dumps({source: 1}), "--train.global_batch_size", "16"]
            argv += ["--train.max_seq_length", "32", "--train.lr_warmup_steps", "1"]
            argv += ["--train.max_tokens", str(3 * 16 * 32)] * name.startswith("pretrain")
        train(recipe := read_recipe(argv))
        losses = column(recipe.out_dir, "loss")
        assert len(losses) >= 2 and all(map(math.isfinite, losses))
        assert bool(record(recipe.out_dir)["parent"]) == (name != line[0])


def test_plan_trains_nothing_and_counts_the_disk(trainer, unbroken, capsys):
    litkiln(["plan", *trainer.argv("run", "--train.max_tokens", 1_024_000)[1:]])
    plan = capsys.readouterr().out
    assert "53,472 parameters, 4,000 steps of 256 tokens, 1,024,000 tokens (19.2 a parameter)" in plan
    assert "REPEATS" in plan and "Largest micro-batch that fits: 8" in plan and "Time: about 0:" in plan
    on_disk = sum(file.stat().st_size for file in (unbroken / "final").glob("*.pth"))
    assert float(plan.split("Disk: ")[1].split()[0]) * 1e6 == pytest.approx(on_disk, rel=0.15)
    assert not (trainer.folder / "run").exists()


def test_plan_counts_the_copy_that_a_save_keeps_in_a_cpus_memory(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("recipes.probe.probe", lambda *_: Probe("a CPU", 1, 1, bytes_per_row=0, fixed_bytes=0))
    litkiln(["plan", str(config_hub_path("pretrain/mork-2.yaml")), "--devices", "1"])
    # 97.5M weights with their gradients and AdamW's two moments are 1.56 GB, and a checkpoint is 1.17 more.
    assert "Memory: about 2.7 GB" in capsys.readouterr().out


def test_plan_works_before_the_data_exists_and_says_what_cannot_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recipes.devices.device_memory", lambda: 80e9)
    litkiln(["plan", str(config_hub_path("pretrain/olmo-7b.yaml")), "--devices", "1"])
    plan = capsys.readouterr().out
    assert "Not prepared yet" in plan and "need 110.2 GB" in plan
