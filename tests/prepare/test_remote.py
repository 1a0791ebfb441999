"""The real download code, against a loopback server that answers as the hub's client expects, and sometimes fails."""

import gzip
import hashlib
import io
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from huggingface_hub import constants

from litkiln.errors import UserError
from litkiln.settings import config_hub_path
from prepare.command import main
from prepare.shards import Shards

FIRST, SECOND = "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        path = unquote(url.path)
        server.requests.append((self.command, path, self.headers["Range"]))
        faults = server.faults[path.rpartition("/")[2]]
        fault = faults.pop(0) if faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.answer(fault)
        if not path.startswith(("/api/datasets/", "/datasets/")):
            return self.send_file(server.files.get(path), fault)
        _, _, _, _, action, revision, *rest = path.removeprefix("/api").split("/")
        commit, name = server.main if revision == "main" else revision, "/".join(rest)
        if commit not in server.commits:
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return self.answer(200, json.dumps({"id": "o/d", "sha": commit}).encode())
        if action == "resolve":
            return self.send_file(server.commits[commit].get(name), fault, **{"X-Repo-Commit": commit})
        files = [{"type": "file", "path": n, "size": len(c), "oid": "0"} for n, c in server.commits[commit].items()]
        entries = [{"type": "directory", "path": f"{name}/folder", "oid": "0"}]
        entries += [file for file in files if file["path"].startswith(name)]
        start = int(parse_qs(url.query).get("cursor", [0])[0])
        more = {"Link": f'<{server.url}{url.path}?cursor={start + 3}>; rel="next"'} if start + 3 < len(entries) else {}
        self.answer(200, json.dumps(entries[start : start + 3]).encode(), **more)

    do_HEAD = do_GET

    def send_file(self, content, fault, **headers):
        if content is None:
            return self.answer(404, **{"X-Error-Code": "EntryNotFound"})
        start = int((self.headers["Range"] or "=0-").split("=")[1].rstrip("-")) if fault != "no ranges" else 0
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        self.answer(206 if start else 200, content[start:], cut=fault == "cut", ETag=etag, **headers)

    def answer(self, status, body=b"", cut=False, **headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path, small_tasks):
    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 128)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.main = f"http://127.0.0.1:{server.server_port}", FIRST
    server.commits, server.files, server.faults, server.requests = {FIRST: {}}, {}, defaultdict(list), []
    server.downloads = lambda: {path.rpartition("/")[2] for verb, path, _ in server.requests if "/api/" not in path}
    environment = {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "cache"), "NO_PROXY": "127.0.0.1"}
    for key, value in (environment | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_OFFLINE": "0"}).items():
        monkeypatch.setenv(key, value)  # for workers
    for key, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_OFFLINE": False,
        "DOWNLOAD_CHUNK_SIZE": 256,
    }.items():
        monkeypatch.setattr(constants, key, value)
    monkeypatch.setattr("prepare.remote.RETRY_SECONDS", (0, 0, 0))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def lines(texts):
    return gzip.compress("".join(json.dumps({"text": text}) + "\n" for text in texts).encode())


def test_only_the_files_that_the_budget_needs_are_downloaded_despite_faults(shop, hub):
    files = [shop.texts(40, seed) for seed in range(8)]
    hub.commits[FIRST] = {f"web/train-{n}.parquet": parquet(text=texts) for n, texts in enumerate(files)}
    hub.commits[FIRST] |= {"web/test-0.parquet": b"", "web/train-more/0.parquet": b"", "other/train-0.parquet": b""}
    hub.faults.update({"main": [503], "web": [500], "train-0.parquet": ["cut", 502, "cut"], "train-1.parquet": [500]})
    wanted = files[0] + files[1] + files[2][:7]
    source = {"path": "hf://datasets/o/d/web/train-*.parquet", "max_bytes": len("".join(wanted).encode())}
    shards = shop.prepare_config(source | {"license": "odc-by"}, val_fraction=0)
    assert shop.documents(shards) == wanted
    assert hub.downloads() == {"train-0.parquet", "train-1.parquet", "train-2.parquet"}
    assert any(byte_range for _, _, byte_range in hub.requests) and not any(hub.faults.values())
    origin = {"dataset": "o/d", "revision": FIRST, "files": "web/train-*.parquet", "license": "odc-by"}
    assert shards.manifest["source"] == origin


def test_the_first_revision_stays_pinned_even_if_that_run_failed(shop, hub):
    old, new = shop.texts(30), shop.texts(30, seed=1)
    hub.commits = {FIRST: {"a.parquet": parquet(text=old)}, SECOND: {"a.parquet": parquet(text=new)}}
    hub.faults["a.parquet"] = [500] * 4
    with pytest.raises(UserError, match=r"a\.parquet: the server answered 500"):
        shop.prepare("hf://datasets/o/d")
    hub.main = SECOND
    assert sorted(shop.documents(shop.prepare("hf://datasets/o/d"))) == sorted(old)
    hub.requests.clear()
    shop.prepare("hf://datasets/o/d")
    assert hub.requests == []
    assert sorted(shop.documents(shop.prepare(f"hf://datasets/o/d@{SECOND}/a.parquet"))) == sorted(new)


@pytest.mark.parametrize(
    ("path", "message"),
    [("o/d@nope/*", "answered 404. Check the name"), ("o/d/*.csv", "no such file"), ("d", "must have the form")],
)
def test_a_wrong_hub_address_is_named(shop, hub, path, message):
    with pytest.raises(UserError, match=message):
        shop.prepare(f"hf://datasets/{path}")
    assert len(hub.requests) <= 2


def test_workers_download_too(shop, hub):
    hub.commits[FIRST] = {f"{seed}.parquet": parquet(text=shop.texts(20, seed)) for seed in range(3)}
    shards = shop.prepare("hf://datasets/o/d/*.parquet", "--workers", 2, "--val-fraction", 0)
    assert shop.documents(shards) == [text for seed in range(3) for text in shop.texts(20, seed)]


def test_an_http_file_resumes_and_is_read_again_when_it_changes(shop, hub):
    for seed, faults in enumerate([[None, "cut", 503, "cut"], [None, "cut", "no ranges"]]):
        hub.files["/a.jsonl.gz"], hub.faults["a.jsonl.gz"] = lines(shop.texts(50, seed)), faults
        shards = shop.prepare(f"{hub.url}/a.jsonl.gz?signature=secret", "--val-fraction", 0)
        assert shop.documents(shards) == shop.texts(50, seed) and not faults
    assert not any(b"secret" in content for content in shop.contents(shop.out).values())
    assert not (shop.out / ".work").exists()
    with pytest.raises(UserError, match=r"b\.jsonl: the server answered 404"):
        shop.prepare(f"{hub.url}/b.jsonl?signature=secret")


@pytest.mark.parametrize("tail", ["set", "set/", "set/*.gz", "set/**"])
def test_any_fsspec_store(shop, tail):
    store, root = fsspec.filesystem("memory"), f"memory://{shop.folder.name}"
    for seed in (0, 5):
        store.pipe({f"{root}/set/{n}.jsonl.gz": lines(shop.texts(9, seed + n)) for n in range(2)})
        shards = shop.prepare(f"{root}/{tail}", "--val-fraction", 0)
        assert shop.documents(shards) == shop.texts(9, seed) + shop.texts(9, seed + 1)


def test_the_shipped_dolma_file_sorts_a_list_of_urls_into_seven_sources(shop, hub):
    folders = ["cc_en_head", "cc_en_middle", "cc_en_tail", "stack", "c4", "reddit", "pes2o", "books", "wiki"]
    hub.files = {f"/dolma/{name}/{name}-0000.json.gz": lines([f"{name} 1", f"{name} 2"]) for name in folders}
    hub.commits[FIRST]["urls/v1_5.txt"] = "\n".join(hub.url + path for path in hub.files).encode()
    main([f"--config={config_hub_path('prepare/dolma.yaml')}", f"--tokenizer={shop.tokenizer}", f"--out={shop.out}"])
    found = {path.name: {text[:-2] for text in shop.documents(Shards(path))} for path in shop.out.iterdir()}
    assert (found["common-crawl"], found["gutenberg"]) == (set(folders[:3]), {"books"})
    assert len(found) == 7 and sorted(name for names in found.values() for name in names) == sorted(folders)


def test_the_shipped_mork_2_file_fetches_the_best_python_and_counts_the_rest(shop, hub, monkeypatch):
    monkeypatch.setattr("prepare.blobs.BLOBS_PER_FILE", 10)
    sources = {f"{number:040x}": f"# file {number}\n" + "x = 1\n" * 50 for number in range(60)}
    hub.files = {f"/content/{blob}": gzip.compress(source.encode()) for blob, source in sources.items()}
    hub.files |= {
        "/content/nul": gzip.compress(b"\0" * 300),
        "/content/short": gzip.compress(b"x"),
        "/content/bad": b"?",
    }
    hub.faults.update({f"{59:040x}": ["cut", 503], "denied": [403]})
    rows = [(blob, "a.py", 5000, number / 20) for number, blob in enumerate(sources)]
    rows += [(blob, "a.py", 5000, 5.0) for blob in ("gone", "denied", "nul", "short", "bad", "gone")]
    rows += [("text", "a.txt", 5000, 5.0), ("small", "a.py", 4095, 5.0), ("big", "a.py", 100_001, 5.0)]
    columns = dict(zip(["blob_id", "path", "length_bytes", "score"], zip(*rows, strict=True), strict=True))
    web = parquet(text=[text * 20 for text in shop.texts(60)])
    hub.commits[FIRST] = {
        "python-edu/train-00000-of-00001.parquet": parquet(**columns),
        "cosmopedia-v2/train-00000-of-00001.parquet": web,
        "fineweb-edu-dedup/train-00000-of-00001.parquet": web,
    }
    corpus = yaml.safe_load(config_hub_path("prepare/mork-2.yaml").read_text())
    best = list(sources.values())[:-21:-1]
    for source in corpus["sources"].values():
        source["max_bytes"] = len("".join(best))
    corpus["sources"]["python-edu"]["blobs"]["url"] = hub.url + "/content/{blob_id}"
    corpus["tokenizer"] |= {"sample_bytes": 600}
    main(["--config", str(shop.write("mork.yaml", yaml.dump(corpus))), "--out", str(shop.out), "--workers", "1"])

    shards = Shards(shop.out / "python-edu")
    assert sorted(shop.documents(shards)) == sorted(best)
    assert shards.manifest["dropped"] == {
        "blob_of_other_kind_or_size": 3,
        "blob_repeated": 1,
        "blob_missing": 2,
        "blob_damaged": 1,
        "blob_not_utf8_text": 1,
        "too_short": 1,
        "past_the_budget": 5,
    }
    assert f"{0:040x}" not in hub.downloads() and not any(hub.faults.values())


@pytest.mark.parametrize(("status", "message"), [(503, "the server answered 503"), (403, "refused all of 30 blobs")])
def test_an_archive_that_is_down_is_not_taken_for_missing_blobs(shop, hub, status, message):
    ids = [str(number) for number in range(30)]
    hub.faults.update({blob: [status] * 9 for blob in ids})
    path = shop.write("a.parquet", parquet(blob_id=ids, path=["a.py"] * 30, length_bytes=[9] * 30, score=[3.0] * 30))
    with pytest.raises(UserError, match=message):
        shop.prepare_config({"path": str(path), "blobs": {"url": hub.url + "/{blob_id}"}})
