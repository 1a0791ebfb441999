"""`--push` through the real client, against a small Hub on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from export.command import main
from litkiln.errors import UserError


class Hub(BaseHTTPRequestHandler):
    """One repository, me/model. `server.private` is None until it exists."""

    def do_GET(self):
        hub = self.server
        if hub.private is None:
            self.reply({"error": "not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in self.path:
            self.reply([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in hub.files])
        else:
            self.reply({"id": "me/model", "private": hub.private, "sha": "0" * 40})

    def do_PUT(self):
        self.server.blobs[self.path.lstrip("/")] = self.body()
        self.reply({})

    def do_POST(self):
        hub, body = self.server, self.body()
        assert self.headers["Authorization"] == "Bearer test-token"
        if self.path == "/api/repos/create":
            status = 200 if hub.private is None else 409
            hub.private = json.loads(body)["private"] if hub.private is None else hub.private
            self.reply({"url": f"{hub.url}/me/model"}, status)
        elif "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = ["lfs" if path.endswith(".safetensors") else "regular" for path in paths]
            pairs = zip(paths, modes, strict=True)
            self.reply({"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in pairs]})
        elif self.path.endswith("/objects/batch"):
            wanted = json.loads(body)["objects"]
            self.reply({"objects": [o | {"actions": {"upload": {"href": f"{hub.url}/{o['oid']}"}}} for o in wanted]})
        elif "/commit/" in self.path:
            self.commit([json.loads(line) for line in body.splitlines()])
        else:
            assert self.path == "/api/validate-yaml"
            self.reply({})

    def commit(self, lines):
        hub = self.server
        if hub.read_only:
            return self.reply({"error": "this token may only read"}, 403)
        for key, value in ((line["key"], line["value"]) for line in lines):
            if key == "file":
                hub.files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                hub.files[value["path"]] = hub.blobs[value["oid"]]
            elif key == "deletedFile":
                del hub.files[value["path"]]
        self.reply({"commitUrl": f"{hub.url}/me/model/commit/1", "commitOid": "1"})

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, value, status=200, headers=None):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.private, server.files, server.blobs, server.read_only = None, {}, {}, False
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", "test-token")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def push(hub, make_checkpoint, tmp_path):
    checkpoint, _ = make_checkpoint()
    return lambda *options, to="me/model": main([str(checkpoint), str(tmp_path / "hf"), "--push", to, *options])


def uploadable(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != "export.json"}


def test_private_by_default_and_a_second_push_leaves_no_stale_weights(hub, push, tmp_path):
    push()
    assert hub.private is True and hub.files == uploadable(tmp_path / "hf")
    assert b'name = "me/model"' in hub.files["README.md"]
    hub.files["LICENSE"] = b"added by the owner"
    push("--shard-gb", "0.0001")
    assert "model.safetensors" not in hub.files
    assert hub.files == uploadable(tmp_path / "hf") | {"LICENSE": b"added by the owner"}


def test_public_only_when_asked_each_time(hub, push):
    push("--public")
    assert hub.private is False and hub.files
    hub.files.clear()
    with pytest.raises(UserError, match="exists and is public"):
        push()
    assert not hub.files


def test_a_failed_upload_keeps_the_export(hub, push, tmp_path):
    hub.read_only = True
    with pytest.raises(UserError, match=r"The export is in .* this token may only read"):
        push()
    assert (tmp_path / "hf/model.safetensors").exists()


def test_a_bad_name_or_no_token_is_refused_before_the_work(hub, push, tmp_path, monkeypatch):
    for name, message in (("model", "OWNER/NAME"), ("me/my model", "--push")):
        with pytest.raises(UserError, match=message):
            push(to=name)
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    with pytest.raises(UserError, match="needs a token"):
        push()
    assert hub.private is None and not (tmp_path / "hf").exists()
