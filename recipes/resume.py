"""Where a launch starts: afresh, from a checkpoint, or not at all. It never starts from one that does not fit."""

import time
from pathlib import Path
from typing import Any

from litkiln.errors import UserError
from litkiln.progress import say
from recipes.checkpoint import PROGRESS, RUN, Damaged, read_config, read_json, verify
from recipes.schedule import Schedule
from recipes.settings import differences


def checkpoint_to_resume(out_dir: Path, resume: bool | str | Path, record: dict[str, Any]) -> Path | None:
    """`record` is the `run.json` that this launch would write."""
    own = _checkpoints(out_dir)
    named = Path(resume) if resume not in (True, False, "auto") else None  # type: ignore[arg-type]
    if named and named.is_file():
        named = named.parent
    if own and not resume:
        raise UserError(f"{out_dir} holds a run already. Go on with `--resume auto`, or choose another --out_dir.")
    if own:
        # Also when `resume` names another run, so that the same command goes on after a crash.
        newest = _newest_whole(own)
        if named and named.resolve().parent == out_dir.resolve() and named.resolve() != newest.resolve():
            raise UserError(f"{out_dir} has gone past {named.name}. Give the branch its own --out_dir.")
        for damaged in own[own.index(newest) + 1 :]:
            damaged.rename(damaged.with_name(f"damaged-{damaged.name}-{time.time_ns()}"))
        _check_fit(newest, record)
        return newest
    if named:
        return _branch_point(named, record)
    if resume is True:
        raise UserError(f"There is no checkpoint in {out_dir}. `--resume auto` starts afresh in that case.")
    return None


def _checkpoints(run: Path) -> list[Path]:
    found = sorted(folder for folder in run.glob("step-*") if folder.is_dir()) + list(run.glob("final"))
    if found and not (run / RUN).exists() and not any((folder / RUN).exists() for folder in found):
        raise UserError(
            f"{run} holds checkpoints that litkiln did not write. Choose another --out_dir; "
            "--initial_checkpoint_dir can start from one of them."
        )
    return found


def _newest_whole(checkpoints: list[Path]) -> Path:
    for checkpoint in reversed(checkpoints):
        try:
            for name in (PROGRESS, RUN):
                if not read_json(checkpoint / name):
                    raise Damaged(checkpoint / name, "missing")
            read_config(checkpoint)
            verify(checkpoint)
        except Damaged as damage:
            say(f"Passing over {checkpoint.name}: {damage}")
        else:
            return checkpoint
    raise UserError(f"No checkpoint in {checkpoints[0].parent} is whole. Restore one, or choose another --out_dir.")


def _branch_point(named: Path, record: dict[str, Any]) -> Path:
    """The checkpoint that was named, or a named run's last one that lies on the new schedule too."""
    candidates = [named] if (named / PROGRESS).exists() else _checkpoints(named)
    if not candidates:
        raise UserError(f"resume: {named} is neither a litkiln run nor one of its checkpoints.")
    checkpoint = _newest_whole([folder for folder in candidates if not _changes(folder, record)] or candidates[:1])
    _check_fit(checkpoint, record)
    return checkpoint


def _check_fit(checkpoint: Path, record: dict[str, Any]) -> None:
    if changes := _changes(checkpoint, record):
        way_out = "Undo that, or choose another --out_dir."
        if all(change.startswith(("schedule.steps", "schedule.decay_from", "epochs")) for change in changes):
            way_out = f"To extend the run from its plateau, add `--resume {checkpoint.parent} --out_dir NEW_FOLDER`."
        raise UserError(
            "\n  ".join([f"The recipe differs from the one that wrote {checkpoint}:", *changes]) + f"\n{way_out}"
        )


def _changes(checkpoint: Path, new: dict[str, Any]) -> list[str]:
    old, progress = read_json(checkpoint / RUN), read_json(checkpoint / PROGRESS)
    if not (old and progress):
        return [f"{checkpoint} has no {RUN} or {PROGRESS}"]
    before, after = _identity(old), _identity(new)
    schedules = [Schedule(**identity["schedule"]) for identity in (before, after)]
    if checkpoint.name != "final" and schedules[0].shares_past_with(schedules[1], progress["step"]):
        after |= {key: before[key] for key in ("schedule", "epochs")}  # only the future differs
    return differences(before, after)


def _identity(record: dict[str, Any]) -> dict[str, Any]:
    """What must not change within a run. Paths may: data and parent are known by their content."""
    total = sum(data["share"] for data in record["data"])
    return record["settings"] | {
        "stage": record["stage"],
        "eval.max_iters (as sequences)": record["validation_sequences"],
        "initial_checkpoint_dir (its weights)": record["parent"] and record["parent"]["fingerprint"],
        "sources": {
            f"#{number}": {"content": data["fingerprint"], "share": data["share"] / total}
            for number, data in enumerate(record["data"], start=1)
        },
    }
