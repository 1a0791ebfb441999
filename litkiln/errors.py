"""A user's mistake ends in one message and a non-zero exit, never a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something that the user can put right. The message names the file, key or row, and the way out."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    # A full disk or a folder without permission is the user's to fix too, and the system's message names it.
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
