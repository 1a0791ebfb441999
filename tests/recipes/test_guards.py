import errno
import math
from pathlib import Path

import pytest
import torch

from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from recipes.checkpoint import read_tensors, read_weights, verify
from recipes.learner import Learner
from recipes.recipe import read_recipe
from tests.recipes.harness import assert_same_weights, column, metrics


def poison(monkeypatch, steps, where):
    """Make one layer's output, or one weight's gradient, NaN in the given steps."""
    update = Learner.update

    def poisoned(learner, batch, step):
        if step + 1 == min(steps):
            mlp = learner.model.gpt.transformer.h[1].mlp.fc_1
            if where == "output":
                learner.hook = mlp.register_forward_hook(lambda _module, _inputs, output: output * math.nan)
            else:
                learner.hook = mlp.weight.register_hook(lambda gradient: gradient * math.nan)
        elif step == max(steps):
            learner.hook.remove()
        return update(learner, batch, step)

    monkeypatch.setattr(Learner, "update", poisoned)


@pytest.mark.parametrize("where", ["output", "gradient"])
def test_a_bad_step_is_skipped_and_counted(trainer, monkeypatch, where):
    poison(monkeypatch, [2, 3], where)
    run = trainer(train={"save_interval": 1}, eval={"max_new_tokens": 0})
    assert_same_weights(run / "step-00000001", run / "step-00000003")
    assert column(run, "skipped") == [0, 1] + [2] * 10
    assert column(run, "grad_norm")[1:3] == [None, None]
    assert all(tensor.isfinite().all() for tensor in read_tensors(run / "final/training_state.pth").values())
    assert math.isfinite(metrics(run)[-1]["val_loss"])


@pytest.mark.parametrize(
    ("where", "layer"), [("output", r"h.1.mlp.fc_1\. "), ("gradient", r"h.1.mlp.fc_1.weight \(its")]
)
def test_bad_steps_in_a_row_stop_the_run(trainer, monkeypatch, tmp_path, where, layer):
    poison(monkeypatch, [5, 99], where)
    with pytest.raises(UserError, match=f"step 9 on a batch from code, prose.*{layer}.*step-00000008"):
        trainer()
    assert all(weight.isfinite().all() for weight in read_weights(tmp_path / "run/step-00000008").values())


def test_weights_that_overflow_are_never_saved(trainer, tmp_path):
    with pytest.raises(UserError, match="overflowed"):
        trainer(optimizer={"class_path": "AdamW", "init_args": {"lr": 1e38, "weight_decay": 1e4}}, steps=1)
    assert not list(tmp_path.rglob("*.pth"))


def test_a_full_disk_stops_the_run_and_leaves_earlier_checkpoints(trainer, monkeypatch):
    run = trainer("run", "--train.max_steps", 4)

    def no_space(path, _value):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr("recipes.saving.write_json", no_space)
    with pytest.raises(OSError, match="No space"):
        trainer()
    assert [folder.name for folder in run.glob("*step-*")] == ["step-00000004"]
    verify(run / "step-00000004")


def test_a_failure_in_the_last_validation_does_not_lose_the_model(trainer, unbroken, monkeypatch, tmp_path):
    monkeypatch.setattr(Learner, "validate", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer(eval={"interval": 100})
    assert_same_weights(tmp_path / "run/final", unbroken / "final")


def test_repeats_count_earlier_stages(trainer):
    steps = int(0.6 * 12 / trainer.job().data()[0]["passes"])
    assert "REPEATS" not in "".join(trainer.job(steps=steps).describe())
    job = trainer.job(steps=steps, initial_checkpoint_dir=trainer("parent", steps=2, seed=7))
    assert job.settings.seed == 7 and "REPEATS" not in "".join(job.describe())
    job.parent.places[job.sources[0].fingerprint] = len(job.sources[0].shards.train) // 2
    assert "0.60 passes after 0.50 in earlier stages, so it REPEATS" in "".join(job.describe())


def test_running_out_of_memory_names_the_setting(trainer, monkeypatch):
    monkeypatch.setattr(Learner, "update", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UserError, match="Lower train.micro_batch_size from 4"):
        trainer()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ('--data.sources {"nowhere":1}', "nowhere does not exist"),
        ('--data.sources {"CORPUS/chat":1}', "holds sft data"),
        ('--data.sources {"CORPUS/code":0}', "share of .* must be above 0"),
        ('--data.sources {"CORPUS/code":1,"CORPUS/./code":1}', "hold the same data"),
        ("--tokenizer_dir /no/such/folder", "is not a folder"),
        ("--model_config.vocab_size 256 --model_config.padding_multiple 1", "Set model_config.vocab_size to 512"),
        ("--model_config.n_head 3", "n_embd must be a multiple of n_head"),
        ("--model_config null", "'tiny' is not one of LitGPT's models"),
        ("--train.micro_batch_size 3", "must divide"),
        ("--train.global_batch_size 0", "above 0"),
        ("--train.max_tokens 10", "at least one step's 256 tokens"),
        ("--train.max_seq_length 64", "block_size of 32"),
        ("--train.lr_warmup_steps 2000", "Lower train.lr_warmup_steps"),
        ("--train.min_lr 1", "above the optimizer's lr"),
        ("--train.epochs 2", "both set the run's length"),
        ("--optimizer Moun", "no optimizer 'Moun'"),
        ("--optimizer.learning_rate 0.1", "no setting 'learning_rate'"),
        ("--optimizer.momentum 1", "below 1"),
        ("--optimizer.lr fast", "must be a number"),
        ("--precision bf16-true", "Use bf16-mixed"),
        ("--devices 3", "3"),
        ("--out_dir s3://bucket/run", "Only sources can be URLs"),
        ("--train.lr_warmup_fraction 0.1", "set train.lr_warmup_steps to 0"),
        ("--resume true", "no checkpoint"),
        ("--resume /no/such/run", "neither a litkiln run"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(trainer, corpus, tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        trainer("run", *overrides.replace("CORPUS", str(corpus)).split())
    assert not list((tmp_path / "run").glob("[!.]*"))


def test_litgpts_reason_is_taken_out_of_its_dump_of_the_settings(trainer):
    with pytest.raises(UserError, match="recipe: The config 'tiny', needs to set the `intermediate_size`$"):
        trainer(model_config={"intermediate_size": None})


def test_a_key_that_is_written_twice_is_refused(trainer):
    argv = trainer.argv()
    with Path(argv[1]).open("a") as file:
        file.write("train: {save_interval: 5}\n")
    with pytest.raises(UserError, match="`train` is repeated"):
        read_recipe(argv)


def test_another_tokenizer_is_refused(trainer, corpus, tmp_path, unbroken):
    config = f"{{out: {tmp_path}/other, tokenizer: {{vocab_size: 512}}, sources: {{a: {{path: {corpus}/code.jsonl}}}}}}"
    (tmp_path / "other.yaml").write_text(config)
    litkiln(["prepare", "--config", str(tmp_path / "other.yaml")])
    with pytest.raises(UserError, match="is not the tokenizer that .*code was prepared with"):
        trainer(tokenizer_dir=tmp_path / "other/tokenizer")
    with pytest.raises(UserError, match="has another tokenizer"):
        trainer(initial_checkpoint_dir=unbroken, tokenizer_dir=None, stage_args={"sources": {f"{tmp_path}/other/a": 1}})


def prepared_again(corpus, out, fraction):
    options = f"--tokenizer {corpus}/tokenizer --out {out} --val-fraction {fraction}"
    litkiln(["prepare", str(corpus / "code.jsonl"), *options.split()])
    return str(out)


def test_validation_on_training_data_is_refused(trainer, corpus, tmp_path):
    leaking = {str(corpus / "code"): 1, prepared_again(corpus, tmp_path / "again", 0.01): 1}
    with pytest.raises(UserError, match="trains on .* of the validation documents"):
        trainer(stage_args={"sources": leaking})
    with pytest.raises(UserError, match="no validation text"):
        trainer(stage_args={"sources": {prepared_again(corpus, tmp_path / "none", 0): 1}})
    (tmp_path / "again/val").rename(tmp_path / "aside")
    (tmp_path / "again/val").symlink_to("train")
    with pytest.raises(UserError, match="may not be held out"):
        trainer(stage_args={"sources": {str(tmp_path / "again"): 1}})


def test_validation_shorter_than_one_sequence_is_scored(trainer, corpus, tmp_path):
    options = {"model_config": {"block_size": 2048}, "train": {"global_batch_size": 1, "max_tokens": 2048}}
    options["stage_args"] = {"sources": {prepared_again(corpus, tmp_path / "few", 0.005): 1}}
    assert len(trainer.job(**options).sources[0].shards.val) < 2048
    assert 4 < column(trainer(**options), "val_loss")[0] < 7


def test_repeats_and_an_unexportable_model_are_reported_before_the_start(trainer, capsys):
    trainer("run", "--train.max_steps", 1, steps=10_000, model_config={"rotary_percentage": 0.5})
    said = capsys.readouterr().err
    assert "REPEATS" in said and "rotary_percentage" in said
