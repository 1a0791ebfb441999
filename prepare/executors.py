"""Run a function over tasks: on this machine's cores, or through datatrove on a Slurm or Ray cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from litkiln.errors import UserError
from litkiln.progress import Progress
from prepare.attempts import remove_unfinished, unfinished_bytes

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass
class Executor:
    kind: Literal["local", "slurm", "ray"] = "local"
    workers: int | None = None  # tasks at a time; by default one a core, or as many as the cluster allows
    options: dict[str, Any] = field(default_factory=dict)  # for datatrove's executor, such as `partition` and `time`

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UserError("`workers` must be at least 1.")
        if self.kind == "local" and self.options:
            raise UserError("`options` are for `kind: slurm` and `kind: ray`.")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(
    function: Callable[[Task], None], tasks: Sequence[Task], executor: Executor, work: Path, title: str
) -> None:
    """With progress, for tasks that each write an `attempt` in `work`."""
    remove_unfinished(work)
    with Progress(title, len(tasks), poll=lambda: f"{unfinished_bytes(work) / 1e6:,.1f} MB in open tasks") as progress:
        for done, _ in enumerate(run_tasks(function, tasks, executor, work / "logs"), start=1):
            progress.update(done)


def run_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], executor: Executor, folder: Path
) -> Iterator[Result]:
    """`function(task)` for each task, in order. All must pickle. A cluster keeps its logs under `folder`."""
    workers = min(executor.workers or cores(), len(tasks))
    if executor.kind != "local" and tasks:
        from prepare.cluster import run_on_cluster

        yield from run_on_cluster(function, tasks, executor, folder)
    elif workers <= 1:
        yield from map(function, tasks)
    else:
        # Not forked: the encoders' thread pools do not survive a fork.
        context, threads = multiprocessing.get_context("spawn"), max(1, cores() // workers)
        stop, stopper = context.Pipe(duplex=False)
        with stop, stopper, ProcessPoolExecutor(workers, context, _start_worker, (threads, stop)) as pool:
            try:
                # Not `pool.map`, whose cancelled tasks make Python 3.11 print a traceback when the workers stop.
                for future in [pool.submit(function, task) for task in tasks]:
                    yield future.result()
            except BrokenProcessPool:
                raise UserError("A worker was killed, perhaps for lack of memory. Rerun with fewer workers.") from None
            except BaseException:
                stopper.close()
                raise


def _start_worker(threads: int, stop: Any) -> None:
    def exit_with_parent() -> None:
        stop.poll(None)  # returns when the parent closes its end or dies, even by kill -9
        os._exit(1)

    os.environ.update(RAYON_NUM_THREADS=str(threads), FASTOKENS_BPE_THREADS=str(min(threads, 4)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
