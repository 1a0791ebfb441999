import shutil

import pytest

from litkiln.errors import UserError

pytest.importorskip("datatrove")

SLURM = {"kind": "slurm", "options": {"partition": "cpu", "time": "00:10:00"}}


def assert_equals_one_process(shop, executor):
    source = {"path": [str(shop.write(f"{seed}.jsonl", shop.texts(200, seed))) for seed in range(2)]}
    shop.prepare_config(source, executor={"workers": 1})
    expected = shop.contents(shop.out)
    shutil.rmtree(shop.out)
    shop.prepare_config(source, executor=executor)
    assert shop.contents(shop.out) == expected


def test_ray_writes_what_one_process_does(shop, small_tasks, ray_cluster, capsys):
    assert_equals_one_process(shop, {"kind": "ray", "options": {"mem_per_cpu_gb": 0.1}})
    assert "Running 2 tasks on ray" in capsys.readouterr().err


def test_slurm_writes_what_one_process_does(shop, small_tasks, slurm, capsys):
    assert_equals_one_process(shop, SLURM)
    assert "Running 2 tasks on slurm" in capsys.readouterr().err


def test_failures_on_a_cluster_reach_the_user(shop, slurm):
    source = {"path": str(shop.write("a.jsonl", '{"text": "a"}\n{'))}
    with pytest.raises(UserError, match=r"a\.jsonl, line 2"):
        shop.prepare_config(source, executor=SLURM)
    with pytest.raises(UserError, match=r"executor\.options.*'partition'"):
        shop.prepare_config(source, executor={"kind": "slurm"})
    shop.write("bin/srun", "#!/bin/sh\nexit 137")
    with pytest.raises(UserError, match="1 of 1 tasks did not finish"):
        shop.prepare_config(source, executor=SLURM)
