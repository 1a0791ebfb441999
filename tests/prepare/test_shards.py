import json
import random
import shutil

import fsspec
import numpy as np
import pytest

from litkiln.errors import UserError
from prepare.shards import Shards
from prepare.tokenizer import load_tokenizer
from prepare.writer import PartWriter, claimed, publish


def write(shop, tokens, dtype, parts=3):
    with claimed(shop.out) as work:
        for number, share in enumerate(np.array_split(tokens, parts)):
            part = PartWriter(work / str(number), dtype)
            part.add("train", share, [number])
            part.close()
        publish(shop.out, [work / str(number) for number in range(parts)], load_tokenizer(shop.tokenizer))


@pytest.mark.parametrize("store", ["disk", "remote"])
def test_windows_cross_chunk_borders(shop, monkeypatch, store):
    monkeypatch.setattr("prepare.writer.CHUNK_TOKENS", 97)
    tokens, location, rng = np.arange(69_500, 70_500), shop.out, random.Random(0)
    write(shop, tokens, np.int32)
    if store == "remote":
        location = f"memory://{shop.folder.name}/copy"
        fsspec.filesystem("memory").put(str(shop.out), location, recursive=True)
    stream = Shards(location).train
    assert len(stream) == 1000 and len(stream.paths) > 10
    for length in (1, 97, 98, 300, 1000):
        starts = [0, 1000 - length, *(rng.randrange(1001 - length) for _ in range(20))]
        windows = stream.windows(starts, length)
        assert windows.dtype == np.int64
        assert (windows == tokens[np.add.outer(starts, np.arange(length))]).all()
    for start in (-1, 991):
        with pytest.raises(IndexError):
            stream.windows([start], 10)


def test_an_id_that_does_not_fit_is_never_wrapped(shop):
    with pytest.raises(ValueError, match="do not fit uint16"):
        write(shop, np.array([1, 2, 151643]), np.uint16)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32])
def test_litdata_reads_every_type(shop, dtype):
    from litdata import StreamingDataset, TokensLoader

    tokens = np.iinfo(dtype).max - np.arange(600)
    write(shop, tokens, dtype)
    blocks = StreamingDataset(str(shop.out / "train"), item_loader=TokensLoader(block_size=30))
    assert np.concatenate([np.asarray(block) for block in blocks]).tolist() == tokens.tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_stock_litgpt_reads_a_full_epoch_of_what_two_workers_wrote(shop, small_tasks):
    from litgpt.data import LitData

    inputs = [shop.write(f"{seed}.jsonl", shop.texts(60, seed)) for seed in range(6)]
    shards = shop.prepare(*inputs, "--workers", 2, "--val-fraction", 0.1)
    data = LitData(shop.out, split_names=("train", "val"), num_workers=2)
    data.connect(batch_size=4, max_seq_length=31)
    for loader, stream in ((data.train_dataloader(), shards.train), (data.val_dataloader(), shards.val)):
        blocks = {tuple(block) for block in stream.windows(range(0, len(stream) - 31, 32), 32).tolist()}
        seen = [tuple(block) for batch in loader for block in batch.long().tolist()]
        # Small parts are merged into one chunk, so all that litdata drops is each worker's last, partial batch.
        assert set(seen) <= blocks and len(set(seen)) == len(seen) > len(blocks) - 8


def test_a_damaged_folder_is_refused(shop):
    shop.prepare(shop.write("a.jsonl", shop.texts(50)))
    chunk = next((shop.out / "train").glob("chunk-*")).relative_to(shop.out)
    newer = json.dumps(Shards(shop.out).manifest | {"format_version": 99})
    damages = [
        ("does not exist", shutil.rmtree),
        ("unfinished", lambda folder: (folder / "manifest.json").unlink()),
        ("damaged", lambda folder: (folder / "manifest.json").write_text("{")),
        ("newer", lambda folder: (folder / "manifest.json").write_text(newer)),
        ("has 5 bytes", lambda folder: (folder / chunk).write_bytes(b"12345")),
        ("incomplete", lambda folder: (folder / chunk).unlink()),
    ]
    for number, (message, damage) in enumerate(damages):
        folder = shutil.copytree(shop.out, shop.folder / str(number))
        damage(folder)
        with pytest.raises(UserError, match=message):
            Shards(folder)


def test_a_reader_never_mistakes_new_shards_for_the_ones_it_opened(shop):
    old = shop.prepare(shop.write("a.jsonl", shop.texts(50)))
    shop.prepare(shop.write("a.jsonl", shop.texts(80, seed=1)))
    with pytest.raises(UserError, match="prepared anew"):
        old.train.windows([0], 8)


def test_validation_documents_that_another_source_trains_on_are_counted(shop):
    texts = shop.texts(300)
    wide = shop.prepare(shop.write("a.jsonl", texts), "--val-fraction", 0.3, out="wide")
    narrow = shop.prepare(shop.write("b.jsonl", texts[:200]), "--val-fraction", 0.1, out="narrow")
    leaked = set(shop.documents(wide, "val")) & set(shop.documents(narrow, "train"))
    assert wide.val_documents_trained_on_by(narrow) == len(leaked) > 0
    assert narrow.val_documents_trained_on_by(wide) == 0
    assert not set(shop.documents(narrow, "val")) & set(shop.documents(wide, "train"))
