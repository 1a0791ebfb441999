import os
import signal
import subprocess
import sys

import pytest

from litkiln.errors import UserError
from recipes.devices import is_sharded, micro_batch_size
from recipes.recipe import read_recipe
from tests.recipes.harness import assert_same_weights, column, free_port, record, start
from tests.recipes.test_resume import wait_for_step

ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "MASTER_ADDR": "127.0.0.1"}


def start_under_slurm(argv):
    """Two nodes of one task each, as `srun` would start them."""
    job = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    job |= ON_CPU | {"SLURM_JOB_NAME": "train", "SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return [start([*argv, "--num_nodes", "2"], SLURM_PROCID=rank, SLURM_NODEID=rank, **job) for rank in "01"]


def exit_codes(processes):
    for process in processes:
        process.join(120)
        process.kill()
    return [process.exitcode for process in processes]


def assert_same_run(run, expected):
    for key in ("loss", "loss/prose", "grad_norm", "val_loss", "lr"):
        assert column(run, key) == pytest.approx(column(expected, key), abs=1e-4)
    assert_same_weights(run / "final", expected / "final", tolerance=2e-3)


@pytest.mark.parametrize(
    ("shard", "tied", "optimizer"), [(False, True, "Muon"), (True, False, "Muon"), (True, True, "AdamW")]
)
def test_a_run_moves_between_one_device_and_two(trainer, shard, tied, optimizer):
    options = {"train": {"tie_embeddings": tied, "micro_batch_size": 2}, "optimizer": optimizer}
    spread = {"stage_args": {"shard": shard, "activation_checkpointing": tied}} | options
    assert exit_codes(start_under_slurm(trainer.argv("run", "--train.max_steps", 3, **spread))) == [0, 0]
    trainer("run", "--train.max_steps", 6, **options)
    assert exit_codes(start_under_slurm(trainer.argv(**spread))) == [0, 0]
    run = trainer.folder / "run"
    assert [(launch["devices"], launch["sharded"]) for launch in record(run)["launches"]] == [
        (2, shard),
        (1, False),
        (2, shard),
    ]
    assert_same_run(run, trainer("expected", **options))


def test_sft_on_two_devices_where_one_runs_out_of_rows(trainer, corpus):
    blocks = trainer.job(stage="SFT", stage_args=(sources := {"sources": {str(corpus / "chat"): 1}})).batches.sizes[0]
    half = int(blocks) // 2 - 1  # the second step has two or three rows, and validation fewer than one micro-batch
    options = {"stage": "SFT", "stage_args": sources, "train": {"global_batch_size": 2 * half, "micro_batch_size": 1}}
    assert exit_codes(start_under_slurm(trainer.argv(**options))) == [0, 0]
    expected = trainer("expected", **options)
    for key in ("loss", "grad_norm", "val_loss"):
        assert column(trainer.folder / "run", key) == pytest.approx(column(expected, key), abs=1e-4)


def test_a_signal_to_one_device_saves_and_stops_all(trainer):
    processes, run = (
        start_under_slurm(trainer.argv(steps=100_000, train={"save_interval": 10**6})),
        trainer.folder / "run",
    )
    wait_for_step(processes[0], run, 2)
    os.kill(processes[1].pid, signal.SIGTERM)
    assert exit_codes(processes) == [143, 0]
    assert (run / f"step-{column(run, 'step')[-1]:08d}").is_dir()


def test_a_refusal_on_the_first_device_ends_all(trainer):
    assert exit_codes(start_under_slurm(trainer.argv(resume=True))) == [1, 0]


@pytest.mark.parametrize(("tasks", "devices"), [("1", 2), ("2", 1)])
def test_a_launcher_that_would_leave_devices_idle_is_refused(trainer, monkeypatch, tasks, devices):
    monkeypatch.setenv("SLURM_NTASKS", tasks)
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", tasks)
    monkeypatch.setenv("SLURM_JOB_NAME", "train")
    with pytest.raises(UserError, match=f"starts {tasks} processes"):
        trainer(devices=devices)


def test_two_processes_from_the_real_command(trainer, unbroken):
    command = [sys.executable, "-m", "litgpt", "pretrain", *trainer.argv(devices=2)]
    subprocess.run(command, env=os.environ | ON_CPU, check=True, timeout=300)
    assert record(trainer.folder / "run")["launches"][0]["devices"] == 2
    assert_same_run(trainer.folder / "run", unbroken)


def test_two_nodes_under_torchrun(trainer, unbroken):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    command = [f"--master-port={free_port()}", "-m", "litgpt", "pretrain", *trainer.argv(num_nodes=2)]
    nodes = [subprocess.Popen([*torchrun, f"--node-rank={rank}", *command], env=os.environ | ON_CPU) for rank in "01"]
    assert [node.wait(300) for node in nodes] == [0, 0]
    assert_same_run(trainer.folder / "run", unbroken)


def test_accumulation_counts_nodes_and_only_a_large_model_is_sharded(trainer):
    recipe = read_recipe(trainer.argv(devices=2, num_nodes=2, train={"micro_batch_size": 16}))
    assert micro_batch_size(recipe, global_batch_size=32) == 8
    assert not is_sharded(recipe, parameters=10**8) and is_sharded(recipe, parameters=10**12)


def test_training_from_s3(trainer, corpus, unbroken):
    server_module, s3fs = pytest.importorskip("moto.server"), pytest.importorskip("s3fs")
    server = server_module.ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    try:
        store = s3fs.S3FileSystem(key="test", secret="test", endpoint_url=(url := f"http://127.0.0.1:{port}"))
        store.mkdir("shards")
        for name in ("code", "prose"):
            store.put(str(corpus / name), f"shards/{name}", recursive=True)
        argv = trainer.argv(stage_args={"sources": {"s3://shards/code": 2, "s3://shards/prose": 1}}, tokenizer_dir=None)
        process = start(argv, AWS_ENDPOINT_URL=url, AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
        assert exit_codes([process]) == [0]
    finally:
        server.stop()
    assert_same_weights(trainer.folder / "run/final", unbroken / "final")
