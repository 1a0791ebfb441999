"""All sources of an SFT mix to one prepared folder: encode in parallel, choose among the rows, pack, publish."""

import json
import os
import pickle
from dataclasses import asdict
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from litkiln.errors import UserError
from litkiln.progress import say
from litkiln.settings import parse
from prepare.config import Corpus, Source
from prepare.decontaminate import Problem, load_problems, tasks_at_hand
from prepare.documents import reasons
from prepare.executors import cores, run_all
from prepare.sft.examples import RECORD, Fate, Task, encode_rows
from prepare.sft.packing import DTYPE, TARGET, fill_block, plan_blocks
from prepare.sft.settings import Rules, SftSettings, default_block_size
from prepare.sft.template import ChatTemplate
from prepare.shards import FORMAT_VERSION, SPLITS, val_threshold
from prepare.sources import InputFile, group, joined_origins, list_inputs
from prepare.tokenizer import Tokenizer
from prepare.writer import PartWriter, claimed, digest, is_current, publish

STRIPE_BYTES = 2 << 20
MOST_STRIPES = 8  # each reads the whole file
BATCH_TOKENS = 1 << 20


def prepare_sft(corpus: Corpus, tokenizer: Tokenizer) -> None:
    written = {"block_size": default_block_size(corpus.tokenizer)} | (corpus.sft or {})
    settings: SftSettings = parse(written, SftSettings, "sft")
    rules = {name: _rules(name, source) for name, source in corpus.sources.items()}
    template, out = ChatTemplate(tokenizer), corpus.out
    benchmarks = tasks_at_hand(settings.benchmarks) if settings.decontaminate is None else settings.decontaminate
    problems = load_problems(benchmarks, settings.benchmarks)
    with claimed(out) as work:
        inputs = {name: list_inputs(source, out) for name, source in corpus.sources.items()}
        files = [(name, file) for name in inputs for file in inputs[name].files]
        shared = [FORMAT_VERSION, tokenizer.fingerprint, tokenizer.chat_template, tokenizer.named_tokens]
        context = work.absolute() / f"{digest([shared, settings.block_size, list(map(repr, problems))])}.pickle"
        tasks = _tasks(files, rules, settings.block_size, corpus.executor.workers or cores(), context)
        origins = {name: found.origin for name, found in inputs.items()}
        versions = [(name, rules[name], file.name, file.version, file.format) for name, file in files]
        key = digest([context.name, versions, origins, corpus.val_fraction])
        if is_current(out, key):
            say(f"{out} is up to date.")
            return

        work.mkdir(exist_ok=True)
        context.write_bytes(pickle.dumps((tokenizer, problems)))
        records = _encode(tasks, corpus, work)
        source_of = np.array([list(rules).index(name) for name, _ in files])[records["file"]]
        choose(records, source_of, list(rules.values()))
        kept, listed = records[records["fate"] == Fate.kept], work / "dropped.jsonl"
        _list_dropped(listed, records, files, problems)
        threshold = _threshold(kept, corpus.val_fraction, _dropped(records))
        is_val = kept["first_prompt"] < np.uint64(threshold)
        writer = PartWriter(work / "packed", DTYPE, settings.block_size)
        for split, chosen in zip(SPLITS, (~is_val, is_val), strict=True):
            _pack(writer, split, kept[chosen], tasks, settings.block_size, tokenizer.eos_id)
        writer.close()

        (out / "manifest.json").unlink(missing_ok=True)  # an earlier one must not stand beside this list
        listed.replace(out / listed.name)
        manifest = publish(
            out,
            [work / "packed"],
            tokenizer,
            kind="sft",
            key=key,
            block_size=settings.block_size,
            end_of_turn_id=template.end_of_turn_id,
            val_fraction=corpus.val_fraction,
            val_threshold=threshold,
            decontaminated=benchmarks,
            dropped=_dropped(records),
            source=joined_origins(list(origins.values())),
            sources={
                name: {"rows": len(own), "dropped": _dropped(own), **origins[name]}
                for number, name in enumerate(rules)
                for own in [records[source_of == number]]
            },
            inputs=[{"name": file.name, "size": file.size} for _, file in files[:1000]],
        )
        for _, file in files:
            file.discard()
    _summarise(out, manifest)


def choose(records: np.ndarray, source_of: np.ndarray, rules: list[Rules]) -> None:
    """Settle the fates that depend on other rows: duplicates, of which the first stays, and each source's limit."""
    taken = np.empty(0, np.uint64)
    for number, own in enumerate(rules):
        rows = np.flatnonzero((source_of == number) & (records["fate"] == Fate.kept))
        records["fate"][rows] = Fate.duplicate
        prompts, firsts = np.unique(records["prompts"][rows], return_index=True)
        rows = rows[firsts[~np.isin(prompts, taken)]]
        records["fate"][rows] = Fate.over_max_examples
        if own.max_examples:
            rows = np.random.RandomState(0).permutation(rows)  # this generator's stream never changes
            rows = rows[np.argsort(_rank_in_group(records["group"][rows]), kind="stable")[: own.max_examples]]
        records["fate"][rows] = Fate.kept
        taken = np.concatenate([taken, records["prompts"][rows]])


def _rank_in_group(groups: np.ndarray) -> np.ndarray:
    """How many of its group come before each row. Taking the lowest ranks takes from all groups in turn."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _rules(name: str, source: Source) -> Rules:
    for key, value in asdict(Source(source.path)).items():
        if key not in ("format", "license", "sft") and asdict(source)[key] != value:
            raise UserError(f"`sources.{name}.{key}` is for plain text. SFT data has its settings under `sft`.")
    return parse(source.sft or {}, Rules, f"sources.{name}.sft")


def _tasks(
    files: list[tuple[str, InputFile]], rules: dict[str, Rules], block_size: int, workers: int, context: Path
) -> list[Task]:
    runs = [(name, run) for name in rules for run in group(file for owner, file in files if owner == name)]
    tasks, first = [], 0
    for name, run in runs:
        size = sum(file.size for file in run)
        stripes = min(1 + size // STRIPE_BYTES, workers, MOST_STRIPES) if len(runs) < 4 * workers else 1
        numbered, versions = dict(enumerate(run, first)), [(file.name, file.version, file.format) for file in run]
        for stripe in range(stripes):
            folder = context.with_name(digest([context.name, versions, first, rules[name], stripe, stripes]))
            tasks.append(Task(numbered, rules[name], block_size, stripe, stripes, context, folder))
        first += len(run)
    return tasks


def _encode(tasks: list[Task], corpus: Corpus, work: Path) -> np.ndarray:
    """Every row's record, in the order of the inputs. Tasks that an earlier run finished are not run again."""
    left = [task for task in tasks if not task.folder.is_dir()]
    for file in (file for task in left if task.stripes > 1 for file in task.files.values()):
        file.fetch()  # once, and not by each task that shares it
    run_all(encode_rows, left, corpus.executor, work, str(corpus.out))
    parts = [np.fromfile(task.folder / "records.bin", RECORD) for task in tasks]
    for number, part in enumerate(parts):
        part["task"] = number
    records = np.concatenate(parts)
    del parts
    return records[np.lexsort((records["row"], records["file"]))]


def _threshold(kept: np.ndarray, fraction: float, dropped: dict[str, int]) -> int:
    """Prompts whose hash is below it are for validation. It is raised, if need be, to hold one out."""
    if not len(kept):
        raise UserError(f"No example is left to train on{_reasons(dropped)}.")
    threshold = max(val_threshold(fraction), int(kept["first_prompt"].min()) + 1) if fraction else 0
    if int(kept["first_prompt"].max()) < threshold:
        raise UserError(
            f"There are too few different prompts to hold one out for validation and train on the rest"
            f"{_reasons(dropped)}. Add examples, or set the validation fraction to 0."
        )
    return threshold


def _pack(writer: PartWriter, split: str, kept: np.ndarray, tasks: list[Task], block_size: int, pad_id: int) -> None:
    tokens_of = lru_cache(maxsize=64)(lambda task: _Tokens(tasks[task].folder / "tokens.bin"))
    # Shuffled, so that examples of one length are not packed in the order of their sources.
    kept = kept[np.random.RandomState(0).permutation(len(kept))]
    places, plan = kept[["task", "offset", "length"]], plan_blocks(kept["length"], block_size)
    writer.add(split, np.empty(0, DTYPE), [], examples=0, example_tokens=0, target_tokens=0)
    while batch := list(islice(plan, max(1, BATCH_TOKENS // block_size))):
        examples = ([tokens_of(task).read(*where) for task, *where in places[block].tolist()] for block in batch)
        blocks = np.concatenate([fill_block(block, block_size, pad_id) for block in examples])
        rows = kept[np.concatenate(batch)]
        counts = {"examples": len(rows), "example_tokens": rows["length"].sum(), "bytes": rows["bytes"].sum()}
        writer.add(split, blocks, rows["first_prompt"], target_tokens=((blocks & TARGET) != 0).sum(), **counts)


class _Tokens:
    """A task's tokens. Read, not mapped: mapped pages would count as this process's memory."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)

    def __del__(self) -> None:
        os.close(self.descriptor)

    def read(self, offset: int, length: int) -> np.ndarray:
        width = np.dtype(DTYPE).itemsize
        return np.frombuffer(os.pread(self.descriptor, length * width, offset * width), DTYPE, length)


def _list_dropped(path: Path, records: np.ndarray, files: list[tuple[str, InputFile]], problems: list[Problem]) -> None:
    with path.open("w", encoding="utf-8") as listed:
        for record in records[records["fate"] != Fate.kept][["file", "row", "line", "fate", "problem"]]:
            file, row, line, fate, problem = record.item()
            entry = {"file": files[file][1].name, "row": row, "line": line, "reason": Fate(fate).name}
            print(json.dumps(entry | ({"problem": problems[problem].name} if problem >= 0 else {})), file=listed)


def _dropped(records: np.ndarray) -> dict[str, int]:
    return {
        Fate(fate).name: count for fate, count in enumerate(np.bincount(records["fate"]).tolist()) if fate and count
    }


def _reasons(dropped: dict[str, int]) -> str:
    advice = "; a larger block size keeps longer examples" if "too_long" in dropped else ""
    return f" (dropped: {reasons(dropped)}{advice})" if dropped else ""


def _summarise(out: Path, manifest: dict[str, Any]) -> None:
    for name, source in manifest["sources"].items():
        kept = source["rows"] - sum(source["dropped"].values())
        say(f"{name or 'input'}: kept {kept:,} of {source['rows']:,} rows{_reasons(source['dropped'])}.")
    say(f"Checked against: {', '.join(manifest['decontaminated']) or 'no benchmark'}.")
    train, val = (manifest["splits"][split] for split in SPLITS)
    say(
        f"{out}: {train['examples']:,} training examples in {train['tokens'] // manifest['block_size']:,} blocks of "
        f"{manifest['block_size']}, {train['example_tokens'] / train['tokens']:.1%} full; {val['examples']:,} for "
        f"validation.{' dropped.jsonl lists the rest.' if manifest['dropped'] else ''}"
    )
