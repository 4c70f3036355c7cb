"""SQLite files with a versioned format, and what it looks like when their disk gives out."""

import errno
import sqlite3
from contextlib import ExitStack
from pathlib import Path

from lowtide.errors import LowtideError


def is_disk_trouble(error: BaseException) -> bool:
    """A fault that someone can mend from outside, after which all that was saved is still good."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO)
    return isinstance(error, sqlite3.OperationalError) and "disk" in str(error)


def connect(path: Path, version: int, schema: str, *, durable: bool) -> sqlite3.Connection:
    """Unless `durable`, a transaction survives a kill but not a power cut."""
    with ExitStack() as on_failure:
        database = sqlite3.connect(path, check_same_thread=False)
        on_failure.callback(database.close)
        try:
            (found,) = database.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            if is_disk_trouble(error):
                raise
            raise LowtideError(
                f"Cannot read {path}: {error}. Restore it from a backup, or choose another folder."
            ) from None
        if found > version:
            raise LowtideError(
                f"{path.parent} is in state format {found}, and this Lowtide reads up to {version}. "
                "Upgrade Lowtide."
            )
        database.execute("PRAGMA page_size = 16384")  # Fewer pages for each payload.
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        if not found:
            database.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
        on_failure.pop_all()
    return database
