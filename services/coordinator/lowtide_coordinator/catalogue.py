"""Every run that a coordinator has been given: the queue, and the history."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from lowtide import initial_model, runfile
from lowtide.messages import Name
from lowtide.preparation import Setup, prepare
from lowtide.status import Status
from lowtide_coordinator.errors import Conflict, NotFound
from lowtide_coordinator.records import Records, Table

LONGEST_QUEUE = 1000

_Line = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=runfile.LARGEST_RUN_FILE, description="The run file's TOML.")
    path: _Line = Field("run.toml", description="Where relative paths start, on the coordinator's machine.")
    overrides: list[_Line] = Field([], max_length=1000, description="Each as section.key=value.")
    name: Name = "run"

    def prepare(self, out: Path) -> Setup:
        return prepare(runfile.parse(self.text, Path(self.path), self.overrides), out, made_up=False)

    def checked(self) -> "Submission":
        """Raises now for whatever would stop its run from opening."""
        setup = self.prepare(Path())
        with closing(setup.source):
            initial_model.read(setup.settings)
        return self.model_copy(update={"path": str(Path(self.path).absolute())})


class RunRecord(BaseModel):
    id: int
    name: str
    submission: Submission | None  # none for a run that a command holds by itself
    folder: str  # within the coordinator's, unless it is absolute
    submitted_s: float
    place: int  # in the queue
    state: Literal["queued", "paused", "stopped", "failed", "finished"] = "queued"
    error: str | None = None
    progress: Status | None = None  # when it was last closed

    @property
    def pending(self) -> bool:
        return self.state in ("queued", "paused")


class Catalogue:
    def __init__(self, records: Records, folder: Path) -> None:
        self._table, self._folder = Table(records, "run", RunRecord), folder
        for record in self.queue():
            if record.submission is None:
                self.change(record.id, state="stopped")

    def all(self) -> list[RunRecord]:
        return sorted(self._table.copy().values(), key=lambda record: record.id)

    def queue(self) -> list[RunRecord]:
        return sorted((record for record in self.all() if record.pending), key=lambda record: record.place)

    def get(self, run: int) -> RunRecord:
        if record := self._table.get(str(run)):
            return record
        raise NotFound(f"There is no run {run}. `lowtide runs` lists them.")

    def folder_of(self, record: RunRecord) -> Path:
        return self._folder / record.folder

    def add(self, submission: Submission) -> RunRecord:
        if len(self.queue()) >= LONGEST_QUEUE:
            raise Conflict(f"The queue is full, with {LONGEST_QUEUE:,} runs. Stop some.")
        return self._new(submission.name, submission, f"runs/{len(self._table) + 1}")

    def add_folder(self, out: Path) -> RunRecord:
        """A run that was named on the command line. Its folder says which it is."""
        known = next((record for record in self.all() if record.folder == str(out)), None)
        return self.requeue(known.id) if known else self._new(out.name, None, str(out))

    def requeue(self, run: int) -> RunRecord:
        return self.change(run, state="queued", error=None, place=self._last_place() + 1)

    def change(self, run: int, **changes: Any) -> RunRecord:
        return self._table.put(str(run), self.get(run).model_copy(update=changes))

    def _last_place(self) -> int:
        return max((record.place for record in self.all()), default=0)

    def _new(self, name: str, submission: Submission | None, folder: str) -> RunRecord:
        run, place = len(self._table) + 1, self._last_place() + 1
        record = RunRecord(
            id=run, name=name, submission=submission, folder=folder, submitted_s=time.time(), place=place
        )
        return self._table.put(str(run), record)
