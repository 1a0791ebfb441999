"""The scripts that `litkiln prepare` is measured against: python -m benchmarks.prepare_peers PEER TEXT TOKENIZER OUT"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from prepare.executors import cores


def tokenize_file(path: str, tokenizer: Any) -> Iterator[Any]:
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(path).iter_batches(batch_size=1024, columns=["text"]):
        for text in batch["text"].to_pylist():
            yield tokenizer.encode(text, bos=False, eos=True)


def litdata(text: Path, tokenizer: Path, out: Path) -> None:
    """The usual script: `optimize`, `TokensLoader`, LitGPT's tokenizer and a worker a core."""
    from litdata import TokensLoader, optimize
    from litgpt import Tokenizer

    optimize(
        fn=partial(tokenize_file, tokenizer=Tokenizer(tokenizer)),
        inputs=[str(path) for path in sorted(text.iterdir())],
        output_dir=str(out),
        chunk_bytes="200MB",
        num_workers=cores(),
        item_loader=TokensLoader(),
    )


def datatrove(text: Path, tokenizer: Path, out: Path) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    from prepare.tokenizer import load_tokenizer

    step = DocumentTokenizer(
        output_folder=str(out),
        tokenizer_name_or_path=str(tokenizer / "tokenizer.json"),
        eos_token=load_tokenizer(tokenizer).eos_token,
        batch_size=256,  # its default of 10,000 holds all of a worker's source files in memory, with their encodings
        shuffle_documents=False,  # which neither of the others does
    )
    pipeline = [ParquetReader(str(text)), step]
    LocalPipelineExecutor(pipeline, tasks=cores(), workers=cores(), logging_dir=str(out / "logs")).run()


if __name__ == "__main__":
    {"litdata": litdata, "datatrove": datatrove}[sys.argv[1]](*map(Path, sys.argv[2:]))
