"""A task's output folder, safe from a second run of the same task."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litkiln.files import remove_folder, staged_folder

UNFINISHED = "..*.partial"  # what `staged_folder` makes of an attempt's hidden name


@contextmanager
def attempt(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block ends well, unless another attempt got there first.

    A cluster may still be running a task for a command that was killed, so each attempt has a name of its own.
    """
    own = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    with staged_folder(own) as folder:
        yield folder
    try:
        own.rename(target)
    except OSError:
        remove_folder(own)
        if not target.is_dir():
            raise


def unfinished_bytes(work: Path, files: str = "*") -> int:
    """How much the attempts in `work` have written so far, in whichever process or on whichever machine."""
    try:
        return sum(path.stat().st_size for path in work.glob(f"{UNFINISHED}/{files}"))
    except OSError:  # one has just ended
        return 0


def remove_unfinished(work: Path) -> None:
    """Free the disk that a killed command's attempts took."""
    for folder in work.glob(UNFINISHED):
        shutil.rmtree(folder, ignore_errors=True)
