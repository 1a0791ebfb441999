"""Progress: a live bar on a terminal, a plain line now and then anywhere else."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as RichProgress

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    """Tell the user something, on standard error. Standard output is for results."""
    print(message, file=sys.stderr, flush=True)


class Progress:
    """`with Progress("tokenizing", total) as progress: progress.update(done, "12 MB/s")`"""

    def __init__(self, title: str, total: float, quiet: bool = False) -> None:
        self.title, self.total, self.quiet = title, total, quiet
        self.last_line = time.monotonic()
        # Time left is judged from the first update on, so that compiling or starting workers does not count.
        self.first_update: tuple[float, float] | None = None
        self.on_terminal = sys.stderr.isatty()
        self.bar = RichProgress(
            BarColumn(bar_width=16),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            disable=quiet or not self.on_terminal,
            refresh_per_second=4,
        )
        self.task = self.bar.add_task(title, total=total)

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def update(self, done: float, detail: str = "") -> None:
        now = time.monotonic()
        parts = [f"{self.title} {done / max(self.total, 1):.0%}", detail]
        then, done_then = self.first_update = self.first_update or (now, done)
        if done > done_then:
            left = (now - then) * max(self.total - done, 0) / (done - done_then)
            parts.append(f"{timedelta(seconds=round(left))} left")
        line = " | ".join(filter(None, parts))
        self.bar.update(self.task, completed=done, description=line)
        if not self.on_terminal and not self.quiet and now - self.last_line >= SECONDS_BETWEEN_LINES:
            self.last_line = now
            say(line)
