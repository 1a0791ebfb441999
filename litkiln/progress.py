"""Progress: a live bar on a terminal, a plain line now and then anywhere else."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from threading import Event, Thread
from typing import Self

SECONDS_BETWEEN_LINES = 10
_open: list["Progress"] = []


def say(message: str) -> None:
    """Tell the user something, on standard error. Standard output is for results."""
    print(f"{message}\n", end="", file=sys.stderr, flush=True)  # in one write, for the sake of other threads


class Progress:
    """`with Progress("tokenizing", total) as progress: progress.update(done, "12 MB/s")`

    It is drawn by a thread of its own, so a long step is not silent either. Without a total it shows the time so far.
    `poll` gives the detail, for work that goes on in other processes. Of nested ones, the innermost shows.
    """

    def __init__(
        self, title: str, total: float = 0, quiet: bool = False, poll: Callable[[], str] | None = None
    ) -> None:
        self.title, self.total, self.poll = title, total, poll
        self.done, self.detail = 0.0, ""
        self.started = self.updated = time.monotonic()
        # Time left is judged from the first update on, so that compiling or starting workers does not count.
        self.first_update: tuple[float, float] | None = None
        self.quiet, self.ended, self.running = quiet, Event(), ExitStack()

    def __enter__(self) -> Self:
        _open.append(self)
        self.running.callback(_open.remove, self)
        if _open == [self] and not self.quiet:
            show, seconds = (self._new_bar(), 0.25) if sys.stderr.isatty() else (_print_line, SECONDS_BETWEEN_LINES)
            thread = Thread(target=self._tick, args=(show, seconds), daemon=True)
            thread.start()
            self.running.callback(thread.join)
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.running.close()

    def update(self, done: float, detail: str = "") -> None:
        self.done, self.detail, self.updated = done, detail, time.monotonic()
        self.first_update = self.first_update or (self.updated, done)

    def line(self) -> str:
        title = f"{self.title} {self.done / self.total:.0%}" if self.total else self.title
        then, done_then = self.first_update or (0, self.done)
        if done_then < self.done < self.total:
            seconds, which = (self.updated - then) * (self.total - self.done) / (self.done - done_then), "left"
        else:
            seconds, which = time.monotonic() - self.started, "so far"
        detail = self.poll() if self.poll else self.detail
        return " | ".join(filter(None, [title, detail, f"{timedelta(seconds=round(seconds))} {which}"]))

    def _tick(self, show: Callable[["Progress"], None], seconds: float) -> None:
        while not self.ended.wait(seconds):
            show(_open[-1])

    def _new_bar(self) -> Callable[["Progress"], None]:
        from rich import console, progress

        bar = progress.Progress(
            progress.BarColumn(bar_width=16),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=sys.stdout.isatty(),  # results that go to a file must stay there
        )
        task = self.running.enter_context(bar).add_task(self.title)

        def draw(shown: Progress) -> None:
            bar.tasks[0].total = shown.total or None  # without one, the bar pulses
            bar.update(task, completed=shown.done, description=shown.line(), refresh=True)

        return draw


def _print_line(shown: Progress) -> None:
    say(shown.line())
