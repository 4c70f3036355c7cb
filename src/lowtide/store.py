"""Saves each of the engine's decisions so that a killed run resumes from the last one.

Files are written before the transaction that names them and deleted after the one that stops naming
them, so the database alone decides what has happened.
"""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from lowtide import databases, files, locks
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

_SCHEMA = """
CREATE TABLE run (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE clients (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE jobs (key INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE rounds (key INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE payloads (key INTEGER PRIMARY KEY, content BLOB NOT NULL);
"""

_DATABASE = "run.db"
# A payload up to this size goes in the database, where many share one sync. A larger one is a file.
_LARGEST_BLOB = 1 << 18

# An operator's patience and overrulings do not make it another run.
_CHANGEABLE = {
    "run.min_clients",
    "run.straggler_timeout",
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
        self.spool = folder / "spool"
        self._models, self._broadcasts = folder / "models", folder / "broadcasts"
        self._updates, self._first = folder / "updates", self._models / "first"
        with ExitStack() as stack:
            stack.enter_context(locks.lock_folder(folder))
            self._db = databases.connect(folder / _DATABASE, FORMAT_VERSION, _SCHEMA, durable=durable)
            stack.callback(self._db.close)
            self._claim(settings)
            shutil.rmtree(self.spool, ignore_errors=True)
            for part in (self.spool, self._models, self._broadcasts, self._updates):
                part.mkdir(exist_ok=True)
            self.close = stack.pop_all().close
        self.run_id: str = self._value("id")
        self._checkpoint = (value := self._value("checkpoint")) and Checkpoint.model_validate(value)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / locks.LOCK).exists() or (folder / _DATABASE).exists()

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

    def best_model(self, state: State) -> Model:
        return Model(_packing(state), np.memmap(self._best(state), mode="r"))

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

    def save_state(self, state: State, entries: Iterable[Entry] = ()) -> None:
        with self._db:
            self._put_entries(entries)
            self._put_state(state)

    def save_settlements(self, settled: Iterable[tuple[Entry, bytes | Path]]) -> None:
        """Book jobs, and keep each payload or spooled file that there is to aggregate."""
        with self._db:
            for entry, payload in settled:
                if entry.outcome == "accepted" and entry.bytes_up:
                    self._keep(entry.job.id, payload)
                self._put_entries([entry])

    def save_commit(self, commit: Commit, state: State, *, payloads: Collection[int]) -> None:
        """Commit a step whole, then delete all that it has outdated. Of payloads, `payloads` stay."""
        checkpoint, durable = self._checkpoint, self._durable
        if commit.was_best:
            path, size = self.downloads(state).snapshot
            files.copy_start(path, self._best(state), size, durable=durable)
        if state.phase == "done":  # Nothing but the model will be needed again.
            checkpoint = Checkpoint(slot=checkpoint.slot, owed=False, arrays={})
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
            self._put_entries(commit.set_aside)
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
        model, size = self.downloads(state).snapshot
        kept = [model, self._best(state), *([self._first] if state.first_digest and not done else [])]
        spare = [] if done else self._models.glob("checkpoint-?")
        _delete_all_but(self._models, (path.name for path in (*kept, *spare)))
        if done:
            os.truncate(model, size)
            self._db.execute("VACUUM")

    def _best(self, state: State) -> Path:
        return self._models / f"best-{state.best.round if state.best else 'none'}"

    def _keep(self, job_id: int, payload: bytes | Path) -> None:
        if isinstance(payload, Path):
            files.move(payload, self._updates / str(job_id), durable=self._durable)
        elif len(payload) > _LARGEST_BLOB:
            files.write_whole(self._updates / str(job_id), payload, durable=self._durable)
        else:
            self._put("payloads", [(job_id, payload)])

    def _put(self, table: str, rows: Iterable[tuple[str | int, str | bytes]]) -> None:
        self._db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)

    def _put_entries(self, entries: Iterable[Entry]) -> None:
        self._put("jobs", [(entry.job.id, entry.model_dump_json()) for entry in entries])

    def _put_state(self, state: State) -> None:
        self._put("run", [("state", state.model_dump_json())])

    def _value(self, key: str) -> Any:
        row = self._db.execute("SELECT json FROM run WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def _texts(self, table: str, first_key: int | str = "") -> Iterator[str]:
        rows = self._db.execute(f"SELECT json FROM {table} WHERE key >= ? ORDER BY key", (first_key,))
        return (text for (text,) in rows)
