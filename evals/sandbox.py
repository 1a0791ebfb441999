"""Running generated code. Each core has a `jail.py` process, which confines a fresh fork of itself for each program."""

import json
import queue
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from litkiln.errors import UserError
from litkiln.progress import Progress
from prepare.executors import cores

JAIL = [sys.executable, "-S", "-P", "-B", str(Path(__file__).with_name("jail.py"))]


def run_programs(programs: list[tuple[str, str]], seconds: int, title: str, workers: int | None = None) -> list[str]:
    """A verdict for each pair of code and tests. `seconds` is CPU time, so a busy machine changes no verdict."""
    unique = list(dict.fromkeys(programs))
    workers = min(workers or cores(), len(unique))
    jails: queue.SimpleQueue[subprocess.Popen[str]] = queue.SimpleQueue()

    def run(program: tuple[str, str]) -> str:
        jail = jails.get()
        assert jail.stdin and jail.stdout
        try:
            print(json.dumps([*program, seconds]), file=jail.stdin, flush=True)
            reply = json.loads(jail.stdout.readline() or '{"refused": "its process ended"}')
        finally:
            jails.put(jail)
        if "refused" in reply:
            raise UserError(f"Generated code runs only in a sandbox, and there is none here: {reply['refused']}.")
        return reply["verdict"]

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        pool = ThreadPoolExecutor(workers)
        for _ in range(workers):
            pipe, environment = subprocess.PIPE, {"PYTHONHASHSEED": "0"}
            jail = subprocess.Popen(JAIL, stdin=pipe, stdout=pipe, text=True, cwd=folder, env=environment)
            jails.put(stack.enter_context(jail))
            stack.callback(jail.kill)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        progress, verdicts = stack.enter_context(Progress(f"{title}: testing", len(unique))), {}
        for program, verdict in zip(unique, pool.map(run, unique), strict=True):
            verdicts[program] = verdict
            progress.update(len(verdicts))
    return [verdicts[program] for program in programs]


@cache
def check_sandbox() -> None:
    """Refuse unless a sound program passes and cannot read this file."""
    reading = f"open({__file__!r}).read()"
    verdicts = run_programs([("import decimal, hashlib", "assert True"), ("", reading)], 5, "sandbox", workers=1)
    if verdicts[0] != "passed" or not verdicts[1].startswith("PermissionError"):
        raise UserError(f"Generated code runs only in a sandbox, and it fails its check here: {verdicts}.")
