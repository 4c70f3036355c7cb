"""What a coordinator remembers beyond any one run: tables of models, held in memory and saved in SQLite."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from lowtide import databases, locks

FORMAT_VERSION = 1
_SCHEMA = "CREATE TABLE records (kind TEXT, key TEXT, json TEXT NOT NULL, PRIMARY KEY (kind, key));"

_Model = TypeVar("_Model", bound=BaseModel)


class Records:
    """Holds `folder` for one coordinator."""

    def __init__(self, folder: Path) -> None:
        self._lock, path = threading.Lock(), folder / "coordinator.db"
        with ExitStack() as stack:
            stack.enter_context(locks.lock_folder(folder))
            path.touch(0o600)  # A run file may hold Redis's password.
            self._db = databases.connect(path, FORMAT_VERSION, _SCHEMA, durable=True)
            stack.callback(self._db.close)
            self.close = stack.pop_all().close

    def execute(self, statement: str, *values: str) -> list[tuple[str, str]]:
        with self._lock, self._db:
            return self._db.execute(statement, values).fetchall()


class Table(Generic[_Model]):
    """Any thread may use it. A change shows only once it is on disk."""

    def __init__(self, records: Records, kind: str, model: type[_Model]) -> None:
        self._records, self._kind = records, kind
        rows = records.execute("SELECT key, json FROM records WHERE kind = ?", kind)
        self._rows = {key: model.model_validate_json(text) for key, text in rows}

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, key: str) -> _Model | None:
        return self._rows.get(key)

    def copy(self) -> dict[str, _Model]:
        return self._rows.copy()

    def put(self, key: str, row: _Model) -> _Model:
        statement = "INSERT OR REPLACE INTO records VALUES (?, ?, ?)"
        self._records.execute(statement, self._kind, key, row.model_dump_json())
        self._rows[key] = row
        return row

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._records.execute("DELETE FROM records WHERE kind = ? AND key = ?", self._kind, key)
            self._rows.pop(key, None)
