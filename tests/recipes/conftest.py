import json
import random
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import yaml

from litkiln.cli import main as litkiln
from tests.recipes.harness import Trainer


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Real code and prose in small documents, and conversations of very unequal length."""
    folder = tmp_path_factory.mktemp("corpus")
    modules = [Path(sysconfig.get_path("stdlib"), name).read_text() for name in ("argparse.py", "inspect.py")]
    for name, texts in (("code", modules), ("prose", topics.values())):
        documents = [part for text in texts for part in text.split("\n\n") if len(part) > 80][:1500]
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    sources = {name: {"path": str(folder / f"{name}.jsonl")} for name in ("code", "prose")}
    settings = {"out": str(folder), "tokenizer": {"vocab_size": 512}, "val_fraction": 0.05, "sources": sources}
    (folder / "corpus.yaml").write_text(yaml.safe_dump(settings))
    litkiln(["prepare", "--config", str(folder / "corpus.yaml")])

    rng = random.Random(0)
    rows = [{"instruction": f"{n}?", "output": "the " * rng.choice([1, 2, 5, 14]) + "end"} for n in range(120)]
    (folder / "chat.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = f"--sft --tokenizer {folder}/tokenizer --out {folder}/chat --block-size 32 --val-fraction 0.1"
    litkiln(["prepare", str(folder / "chat.jsonl"), *options.split(), "--decontaminate", "none"])
    return folder


@pytest.fixture
def trainer(corpus, tmp_path):
    return Trainer(corpus, tmp_path)


@pytest.fixture(scope="session")
def unbroken(corpus, tmp_path_factory):
    """The default recipe's twelve steps, for other runs to be compared with or to start from."""
    return Trainer(corpus, tmp_path_factory.mktemp("unbroken"))()
