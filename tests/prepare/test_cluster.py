import os
import shutil
import sys
import tempfile

import pytest

from litkiln.errors import UserError

pytest.importorskip("datatrove")

# Runs an array job's tasks one by one. The batch script, and all that it starts, is datatrove's real code.
SBATCH = r"""
import os, re, subprocess, sys
script = open(sys.argv[-1]).read()
assert "#SBATCH --wait\n" in script and "#SBATCH --partition=cpu\n" in script
codes = [
    subprocess.run(["bash", sys.argv[-1]], stdout=sys.stderr, cwd="/",
                   env=os.environ | {"SLURM_ARRAY_TASK_ID": str(task), "SLURM_NODELIST": "localhost"}).returncode
    for task in range(int(re.search(r"--array=0-(\d+)", script)[1]) + 1)
]
print("Submitted batch job 1")
sys.exit(max(codes))
"""
SLURM = {"kind": "slurm", "options": {"partition": "cpu", "time": "00:10:00"}}


@pytest.fixture
def slurm(shop, monkeypatch):
    programs = {"sbatch": f"#!{sys.executable}{SBATCH}", "scontrol": "#!/bin/sh\necho localhost"}
    for name, program in (programs | {"srun": '#!/bin/sh\nshift 3\nexec "$@"'}).items():
        shop.write(f"bin/{name}", program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{shop.folder / 'bin'}:{os.environ['PATH']}")


@pytest.fixture
def ray_cluster(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for loopback alone
    ray = pytest.importorskip("ray")
    # That process asks the cloud's metadata service where it is and reports home, even with usage statistics off.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    folder = tempfile.mkdtemp()  # short, for the names of Ray's sockets
    ray.init("local", num_cpus=2, num_gpus=0, object_store_memory=100 << 20, include_dashboard=False, _temp_dir=folder)
    assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
    yield
    ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)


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
