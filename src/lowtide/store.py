"""Saves each of the engine's decisions so that a killed run resumes from the last one.

Files are written before the transaction that names them and deleted after the one that stops naming
them, so the database alone decides what has happened.
"""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lowtide import files
from lowtide.checkpoints import Checkpoint
from lowtide.downloads import Downloads
from lowtide.engine import Commit, RoundRecord, Saved, State
from lowtide.errors import LowtideError
from lowtide.ledger import Entry
from lowtide.messages import Client
from lowtide.settings import Settings
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing

FORMAT_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE run (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE clients (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE jobs (key INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE rounds (key INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE payloads (key INTEGER PRIMARY KEY, content BLOB NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_DATABASE = "run.db"
# A payload up to this size goes in the database, where many share one sync. A larger one is a file.
_LARGEST_BLOB = 1 << 18

# An operator's patience and overrulings do not make it another run.
_CHANGEABLE = {
    "run.min_clients",
    "run.job_timeout",
    "run.reconnect_timeout",
    "run.transfers",
    "screening.keep",
    "screening.exclude",
}


def _differences(stored: Any, given: Any, key: str = "") -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(given, dict):
        for name in sorted(stored.keys() | given.keys()):
            yield from _differences(stored.get(name), given.get(name), f"{key}.{name}".lstrip("."))
    elif stored != given and key not in _CHANGEABLE:
        yield key


def _packing(state: State) -> Packing:
    assert state.task is not None
    return state.task.layout.packing


def _delete_all_but(folder: Path, kept: Iterable[object]) -> None:
    for name in {path.name for path in folder.iterdir()} - set(map(str, kept)):
        (folder / name).unlink(missing_ok=True)


class Store:
    """Holds `folder` for one process. Unless `durable`, it survives a kill but not a power cut."""

    def __init__(self, folder: Path, settings: Settings, *, durable: bool) -> None:
        self._folder = folder
        self._durable = durable
        self._lock = files.lock_folder(folder)
        self.spool = folder / "spool"
        self._models, self._broadcasts = folder / "models", folder / "broadcasts"
        self._updates, self._first = folder / "updates", self._models / "first"
        self._db = sqlite3.connect(folder / _DATABASE, check_same_thread=False)
        try:
            self._prepare()
            self._claim(settings)
        except BaseException:
            self.close()
            raise
        self.run_id: str = self._value("id")
        self._checkpoint = (value := self._value("checkpoint")) and Checkpoint.model_validate(value)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / files.LOCK).exists() or (folder / _DATABASE).exists()

    def _prepare(self) -> None:
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise LowtideError(f"Cannot read the run in {self._folder}: {error}.") from None
        if version > FORMAT_VERSION:
            raise LowtideError(
                f"{self._folder} is in state format {version}, and this Lowtide reads up to "
                f"{FORMAT_VERSION}. Upgrade Lowtide."
            )
        self._db.execute("PRAGMA page_size = 16384")  # Fewer pages for each payload.
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
        if not version:
            self._db.executescript(_SCHEMA)
        shutil.rmtree(self.spool, ignore_errors=True)
        for folder in (self.spool, self._models, self._broadcasts, self._updates):
            folder.mkdir(exist_ok=True)

    def _claim(self, settings: Settings) -> None:
        """Until a job has been sent there is nothing to lose, so the run starts afresh."""
        given = settings.record()
        if not self._db.execute("SELECT 1 FROM jobs LIMIT 1").fetchone():
            with self._db:
                for table in ("run", "clients", "rounds"):
                    self._db.execute(f"DELETE FROM {table}")
                self._put("run", [("id", json.dumps(secrets.token_hex(8))), ("settings", json.dumps(given))])
        elif changed := list(_differences(self._value("settings"), given)):
            raise LowtideError(
                f"{self._folder.parent} holds a run with other settings ({', '.join(changed)}). "
                "Restore them to resume it, or choose another --out."
            )

    def close(self) -> None:
        self._db.close()
        self._lock.close()

    def load(self) -> Saved:
        state = self.state()
        return Saved(
            state=state,
            clients=self.clients(),
            entries=self.entries(),
            keeper=self._checkpoint.read(self._models, _packing(state)) if self._checkpoint else None,
            payload=self.payload,
            first_model=lambda: Model(_packing(state), files.read_array(self._first)),
        )

    def state(self) -> State:
        return State.model_validate(self._value("state") or {})

    def clients(self) -> list[Client]:
        return [Client.model_validate_json(text) for text in self._texts("clients")]

    def entries(self, first_job: int = 0) -> Iterator[Entry]:
        return map(Entry.model_validate_json, self._texts("jobs", first_job))

    def rounds(self, first_round: int = 0) -> Iterator[RoundRecord]:
        return map(RoundRecord.model_validate_json, self._texts("rounds", first_round))

    def model(self, state: State) -> Model:
        path, size = self.downloads(state).snapshot
        return Model(_packing(state), np.memmap(path, mode="r", shape=size))

    def downloads(self, state: State) -> Downloads:
        """As of the last commit, which `state` must be."""
        checkpoint = self._checkpoint
        return Downloads(
            digest=state.model_digest,
            snapshot=(checkpoint.path(self._models), _packing(state).snapshot_bytes)
            if checkpoint
            else (self._first, 0),
            broadcasts=tuple(state.broadcasts),
            folder=self._broadcasts,
        )

    def payload(self, job_id: int) -> bytes:
        row = self._db.execute("SELECT content FROM payloads WHERE key = ?", (job_id,)).fetchone()
        return bytes(row[0]) if row else (self._updates / str(job_id)).read_bytes()

    def save_clients(self, clients: Iterable[Client], state: State) -> None:
        with self._db:
            self._put("clients", [(client.name, client.model_dump_json()) for client in clients])
            self._put_state(state)

    def save_plan(self, entries: Iterable[Entry], state: State) -> None:
        with self._db:
            self._put("jobs", [(entry.job.id, entry.model_dump_json()) for entry in entries])
            self._put_state(state)

    def save_settlements(self, settled: Iterable[tuple[Entry, bytes | Path]]) -> None:
        """Book jobs, and keep each payload or spooled file that there is to aggregate."""
        with self._db:
            for entry, payload in settled:
                if entry.outcome == "accepted" and entry.bytes_up:
                    self._keep(entry.job.id, payload)
                self._put("jobs", [(entry.job.id, entry.model_dump_json())])

    def save_commit(self, commit: Commit, state: State, *, payloads: Collection[int]) -> None:
        """Commit a step whole, then delete all that it has outdated. Of payloads, `payloads` stay."""
        checkpoint, durable = self._checkpoint, self._durable
        if commit.keeper:
            checkpoint = Checkpoint.write(self._models, commit.keeper, last=checkpoint, durable=durable)
            if state.first_digest and not state.round:
                files.overwrite(self._first, [commit.keeper.model.snapshot], durable=durable)
        if commit.broadcast:
            files.write_whole(self._broadcasts / str(state.round), commit.broadcast, durable=durable)
        # Audits are wiped from the file. To wipe updates too would double the writing.
        self._db.execute(f"PRAGMA secure_delete = {'FAST' if commit.record else 'ON'}")
        with self._db:
            if commit.record:
                self._put("rounds", [(commit.record.round, commit.record.model_dump_json())])
            if checkpoint:
                self._put("run", [("checkpoint", checkpoint.model_dump_json())])
            self._put_state(state)
            unwanted = {key for (key,) in self._db.execute("SELECT key FROM payloads")} - set(payloads)
            self._db.executemany("DELETE FROM payloads WHERE key = ?", ((key,) for key in unwanted))
        self._checkpoint = checkpoint
        self._tidy(state, payloads)

    def _tidy(self, state: State, payloads: Collection[int]) -> None:
        done = state.phase == "done"
        _delete_all_but(self.spool, ())
        _delete_all_but(self._updates, payloads)
        _delete_all_but(self._broadcasts, () if done else (one.round for one in state.broadcasts))
        if not state.first_digest:
            self._first.unlink(missing_ok=True)
        if done:
            _delete_all_but(self._models, [self._checkpoint.path(self._models).name])
            self._db.execute("VACUUM")

    def _keep(self, job_id: int, payload: bytes | Path) -> None:
        if isinstance(payload, Path):
            files.move(payload, self._updates / str(job_id), durable=self._durable)
        elif len(payload) > _LARGEST_BLOB:
            files.write_whole(self._updates / str(job_id), payload, durable=self._durable)
        else:
            self._put("payloads", [(job_id, payload)])

    def _put(self, table: str, rows: Iterable[tuple[str | int, str | bytes]]) -> None:
        self._db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)

    def _put_state(self, state: State) -> None:
        self._put("run", [("state", state.model_dump_json())])

    def _value(self, key: str) -> Any:
        row = self._db.execute("SELECT json FROM run WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def _texts(self, table: str, first_key: int | str = "") -> Iterator[str]:
        rows = self._db.execute(f"SELECT json FROM {table} WHERE key >= ? ORDER BY key", (first_key,))
        return (text for (text,) in rows)
