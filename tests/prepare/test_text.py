import errno
import gzip
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from itertools import accumulate

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from litkiln.settings import config_hub_path, read_settings
from prepare import bpe, stdlib, text, writer
from prepare.command import main
from prepare.config import Corpus
from prepare.shards import Shards
from prepare.tokenizer import load_tokenizer


@pytest.fixture
def files_read(monkeypatch):
    names, read_documents = [], text.read_documents

    def spy(files, *rest):
        names.extend(file.name.rpartition("/")[2] for file in files)
        return read_documents(files, *rest)

    monkeypatch.setattr(text, "read_documents", spy)
    return names


def test_each_document_is_its_text_and_one_eos_or_is_counted(shop):
    kept = [*shop.texts(100), "ends in the EOS string <|end|>", "<|user|> starts with a chat token"]
    path = shop.write("a.jsonl", [*kept, "", None, " \n", "tiny", "long " * 500])
    shards = shop.prepare_config({"path": str(path), "min_chars": 5, "max_chars": 2000}, val_fraction=0.2)
    assert sorted(shop.documents(shards)) == sorted(kept)
    assert shards.manifest["dropped"] == {"empty": 3, "too_short": 1, "too_long": 1}
    assert shards.manifest["tokenizer"]["fingerprint"] == load_tokenizer(shop.tokenizer).fingerprint
    for split, counts in shards.manifest["splits"].items():
        texts = shop.documents(shards, split)
        assert (counts["documents"], counts["bytes"]) == (len(texts), len("".join(texts).encode()))
        assert counts["tokens"] == len(getattr(shards, split))


def test_validation_documents_and_their_copies_are_never_trained_on(shop):
    texts = shop.texts(400)
    inputs = shop.write("a.jsonl", texts), shop.write("b.jsonl", [f"{text}\n" for text in reversed(texts)])
    shards = shop.prepare(*inputs, "--val-fraction", 0.1)
    train, val = ({text.strip() for text in shop.documents(shards, split)} for split in ("train", "val"))
    assert not train & val and 20 < len(val) < 60


def test_a_tiny_corpus_still_holds_a_document_out(shop):
    shards = shop.prepare(shop.write("a.jsonl", ["one", "two", "three"] * 2), "--val-fraction", 1e-6)
    train, val = shop.documents(shards, "train"), shop.documents(shards, "val")
    assert (len(train), len(val)) == (4, 2) and not set(train) & set(val)
    with pytest.raises(UserError, match="too few different documents"):
        shop.prepare(shop.write("a.jsonl", ["one", "one"]))
    assert len(shop.prepare(shop.folder / "a.jsonl", "--val-fraction", 0).val) == 0


@pytest.mark.parametrize("count", [40, 2000])
def test_one_text_file_gives_both_splits(shop, count):
    paragraphs = shop.texts(count)
    shards = shop.prepare(shop.write("book.txt", "\n\n".join(paragraphs)))
    train, val = ("\n\n".join(shop.documents(shards, split)).split("\n\n") for split in ("train", "val"))
    assert sorted(filter(None, train + val)) == sorted(paragraphs)
    assert 0 < len(val) < len(train) / 4


def test_a_folder_of_source_files(shop):
    sources = [f"x = {number}\n" * 3000 for number in range(12)]
    for number, source in enumerate(sources):
        shop.write(f"repo/{'sub/' * (number % 2)}{number}.py", source)
    for name, content in {".git/config": "no", "logo.png": b"\x89PNG\0", "package.json": '{"name": "x"}'}.items():
        shop.write(f"repo/{name}", content)
    (shop.folder / "repo/sub/loop").symlink_to(shop.folder / "repo")
    for out in ("repo/shards", "repo/again"):  # prepared data is never input
        shards = shop.prepare(shop.folder / "repo", out=out)
        assert sorted(shop.documents(shards)) == sorted(sources)
        assert shards.manifest["dropped"] == {"file_not_utf8_text": 1, "file_without_the_column": 1}
    shop.write("repo/notes.txt", b"caf\xe9")
    with pytest.raises(UserError, match=r"notes\.txt, line 1 is not UTF-8"):
        shop.prepare(shop.folder / "repo")


def test_a_folder_or_glob_of_tables_is_read_in_order_and_once(shop):
    for number in (1, 2, 10):
        shop.write(f"set/part-{number}.jsonl", [f"document {number}"])
    shop.write("set/README.md", "About this data set")
    shop.write("set/dataset_info.json", "{}")
    for inputs in (["set"], ["set/*.jsonl"], ["set/**"], ["set/part-1.jsonl", "set"]):
        shards = shop.prepare(*(shop.folder / name for name in inputs), "--val-fraction", 0)
        assert shop.documents(shards) == ["document 1", "document 2", "document 10"]
    with pytest.raises(UserError, match="has no column 'body'"):
        shop.prepare(shop.folder / "set", "--column", "body")
    for name in ("missing.jsonl", "set/*.csv"):
        with pytest.raises(UserError, match="no such file"):
            shop.prepare(shop.folder / name)


def test_ids_above_65535_survive(shop, shared_data):
    folder = shared_data / "tokenizers" / "qwen2.5"
    tokenizer = load_tokenizer(folder)
    path = shop.write("a.jsonl", [tokenizer.decode([70_000])])
    shards = shop.prepare(path, "--tokenizer", folder, "--val-fraction", 0)
    assert shards.train.windows([0], 2).tolist() == [[70_000, 151_643]]


def test_every_real_text_file_prepares(shop, shared_data):
    for path in sorted((shared_data / "text").iterdir()):
        column = "code" if "codesearchnet" in path.name else "text"
        documents = shop.documents(shop.prepare(path, "--column", column))
        if path.suffix == ".parquet":
            assert sorted(documents) == sorted(pq.read_table(path)["text"].to_pylist())
        elif ".txt" in path.name:
            assert Counter("".join(documents).split()) == Counter(gzip.decompress(path.read_bytes()).decode().split())
        else:
            rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
            assert sorted(documents) == sorted(row[column] for row in rows if row[column].strip())


@pytest.mark.parametrize("unit", ["bytes", "tokens"])
def test_a_budget_stops_at_the_document_that_fills_it(shop, small_tasks, files_read, unit):
    files = [shop.texts(count, seed) for seed, count in enumerate([20, 20, 60, 5, 20, 20, 20, 20, 20])]
    paths = [str(shop.write(f"{number}.jsonl", texts)) for number, texts in enumerate(files)]
    texts, tokenizer = [text for texts in files for text in texts], load_tokenizer(shop.tokenizer)
    costs = [len(t.encode()) if unit == "bytes" else len(tokenizer.encode([t])[0]) + 1 for t in texts]
    totals = list(accumulate(costs))
    for budget, count in ((1, 1), (totals[19], 20), (totals[19] + 1, 21), (totals[110] - 1, 111)):
        shards = shop.prepare_config({"path": paths, f"max_{unit}": budget}, val_fraction=0)
        assert shop.documents(shards) == texts[:count]
    assert "6.jsonl" not in files_read


def test_a_budget_holds_when_later_files_yield_more_than_the_first(shop, small_tasks):
    texts = shop.texts(100)
    paths = [shop.write("0.jsonl", [texts[0], *[""] * 5000])]
    paths += [shop.write(f"{start}.jsonl", texts[start : start + 10]) for start in range(1, 100, 10)]
    budget = len("".join(texts[:35]).encode())
    shards = shop.prepare_config({"path": list(map(str, paths)), "max_bytes": budget}, val_fraction=0)
    assert shop.documents(shards) == texts[:35]


def test_workers_change_nothing_and_are_gone_at_the_end(shop, small_tasks):
    inputs = [shop.write(f"{seed}.jsonl", shop.texts(50, seed)) for seed in range(5)]
    shop.prepare(*inputs, "--workers", 1, out="one")
    shop.prepare(*inputs, "--workers", 3, out="three")
    assert multiprocessing.active_children() == []
    assert shop.contents(shop.folder / "one") == shop.contents(shop.folder / "three")
    with pytest.raises(UserError, match=r"bad\.jsonl, line 1"):
        shop.prepare(shop.write("bad.jsonl", "{"), *inputs, "--workers", 2)
    assert multiprocessing.active_children() == []


def test_a_rerun_reads_nothing_unless_something_changed(shop, files_read):
    path = shop.write("a.jsonl", shop.texts(100))
    fingerprints = [shop.prepare(path).manifest["fingerprint"]]
    files_read.clear()
    shop.prepare(path)
    assert files_read == []

    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"kiln", b"oven"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    bpe.train_bpe(iter(shop.texts(9)), bpe.NewTokenizer(vocab_size=270)).save(shop.folder / "other")
    for options in ([], ["--val-fraction", 0.5], ["--tokenizer", shop.folder / "other"], ["--max-tokens", "1e3"]):
        fingerprints.append(shop.prepare(path, *options).manifest["fingerprint"])
    assert len(set(fingerprints)) == 5

    next((shop.out / "train").glob("chunk-*")).write_bytes(b"")
    assert shop.prepare(path, "--max-tokens", 1000).manifest["fingerprint"] == fingerprints[-1]


def test_the_fingerprint_is_of_the_content_and_not_of_its_path_or_form(shop):
    texts = shop.texts(50)
    pq.write_table(pa.table({"text": texts}), shop.folder / "b.parquet")
    first, second = shop.prepare(shop.write("a.jsonl", texts)), shop.prepare(shop.folder / "b.parquet", out="other")
    assert first.manifest["fingerprint"] == second.manifest["fingerprint"]


def test_a_killed_run_leaves_no_worker_and_continues_from_the_last_finished_input(shop, small_tasks, files_read):
    inputs = [shop.write(f"{seed}.jsonl", shop.texts(300 if seed < 2 else 3000, seed)) for seed in range(12)]
    script = "import prepare.sources as s; s.TASK_BYTES = 1; from litkiln.cli import main; main()"
    options = ["--tokenizer", shop.tokenizer, "--out", shop.out, "--workers", "2"]
    with psutil.Popen([sys.executable, "-c", script, "prepare", *inputs, *options], stderr=subprocess.DEVNULL) as run:
        while not any(shop.out.glob(".work/[!.]*/part.json")):
            assert run.poll() is None
            time.sleep(0.005)
        workers = run.children()
        run.kill()
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        time.sleep(0.01)
    with pytest.raises(UserError, match="unfinished"):
        Shards(shop.out)

    shop.prepare(*inputs, "--workers", 1)
    assert 0 < len(files_read) < len(inputs)
    shop.prepare(*inputs, "--workers", 1, out="unbroken")
    assert shop.contents(shop.out) == shop.contents(shop.folder / "unbroken")


def test_a_disk_that_fills_at_any_write_keeps_the_old_shards_whole(shop, monkeypatch):
    old = shop.documents(shop.prepare(shop.write("old.jsonl", shop.texts(20)), "--val-fraction", 0.3))
    path, fsync = shop.write("new.jsonl", shop.texts(20, seed=1)), os.fsync

    def filling(descriptor):
        if next(writes_left) == 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    for room in range(100):
        writes_left = iter(range(room, -100, -1))
        try:
            new = shop.prepare(path, "--val-fraction", 0.3)
            break
        except OSError as error:
            assert "The disk is full" in str(error)
            assert shop.documents(Shards(shop.out)) == old
    assert room > 5 and sorted(shop.documents(new)) == sorted(shop.texts(20, seed=1))


def test_inputs_and_other_peoples_folders_are_never_changed(shop):
    inputs = [shop.write(f"{name}/a.jsonl", shop.texts(20)) for name in ("here", "there/deep")]
    shop.write("theirs/train/notes.txt", "mine")
    before = shop.contents(shop.folder)
    for out in ("theirs", "here", "here/a.jsonl"):
        with pytest.raises(UserError, match="litkiln did not write"):
            shop.prepare(*inputs, out=out)
    assert shop.contents(shop.folder) == before
    shop.prepare(*inputs)
    inside = shop.write("out/train/mine.jsonl", shop.texts(20))
    with pytest.raises(UserError, match="inside the output folder"):
        shop.prepare(inside)
    assert inside.exists() and before.items() <= shop.contents(shop.folder).items()


def test_two_commands_cannot_write_one_folder(shop):
    command = [sys.executable, "-c", "from litkiln.cli import main; main()", "prepare", shop.write("a.txt", "a")]
    with writer.claimed(shop.out):
        run = subprocess.run([*command, "--tokenizer", shop.tokenizer, "--out", shop.out], capture_output=True)
    assert run.returncode == 1 and run.stderr.startswith(b"error: Another process is writing")


def test_a_tokenizer_is_trained_once_on_training_text_in_the_mixs_ratio(shop, monkeypatch):
    samples, train_bpe = [], bpe.train_bpe

    def spy(texts, settings):
        samples.append([])
        return train_bpe((samples[-1].append(text) or text for text in texts), settings)

    monkeypatch.setattr(bpe, "train_bpe", spy)
    sources = {
        name: {"path": str(shop.write(f"{name}.jsonl", shop.texts(1000, seed))), "max_bytes": budget}
        for seed, (name, budget) in enumerate({"s": 300_000, "t": 100_000}.items())
    }
    settings = {"tokenizer": {"vocab_size": 300, "sample_bytes": 40_000}, "val_fraction": 0.3, "sources": sources}
    shards = shop.prepare_config(None, **settings)
    sizes = [sum(len(text.encode()) for text in samples[0] if text.startswith(f"{seed}.")) for seed in (0, 1)]
    assert sizes == pytest.approx([30_000, 10_000], abs=500)
    assert not set(samples[0]) & set(shop.documents(shards, "val"))
    assert load_tokenizer(shop.out / "tokenizer").fingerprint == shards.manifest["tokenizer"]["fingerprint"]
    shop.prepare_config(None, **settings)
    assert len(samples) == 1
    shop.write("t.jsonl", shop.texts(1000, seed=2))
    shop.prepare_config(None, **settings)
    assert len(samples) == 2
    shop.write("t.jsonl", '{"text": "a"}\n{')
    with pytest.raises(UserError, match=r"t\.jsonl, line 2"):
        shop.prepare_config(None, **settings | {"tokenizer": {"vocab_size": 300}})


def test_a_tokenizer_is_trained_from_the_command_line(shop, files_read):
    texts = shop.texts(200)
    argv = [str(shop.write("a.jsonl", texts)), "--out", str(shop.out), "--val-fraction", "0.2", "--vocab-size"]
    for size, reads in ((280, 1), (280, 1), (290, 2)):
        main([*argv, str(size)])
        assert (load_tokenizer(shop.out / "tokenizer").vocab_size, len(files_read)) == (size, reads)
        assert sorted(shop.documents(Shards(shop.out))) == sorted(texts)


def test_the_demo_corpus(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    main(["--config", str(config_hub_path("prepare", "demo.yaml"))])
    code, prose = Shards("data/demo/code"), Shards("data/demo/prose")
    assert load_tokenizer("data/demo/tokenizer").vocab_size == 4096
    assert min(len(code.val), len(prose.val)) > 5000
    assert not any(
        "-packages" in str(path.relative_to(stdlib.sysconfig.get_path("stdlib"))) for path in stdlib._modules()
    )
    docstring = "Serialize ``obj`` to a JSON formatted ``str``."
    assert docstring in "".join(shop.documents(prose)) and docstring not in "".join(shop.documents(code))


def test_the_shipped_corpora_parse_and_write_to_different_folders():
    paths = [path for path in config_hub_path("prepare").iterdir() if not path.name.startswith("curate-")]
    corpora = {path.stem: read_settings(path, Corpus) for path in paths}
    folders = [corpus.out / name for corpus in corpora.values() if corpus.sft is None for name in corpus.sources]
    assert len(set(folders)) == len(folders)
    assert len({source.urls_matching for source in corpora["dolma"].sources.values()}) == 7
    with pytest.raises(UserError, match="needs another name"):
        replace(corpora["demo"], sources={"../up": corpora["demo"].sources["code"]})


@pytest.mark.parametrize(
    "command",
    [
        "prepare --tokenizer TOKENIZER",
        "prepare --sft --decontaminate none --tokenizer TOKENIZER",
        "curate --skip language,classifier,decontaminate",
    ],
)
def test_a_url_as_the_output_is_refused(command, shop, workshop_tokenizer, monkeypatch):
    file = shop.write("a.jsonl", shop.texts(20))
    monkeypatch.chdir(shop.folder)
    with pytest.raises(SystemExit, match="must be a folder on a disk"):
        litkiln([*command.replace("TOKENIZER", str(workshop_tokenizer)).split(), str(file), "--out", "s3://a/b"])
    assert not (shop.folder / "s3:").exists()
