"""Python-Edu: its rows name source files by `blob_id`, and the contents are fetched one by one from an archive."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from litkiln.errors import UserError
from prepare.config import Blobs
from prepare.readers import read_batches
from prepare.remote import HTTP_OPTIONS, with_retries
from prepare.sources import InputFile, Inputs
from prepare.writer import digest

BLOBS_PER_FILE = 2000
CONNECTIONS = 64


@dataclass(kw_only=True)
class BlobFile(InputFile):
    """A run of blobs, fetched into one JSON Lines file. It is kept for later runs, because fetching is slow."""

    ids: np.ndarray
    url: str
    copy: Path

    def fetch(self) -> Path:
        if not self.copy.exists():
            limits = httpx.Limits(max_keepalive_connections=CONNECTIONS)
            with httpx.Client(limits=limits, **HTTP_OPTIONS) as client, ThreadPoolExecutor(CONNECTIONS) as pool:
                urls = [self.url.replace("{blob_id}", blob_id.decode()) for blob_id in self.ids]
                rows = list(pool.map(lambda url: with_retries(lambda: _fetch_blob(client, url), url), urls))
            if len(rows) >= 20 and all(row.get("dropped") == "blob_missing" for row in rows):
                raise UserError(f"{self.url} refused all of {len(rows):,} blobs. Check the address and your network.")
            partial = self.copy.with_suffix(".partial")
            partial.parent.mkdir(parents=True, exist_ok=True)
            with pa.output_stream(str(partial), compression="zstd") as file:
                file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
            partial.rename(self.copy)
        return self.copy


def list_blobs(inputs: Inputs, settings: Blobs, folder: Path) -> list[InputFile]:
    """The wanted blobs, each once and the best first. The rows passed over are counted in `inputs.dropped`."""
    rows, wanted = 0, []
    for file in inputs.files:
        for batch in read_batches(file, ["blob_id", "path", "length_bytes", "score"], rows=1 << 16):
            size = pc.field("length_bytes")
            fits = (size >= settings.min_bytes) & (size <= settings.max_bytes)
            table = pa.table(batch).filter(fits & pc.ends_with(pc.field("path"), settings.suffix))
            rows += len(batch)
            wanted.append(table.drop_columns("path"))
    if not sum(map(len, wanted)):
        raise UserError(f"No row of {inputs.files[0].name} has the suffix and size that `blobs` asks for.")
    table = pa.concat_tables(wanted)
    unique = table.group_by("blob_id", use_threads=False).aggregate([("score", "max"), ("length_bytes", "max")])
    unique = unique.sort_by([("score_max", "descending"), ("blob_id", "ascending")])
    inputs.dropped.update(blob_of_other_kind_or_size=rows - len(table), blob_repeated=len(table) - len(unique))

    files: list[InputFile] = []
    for start in range(0, len(unique), BLOBS_PER_FILE):
        run = unique.slice(start, BLOBS_PER_FILE)
        ids, size = run["blob_id"].to_pylist(), pc.sum(run["length_bytes_max"]).as_py()
        version = digest([settings.url, ids])
        name, copy = f"blobs-{start}.jsonl.zst", folder.absolute() / ".blobs" / f"{version}.jsonl.zst"
        files.append(BlobFile(name, size, version, "json", ids=np.array(ids, "S"), url=settings.url, copy=copy))
    return files


def _fetch_blob(client: httpx.Client, url: str) -> dict[str, Any]:
    with client.stream("GET", url) as response:
        if response.status_code in (403, 404):  # S3 answers 403 for a key that it does not have
            response.read()  # so that the connection can be used again
            return {"text": None, "dropped": "blob_missing"}
        content = b"".join(response.raise_for_status().iter_raw())
    try:
        text = gzip.decompress(content).decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return {"text": None, "dropped": "blob_damaged"}
    except UnicodeDecodeError:
        return {"text": None, "dropped": "blob_not_utf8_text"}
    return {"text": None, "dropped": "blob_not_utf8_text"} if "\0" in text else {"text": text}
