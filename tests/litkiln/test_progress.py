import queue

from litkiln import progress
from litkiln.progress import Progress


def test_work_that_reports_nothing_is_not_silent(monkeypatch):
    lines = queue.SimpleQueue()
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.001)
    monkeypatch.setattr(progress, "say", lines.put)
    with Progress("waiting"):
        assert lines.get(timeout=600).startswith("waiting | 0:")
        with Progress("inner", 4, poll=lambda: "3 MB"):
            shown = next(line for line in iter(lambda: lines.get(timeout=600), None) if "waiting" not in line)
    assert shown.startswith("inner 0% | 3 MB | 0:")


def test_time_left_leaves_the_start_out(monkeypatch):
    clock = iter([0, 60, 70])
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        bar = Progress("training", 100)
        bar.update(10)
        bar.update(20, "step 20")
    assert bar.line() == "training 20% | step 20 | 0:01:20 left"
