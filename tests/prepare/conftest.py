import json
import os
import random
import shutil
import sys
import tempfile

import numpy as np
import pytest

from prepare.bpe import train_bpe
from prepare.command import main
from prepare.config import NewTokenizer
from prepare.shards import Shards
from prepare.tokenizer import load_tokenizer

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


class Workshop:
    """Writes inputs, runs `litkiln prepare` on them, and reads the documents back."""

    def __init__(self, folder, tokenizer):
        self.folder, self.tokenizer, self.out = folder, tokenizer, folder / "out"

    @staticmethod
    def texts(count, seed=0):
        rng = random.Random(seed)
        words = "the a kiln fires clay slowly and glaze cools über 日本 1984 def return".split(" ")  # noqa: SIM905
        return [f"{seed}.{number} " + " ".join(rng.choices(words, k=rng.randint(5, 60))) for number in range(count)]

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps({"text": text}) + "\n" for text in content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def prepare(self, *arguments, out=None):
        out = self.folder / out if out else self.out
        main(["--tokenizer", str(self.tokenizer), "--out", str(out), *map(str, arguments)])
        return Shards(out)

    def prepare_config(self, source, **settings):
        corpus = {"out": str(self.out), "tokenizer": str(self.tokenizer), "sources": {"s": source}, **settings}
        main(["--config", str(self.write("corpus.yaml", json.dumps(corpus)))])
        return Shards(self.out / "s")

    @staticmethod
    def documents(shards, *splits):
        tokenizer, texts = load_tokenizer(f"{shards.location}/tokenizer"), []
        for stream in (getattr(shards, split) for split in splits or ("train", "val")):
            ids = stream.windows([0], len(stream))[0]
            *pieces, rest = np.split(ids, np.flatnonzero(ids == tokenizer.eos_id) + 1)
            assert len(rest) == 0
            texts += [tokenizer.decode(piece[:-1]) for piece in pieces]
        return texts

    @staticmethod
    def contents(folder):
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def workshop_tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    train_bpe(iter(Workshop.texts(200)), NewTokenizer(vocab_size=320, pii_tokens=True)).save(folder)
    return folder


@pytest.fixture
def shop(tmp_path, workshop_tokenizer):
    return Workshop(tmp_path, workshop_tokenizer)


@pytest.fixture
def small_tasks(monkeypatch):
    """Every input file is a task of its own, as large ones are."""
    monkeypatch.setattr("prepare.sources.TASK_BYTES", 1)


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
