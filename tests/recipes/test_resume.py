import os
import random
import shutil
import signal
import time

import pytest

from litkiln.errors import UserError
from litkiln.files import locked, sha256
from tests.recipes.harness import assert_same_weights, column, metrics, record, start, steady


def wait_for_step(process, run, step):
    deadline = time.monotonic() + 120
    while f'"step": {step},' not in ((run / "metrics.jsonl").read_text() if (run / "metrics.jsonl").exists() else ""):
        assert process.is_alive() and time.monotonic() < deadline
        time.sleep(0.002)


def contents(run):
    return {path: sha256(path) for path in run.rglob("*") if path.is_file()}


def test_twenty_kills_change_nothing(trainer, tmp_path):
    # A save follows every step, so many of the kills land in one.
    options = {"steps": 160, "stage_args": {"latest_seconds": 0}, "train": {"save_interval": 50}}
    expected, argv, run = trainer("expected", **options), trainer.argv(**options), tmp_path / "run"
    rng, kills_in_saves = random.Random(0), 0
    for kill in range(20):
        process = start(argv)
        if kill % 5 == 4:  # while it starts or resumes
            time.sleep(rng.uniform(0, 0.4))
        else:
            done = (run / "metrics.jsonl").read_text().count("\n") if kill else 0
            wait_for_step(process, run, done + rng.randint(1, 3))
            time.sleep(rng.uniform(0, 0.03))
            while kill % 5 == 0 and process.is_alive() and not any(run.glob(".step-*.partial")):
                pass
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        kills_in_saves += any(run.glob(".step-*.partial"))
    trainer(**options)
    assert kills_in_saves > 0
    assert_same_weights(run / "final", expected / "final")
    assert steady(run) == steady(expected)
    assert column(run, "step") == list(range(1, 161))
    assert {path.name for path in run.iterdir()} == {path.name for path in expected.iterdir()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(trainer, tmp_path, number):
    process, run = start(trainer.argv(steps=100_000, train={"save_interval": 10**6})), tmp_path / "run"
    wait_for_step(process, run, 2)
    os.kill(process.pid, number)
    process.join(60)
    assert process.exitcode == 128 + number
    assert (run / f"step-{metrics(run)[-1]['step']:08d}" / "lit_model.pth").exists()


@pytest.mark.parametrize("optimizer", ["Muon", "AdamW", {"class_path": "SGD", "init_args": {"momentum": 0.9}}])
def test_max_time_and_max_steps_stop_and_the_run_goes_on_exactly(trainer, optimizer):
    assert column(trainer("run", "--train.max_time", 1e-6, optimizer=optimizer), "step") == [1]
    for _ in range(2):
        assert column(trainer("run", "--train.max_steps", 7, optimizer=optimizer), "step") == list(range(1, 8))
    run, expected = trainer(optimizer=optimizer), trainer("expected", optimizer=optimizer)
    assert_same_weights(run / "final", expected / "final")
    assert steady(run) == steady(expected)
    assert [launch["step"] for launch in record(run)["launches"]] == [0, 1, 7]


def test_another_micro_batch_and_moved_data_see_the_same_tokens_at_the_same_rates(trainer, unbroken, corpus, tmp_path):
    trainer("run", "--train.max_steps", 6)
    moved = shutil.copytree(corpus, tmp_path / "moved")
    sources = {str(moved / "code"): 4, str(moved / "prose"): 2}
    run = trainer("run", "--train.micro_batch_size", 1, stage_args={"sources": sources})
    for key in ("tokens", "lr"):
        assert column(run, key) == column(unbroken, key)
    for key in ("loss", "val_loss"):
        assert column(run, key) == pytest.approx(column(unbroken, key), abs=1e-4)


def flip_a_bit(folder):
    data = bytearray((folder / "training_state.pth").read_bytes())
    data[len(data) // 3] ^= 1
    (folder / "training_state.pth").write_bytes(data)


DAMAGE = {
    "cut": lambda folder: os.truncate(folder / "lit_model.pth", 1000),
    "bit": flip_a_bit,
    "missing": lambda folder: (folder / "lit_model.pth").unlink(),
    "record": lambda folder: (folder / "checkpoint.json").write_text("{"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_passed_over(trainer, unbroken, damage, capsys):
    run = trainer("run", "--train.max_steps", 8)
    DAMAGE[damage](run / "step-00000008")
    trainer()
    assert "Passing over step-00000008" in capsys.readouterr().err
    assert_same_weights(run / "final", unbroken / "final")
    assert steady(run) == steady(unbroken)


def test_a_run_with_nothing_whole_is_not_silently_restarted(trainer):
    run = trainer("run", "--train.max_steps", 2)
    flip_a_bit(run / "step-00000002")
    with pytest.raises(UserError, match="No checkpoint .* is whole"):
        trainer()


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ("--optimizer.weight_decay 0.5", r"optimizer.weight_decay: [\d.]+ -> 0.5"),
        ("--optimizer.lr 0.001", "optimizer.lr"),
        ("--model_config.n_layer 3", "model.n_layer: 2 -> 3"),
        ("--train.tie_embeddings true", "tie_embeddings: False -> True"),
        ("--data.schedule cosine", "schedule.shape: plateau -> cosine"),
        ("--train.max_tokens 10000", r"(?s)schedule.steps: 12 -> 39.*--resume"),
        ("--seed 1", "seed: 42 -> 1"),
        ("--eval.max_iters 1", "eval.max_iters"),
        ('--data.sources {"CORPUS/code":1,"CORPUS/prose":1}', "sources.#1.share"),
        ('--data.sources {"CORPUS/prose":2,"CORPUS/code":1}', "sources.#1.content"),
        ("--resume false", "holds a run already"),
    ],
)
def test_a_changed_recipe_is_named_and_touches_nothing(trainer, corpus, overrides, named):
    run = trainer("run", "--train.max_steps", 6)
    before = contents(run)
    with pytest.raises(UserError, match=named):
        trainer("run", *overrides.replace("CORPUS", str(corpus)).split())
    assert contents(run) == before


def test_a_finished_run_is_never_overwritten(trainer, capsys):
    (trainer() / "final/training_state.pth").unlink()  # as one might, to save space
    before = contents(run := trainer.folder / "run")
    trainer()
    assert "finished already" in capsys.readouterr().err
    with pytest.raises(UserError, match="schedule.steps"):
        trainer(steps=24)
    assert contents(run) == before


def test_a_folder_has_one_writer(trainer, tmp_path, capfd):
    with locked(tmp_path / "run"):
        process = start(trainer.argv())
        process.join(60)
    assert process.exitcode == 1
    assert [path.name for path in (tmp_path / "run").iterdir()] == [".lock"]


def test_a_folder_of_stock_checkpoints_is_left_alone(trainer, tmp_path):
    (tmp_path / "run" / "step-00001000").mkdir(parents=True)
    with pytest.raises(UserError, match="litkiln did not write"):
        trainer()


def test_stopped_and_finished_runs_extend_from_their_plateau(trainer, unbroken):
    expected = trainer("expected", steps=30)
    trainer("stopped", "--train.max_steps", 3)
    extended = [trainer("stopped", steps=30), trainer("branch", "--resume", unbroken, steps=30)]
    extended.append(trainer("named", "--resume", unbroken / "step-00000004", steps=30))
    trainer("constant", steps=8, stage_args={"decay_fraction": 0})
    extended.append(trainer("after-constant", "--resume", trainer.folder / "constant", steps=30))
    for run in extended:
        assert_same_weights(run / "final", expected / "final")
        assert column(run, "loss") == column(expected, "loss")
    assert record(extended[-1])["launches"][-1]["step"] == 8


def test_a_longer_run_keeps_its_default_warm_up(trainer):
    short = trainer("short", steps=12, optimizer="AdamW")
    assert record(trainer("long", "--resume", short, steps=20, optimizer="AdamW"))["launches"][-1]["step"] == 4


def test_snapshots_stay_latest_ones_rotate_and_the_best_is_marked(trainer, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 2.5, 2.6])
    monkeypatch.setattr("recipes.learner.Learner.validate", lambda _: {"val_loss": next(losses)})
    options = {"stage_args": {"latest_seconds": 0, "decay_fraction": 0}, "eval": {"interval": 3}, "steps": 15}
    run = trainer("run", "--train.max_steps", 11, **options)
    assert sorted(int(folder.name[5:]) for folder in run.glob("step-*")) == [4, 6, 8, 10, 11]
    trainer(**options)
    assert sorted(int(folder.name[5:]) for folder in run.glob("step-*")) == [4, 6, 8, 12]
    assert (run / "best").resolve() == run / "step-00000006"
