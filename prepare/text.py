"""One source of text to a prepared folder: read, hash, encode and write, a part at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any

import numpy as np

from litkiln.errors import UserError
from litkiln.files import remove_folder
from litkiln.progress import Progress, say
from prepare.attempts import attempt, remove_unfinished, unfinished_bytes
from prepare.config import Corpus, Source
from prepare.documents import piece_size, read_documents, reasons
from prepare.executors import Executor, cores, run_tasks
from prepare.shards import FORMAT_VERSION, SPLITS, val_threshold
from prepare.sources import InputFile, Inputs, group, list_inputs
from prepare.tokenizer import Tokenizer, load_tokenizer
from prepare.writer import PartWriter, claimed, digest, is_current, publish, read_part

Batch = tuple[list[str], np.ndarray]  # texts and their hashes

# A process must load the tokenizer before it helps. On less input than this, threads of one process are quicker.
BYTES_PER_PROCESS = 128 << 20
BATCH_CHARS = 1 << 21
BATCH_DOCUMENTS = 1 << 13
MAX_INPUTS_LISTED = 1000

_tokenizers: dict[str, Tokenizer] = {}  # by fingerprint, so that a worker loads one once and not for every task


@dataclass
class Task:
    files: list[InputFile]
    source: Source
    piece_chars: int
    threshold: int  # hashes below it are for validation
    budget: int | None  # bytes or tokens, whichever the source limits, at which to stop
    tokenizer: str  # its fingerprint; its files are in the work folder
    work: Path

    @cached_property
    def folder(self) -> Path:
        return self.work / digest([describe(self.files, self.source), self.piece_chars, self.threshold, self.tokenizer])


def describe(files: list[InputFile], source: Source) -> list[Any]:
    """All about a source that decides its documents."""
    rules = {key: value for key, value in asdict(source).items() if key not in ("path", "share", "license")}
    return [FORMAT_VERSION, rules, [(file.name, file.version, file.format) for file in files]]


def prepare_text(corpus: Corpus, name: str, tokenizer: Tokenizer) -> None:
    source, out = corpus.sources[name], corpus.out / name
    with claimed(out) as work:
        inputs = list_inputs(source, out)
        key = digest([describe(inputs.files, source), inputs.origin, corpus.val_fraction, tokenizer.fingerprint])
        if is_current(out, key):
            say(f"{out} is up to date.")
            return
        files = document_files(inputs, source, out)
        tokenizer.save(work / tokenizer.fingerprint)
        _tokenizers.clear()
        _tokenizers[tokenizer.fingerprint] = tokenizer

        threshold, budget = val_threshold(corpus.val_fraction), source.max_bytes or source.max_tokens
        piece_chars = piece_size(files, corpus.val_fraction)
        settings = (source, piece_chars, threshold, budget, tokenizer.fingerprint, work.absolute())
        tasks = [Task(run, *settings) for run in group(files)]
        parts = _write_parts(tasks, corpus.executor, str(out))
        if threshold and _total(parts, "train") and not _total(parts, "val"):
            # So few documents that none fell below the threshold: raise it just past the lowest.
            threshold = min(part["lowest_hash"] for part in parts) + 1
            tasks = [replace(task, threshold=threshold) for task in tasks]
            parts = _write_parts(tasks, corpus.executor, str(out))

        tasks = tasks[: len(parts)]
        dropped = sum((Counter(part["dropped"]) for part in parts), Counter(inputs.dropped))
        _check_splits(parts, source, dropped)
        read = [file for task in tasks for file in task.files]
        manifest = publish(
            out,
            [task.folder for task in tasks],
            tokenizer,
            kind="text",
            key=key,
            val_fraction=corpus.val_fraction,
            val_threshold=threshold,
            source=inputs.origin,
            dropped=dict(dropped),
            input_files=len(read),
            inputs=[{"name": file.name, "size": file.size} for file in read[:MAX_INPUTS_LISTED]],
        )
    counts = [f"{s} {manifest['splits'][s]['tokens']:,} tokens in {_total(parts, s):,} documents" for s in SPLITS]
    say(f"{out}: {'; '.join(counts)}{f'; dropped {reasons(dropped)}' if dropped else ''}.")
    if budget and (used := sum(part["used"] for part in parts)) < budget:
        unit = "bytes" if source.max_bytes else "tokens"
        say(f"{out}: the input ended at {used:,} of the {budget:,} {unit} asked for.")


def document_files(inputs: Inputs, source: Source, out: Path) -> list[InputFile]:
    """The files that hold the text: the inputs themselves, unless their rows only name it."""
    if source.blobs is None:
        return inputs.files
    from prepare.blobs import list_blobs

    return list_blobs(inputs, source.blobs, out)


def write_part(task: Task) -> dict[str, Any]:
    """What one worker does. A part that an earlier run finished is kept, if it stopped where this task would."""
    while not ((part := read_part(task.folder)) and _fits(part, task.budget)):
        if task.tokenizer not in _tokenizers:
            _tokenizers[task.tokenizer] = load_tokenizer(task.work / task.tokenizer)
        remove_folder(task.folder)
        with attempt(task.folder) as folder:
            _encode(task, _tokenizers[task.tokenizer], folder)
    for file in task.files if not part["stopped_at"] else ():  # the last part may be cut again, to the exact budget
        file.discard()
    return part


def _fits(part: dict[str, Any], budget: int | None) -> bool:
    return part["stopped_at"] == budget or (not part["stopped_at"] and part["used"] < (budget or 0))


def _encode(task: Task, tokenizer: Tokenizer, folder: Path) -> None:
    writer = PartWriter(folder, _dtype(tokenizer))
    dropped: Counter[str] = Counter()
    used, lowest_hash, stopped_at = 0, 1 << 64, None
    batches = _batches(read_documents(task.files, task.source, task.piece_chars, dropped))
    for texts, hashes in batches if task.budget else _read_ahead(batches):  # nothing is read past a budget
        ids, lengths = tokenizer.encode_flat(texts)
        ids, lengths = np.insert(ids, np.cumsum(lengths), tokenizer.eos_id), lengths + 1
        sizes = np.array([len(text) if text.isascii() else len(text.encode()) for text in texts])
        costs = sizes if task.source.max_bytes else lengths
        wanted = used + np.cumsum(costs) - costs < (task.budget or np.inf)
        is_val = hashes < np.uint64(task.threshold)
        for split, chosen in (("train", wanted & ~is_val), ("val", wanted & is_val)):
            writer.add(split, ids[np.repeat(chosen, lengths)], hashes[chosen], bytes=sizes[chosen].sum())
        used, lowest_hash = used + int(costs[wanted].sum()), min(lowest_hash, int(hashes[wanted].min()))
        if task.budget and used >= task.budget:
            dropped["past_the_budget"] += int((~wanted).sum())
            stopped_at = task.budget
            break
    writer.close(dropped=dropped, used=used, lowest_hash=lowest_hash, stopped_at=stopped_at)


def _write_parts(tasks: list[Task], executor: Executor, title: str) -> list[dict[str, Any]]:
    """The parts of all tasks, or of the first few that fill the budget. Later files are never fetched."""
    budget, logs = tasks[0].budget, tasks[0].work / "logs"
    sizes = [max(1, sum(file.size for file in task.files)) for task in tasks]
    parts: list[dict[str, Any]] = []
    used = read = 0
    if executor.kind == "local" and executor.workers is None:
        # Two cores keep one process busy: it reads on one thread while it encodes on others.
        executor = replace(executor, workers=max(1, min(cores() // 2, sum(sizes) // BYTES_PER_PROCESS)))

    def tokens_so_far() -> str:
        finished = sum(part["counts"][split]["tokens"] for part in parts for split in SPLITS)
        width = np.dtype(_dtype(_tokenizers[tasks[0].tokenizer])).itemsize
        return f"{(finished + unfinished_bytes(tasks[0].work, '*/chunk-*') // width) / 1e6:,.0f}M tokens"

    remove_unfinished(tasks[0].work)
    with Progress(title, budget or sum(sizes), poll=tokens_so_far) as progress:
        while len(parts) < len(tasks) and not (budget and used >= budget):
            wave = tasks[len(parts) :]
            if budget:
                # As many tasks at once as the yield so far says are needed in full, and at least one.
                expected = np.cumsum(sizes[len(parts) :]) * used / read if used else [budget]
                count = max(1, int(np.searchsorted(expected, budget - used)))
                wave = [replace(task, budget=budget - used) for task in wave[:count]]
            for task, part in zip(wave, run_tasks(write_part, wave, executor, logs), strict=True):
                if budget and used >= budget:
                    continue
                if budget and used + part["used"] >= budget and task.budget != budget - used:
                    (part,) = run_tasks(write_part, [replace(task, budget=budget - used)], executor, logs)
                parts.append(part)
                used, read = used + part["used"], read + sizes[len(parts) - 1]
                progress.update(used if budget else read)
    return parts


def _dtype(tokenizer: Tokenizer) -> type:
    return np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.int32


def _batches(documents: Iterator[tuple[str, int]]) -> Iterator[Batch]:
    texts, hashes, size = [], [], 0
    for text, content_hash in documents:
        texts.append(text)
        hashes.append(content_hash)
        size += len(text)
        if size >= BATCH_CHARS or len(texts) == BATCH_DOCUMENTS:
            yield texts, np.array(hashes, np.uint64)
            texts, hashes, size = [], [], 0
    if texts:
        yield texts, np.array(hashes, np.uint64)


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read the next batch while the caller encodes this one."""
    pending: Queue[Batch | Exception | None] = Queue()

    def read() -> None:
        try:
            pending.put(next(batches, None))
        except Exception as error:
            pending.put(error)

    Thread(target=read, daemon=True).start()  # a daemon, so that Ctrl-C does not wait for a download
    while batch := pending.get():
        if isinstance(batch, Exception):
            raise batch
        Thread(target=read, daemon=True).start()
        yield batch


def _total(parts: list[dict[str, Any]], split: str) -> int:
    return sum(part["counts"][split]["documents"] for part in parts)


def _check_splits(parts: list[dict[str, Any]], source: Source, dropped: Counter[str]) -> None:
    name = ", ".join(source.paths[:3])
    if not _total(parts, "train") and not _total(parts, "val"):
        raise UserError(f"{name} has no text{f' (dropped: {reasons(dropped)})' if dropped else ''}.")
    if not _total(parts, "train"):
        raise UserError(
            f"{name} has too few different documents to hold one out for validation and train on the rest. "
            "Add text, or set the validation fraction to 0."
        )
