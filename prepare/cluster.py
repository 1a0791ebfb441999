"""Tasks on a Slurm or Ray cluster, through datatrove's executors. Tasks and results travel by the shared disk."""

import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.progress import say
from prepare.executors import Executor

try:
    from datatrove.executor import RayPipelineExecutor, SlurmPipelineExecutor
except ImportError:
    raise UserError("Running on a cluster needs datatrove: pip install 'litkiln[curate]'") from None


def run_on_cluster(function: Callable, tasks: Sequence[Any], executor: Executor, folder: Path) -> Iterator[Any]:
    folder.mkdir(parents=True, exist_ok=True)
    job = Path(tempfile.mkdtemp(prefix=f"{executor.kind}-", dir=folder)).absolute()
    for rank, task in enumerate(tasks):
        (job / f"{rank}.task").write_bytes(pickle.dumps((function, task)))
    say(f"Running {len(tasks):,} tasks on {executor.kind}. Their logs are in {job}.")
    step = partial(_run_task, job, Path.cwd())
    settings = {"pipeline": [step], "tasks": len(tasks), "workers": executor.workers or -1, "logging_dir": str(job)}
    (_run_on_slurm if executor.kind == "slurm" else _run_on_ray)(settings, executor.options)

    results = [job / f"{rank}.result" for rank in range(len(tasks))]
    for path in results:
        if not path.exists():
            failed = sum(not result.exists() for result in results)
            raise UserError(f"{failed} of {len(tasks)} tasks did not finish; see {job}. The same command continues.")
        result = pickle.loads(path.read_bytes())
        if isinstance(result, UserError):
            raise result
        yield result


def _run_task(job: Path, working_folder: Path, _: Any, rank: int, world_size: int) -> None:
    """A datatrove pipeline of one step."""
    os.chdir(working_folder)
    function, task = pickle.loads((job / f"{rank}.task").read_bytes())
    try:
        result = function(task)
    except (UserError, OSError) as error:
        result = UserError(str(error))
    (job / f"{rank}.partial").write_bytes(pickle.dumps(result))
    (job / f"{rank}.partial").rename(job / f"{rank}.result")


class _SlurmExecutor(SlurmPipelineExecutor):
    def launch_merge_stats(self) -> None:
        """Our one step keeps no statistics, so no second job needs to queue for them."""


def _run_on_slurm(settings: dict[str, Any], options: dict[str, Any]) -> None:
    if not shutil.which("sbatch"):
        raise UserError("`executor.kind` is slurm, but there is no sbatch here. Run this on a cluster's login node.")
    defaults: dict[str, Any] = {"job_name": "litkiln", "qos": None}
    if not {"condaenv", "venv_path"} & set(options):
        defaults["env_command"] = f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"
    wait = {"sbatch_args": {**options.get("sbatch_args", {}), "wait": ""}}  # sbatch returns when the jobs have ended
    with suppress(subprocess.CalledProcessError):  # a task failed, which its missing result shows
        _build(_SlurmExecutor, settings, defaults | options | wait).launch_job()


def _run_on_ray(settings: dict[str, Any], options: dict[str, Any]) -> None:
    try:
        import ray
    except ImportError:
        raise UserError("`executor.kind` is ray, which needs: pip install 'litkiln[ray]'") from None
    pipeline = _build(RayPipelineExecutor, settings, options)
    if not ray.is_initialized():
        try:
            ray.init(address="auto", log_to_driver=False)
        except ConnectionError:
            raise UserError("No Ray cluster answers. Start one with `ray start --head`, or set RAY_ADDRESS.") from None
    pipeline.run()


def _build(kind: type, settings: dict[str, Any], options: dict[str, Any]) -> Any:
    try:
        return kind(**settings, **options)
    except TypeError as error:
        raise UserError(f"`executor.options` do not suit datatrove: {error}.") from None
