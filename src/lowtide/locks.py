"""Folders that one process holds at a time, and files that show whether their writer is still alive."""

import fcntl
from pathlib import Path
from typing import BinaryIO

from lowtide.errors import LowtideError

LOCK = "lowtide.lock"


def lock_folder(folder: Path) -> BinaryIO:
    """Create `folder` for its owner alone, and hold it until the file is closed or the process ends."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = (folder / LOCK).open("wb")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise LowtideError(
            f"Another Lowtide process is using {folder}. Stop that one, or choose another folder."
        ) from None
    return lock


def hold(path: Path) -> BinaryIO:
    file = path.open("rb")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def is_held(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
