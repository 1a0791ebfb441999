"""A fair clock. A shared machine's speed drifts by a third within minutes, so rivals take turns on it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any


def take_turns(
    commands: dict[str, list[Any]],
    logs: Path,
    turns: dict[str, float] | None = None,
    until: int = 0,
    watch: Callable[[str, float], None] = lambda *_: None,
) -> dict[str, float]:
    """Each command's seconds. One runs at a time, for a second or its `turns`, while the others are suspended.

    With `until`, the rest are given up once that many have finished, the first command among them.
    `watch` gets the running command's name and its seconds so far, a hundred times a second.
    """
    seconds = dict.fromkeys(commands, 0.0)
    running: dict[str, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:
        while waiting := [name for name in commands if name not in running or running[name].returncode is None]:
            if until and len(commands) - len(waiting) >= until and waiting[0] != next(iter(commands)):
                return {name: took for name, took in seconds.items() if name not in waiting}
            for name in waiting:
                zero, log = time.perf_counter() - seconds[name], logs / f"{name}.log"
                if name not in running:
                    argv, output = list(map(str, commands[name])), stack.enter_context(log.open("w"))
                    running[name] = subprocess.Popen(argv, stdout=output, stderr=output, process_group=0)
                    stack.callback(_signal_all, running[name], signal.SIGKILL)
                process, end = running[name], seconds[name] + (turns or {}).get(name, 1)
                _signal_all(process, signal.SIGCONT)
                while process.returncode is None and seconds[name] < end:
                    time.sleep(0.01)
                    process.poll()
                    seconds[name] = time.perf_counter() - zero
                    watch(name, seconds[name])
                _signal_all(process, signal.SIGSTOP)
                if process.returncode:
                    raise SystemExit(f"{name} failed:\n{log.read_text()[-3000:]}")
    return seconds


def _signal_all(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)
