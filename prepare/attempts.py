"""A task's output folder, safe from a second run of the same task."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from litkiln.files import remove_folder, staged_folder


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
