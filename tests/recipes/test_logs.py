import csv
import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from litkiln.files import remove_folder
from tests.recipes.harness import column, start


def crash_and_resume(trainer, logger):
    """Steps 5 and 6 are logged, lost with their checkpoint, and trained again."""
    remove_folder(trainer("run", "--train.max_steps", 6, logger_name=logger) / "step-00000006")
    return trainer(logger_name=logger)


def test_tensorboard_has_every_step_once(trainer):
    run = crash_and_resume(trainer, None)
    events = EventAccumulator(str(run / "logs/tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss")] == list(range(1, 13))
    assert [event.value for event in events.Scalars("val_loss/code")] == pytest.approx(column(run, "val_loss/code"))
    assert events.Tensors("sample/text_summary")


def test_csv_has_every_step_once(trainer):
    run = crash_and_resume(trainer, "csv")
    rows = list(csv.DictReader((run / "logs/csv/metrics.csv").read_text().splitlines()))
    assert [(int(row["step"]), float(row["loss"])) for row in rows] == list(enumerate(column(run, "loss"), start=1))


def test_a_logger_that_fails_does_not_stop_training(trainer, monkeypatch, capsys):
    monkeypatch.setattr("recipes.logs.CSVLogger.log_metrics", lambda *_, **__: 1 / 0)
    assert len(column(trainer(), "loss")) == 12
    assert "csv logger failed" in capsys.readouterr().err


class WandB(BaseHTTPRequestHandler):
    """As much of W&B's service as a run needs."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        self.server.requests.append((self.path, request))
        reply, query = {}, request.get("query", "")
        if "upsertBucket" in query:
            name = request["variables"].get("name") or request["variables"]["id"]
            project = {"id": "p", "name": "litkiln", "entity": {"id": "e", "name": "team"}}
            reply = {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}, "inserted": True}}
        elif "viewer" in query:
            reply = {"viewer": {"id": "v", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}}
        elif "createRunFiles" in query:
            reply = {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": []}}
        content = json.dumps({"data": reply}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    pytest.importorskip("wandb")
    with ThreadingHTTPServer(("127.0.0.1", 0), WandB) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def train_against(port, trainer, *overrides, key="k" * 40, logger="wandb"):
    environment = {"WANDB_MODE": "online", "WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": key}
    process = start(trainer.argv("run", *overrides, logger_name=logger), HOME=str(trainer.folder), **environment)
    process.join(120)
    process.kill()
    assert process.exitcode == 0
    return trainer.folder / "run"


def test_a_resumed_run_goes_on_in_the_same_wandb_run(trainer, service):
    train_against(service.server_port, trainer, "--train.max_steps", 6)
    run = train_against(service.server_port, trainer)
    streams = [(path, request["files"]) for path, request in service.requests if "files" in request]
    assert len({path for path, _ in streams}) == 1
    lines = [line for _, files in streams for line in files.get("wandb-history.jsonl", {}).get("content", [])]
    assert [row["loss"] for row in map(json.loads, lines) if "loss" in row] == column(run, "loss")


@pytest.mark.parametrize("options", [{"key": ""}, {"logger": None}])
def test_nothing_is_sent_without_a_login_or_without_being_asked(trainer, service, options):
    run = train_against(service.server_port, trainer, **options)
    assert not service.requests
    assert bool(list(run.glob("logs/wandb/offline-*"))) == ("key" in options)


def test_a_service_that_never_answers_holds_no_step_up(trainer):
    pytest.importorskip("wandb")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        run = train_against(silent.getsockname()[1], trainer)
    (offline,) = run.glob("logs/wandb/offline-*/*.wandb")
    assert b"val_loss/code" in offline.read_bytes()
    assert len(column(run, "loss")) == 12
