"""Every run that a coordinator has been given: the queue, and the history."""

import json
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from lowtide import initial_model, runfile, units
from lowtide.errors import LowtideError, reading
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
    every: _Line | None = Field(None, description='To train again on a schedule, such as "7d".')
    start_from: Literal["best"] | Annotated[int, Field(ge=1, le=10**9)] | None = Field(
        None, description="The promoted model of this name, or a run's number."
    )

    @property
    def every_s(self) -> float | None:
        if self.every is None:
            return None
        with reading("every"):
            if not 1 <= (every_s := units.parse_duration(self.every)) <= 1e9:
                raise ValueError("it must be from a second to 30 years")
        return every_s

    @property
    def contends(self) -> bool:
        """Whether its model is to be set against the promoted one."""
        return self.start_from == "best" or self.every is not None

    def prepare(self, out: Path, first_model: Path | None = None) -> Setup:
        start = [
            f"run.initial_model={json.dumps(str(first_model), ensure_ascii=False)}",
            "run.score_initial_model=true",
        ]
        overrides = [*self.overrides, *(start if first_model else [])]
        return prepare(runfile.parse(self.text, Path(self.path), overrides), out, made_up=False)

    def checked(self) -> "Submission":
        """Raises now for whatever would stop its run from opening."""
        if self.every_s and isinstance(self.start_from, int):
            raise LowtideError(
                "A scheduled run starts from the promoted model. Give --from best, or no --every."
            )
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
    state: Literal["scheduled", "queued", "paused", "stopped", "failed", "finished"] = "queued"
    error: str | None = None
    progress: Status | None = None  # when it was last closed
    due_s: float | None = None  # if a schedule made it
    follows: int | None = None  # the run before it in that schedule
    started_from: int | None = None  # the run whose model it began with; 0 for none
    promoted: bool = False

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

    def scheduled(self) -> list[RunRecord]:
        """Soonest first."""
        return sorted(
            (r for r in self.all() if r.state == "scheduled"), key=lambda record: record.due_s or 0.0
        )

    def get(self, run: int) -> RunRecord:
        if record := self._table.get(str(run)):
            return record
        raise NotFound(f"There is no run {run}. `lowtide runs` lists them.")

    def folder_of(self, record: RunRecord) -> Path:
        return self._folder / record.folder

    def add(self, submission: Submission, **more: Any) -> RunRecord:
        if len(self.queue()) >= LONGEST_QUEUE and not more:
            raise Conflict(f"The queue is full, with {LONGEST_QUEUE:,} runs. Stop some.")
        return self._new(submission.name, submission, **more)

    def add_folder(self, out: Path) -> RunRecord:
        """A run that was named on the command line. Its folder says which it is."""
        known = next((record for record in self.all() if record.folder == str(out)), None)
        return self.requeue(known.id) if known else self._new(out.name, None, folder=str(out))

    def requeue(self, run: int) -> RunRecord:
        return self.change(run, state="queued", error=None, place=self._last_place() + 1)

    def change(self, run: int, **changes: Any) -> RunRecord:
        return self._table.put(str(run), self.get(run).model_copy(update=changes))

    def _last_place(self) -> int:
        return max((record.place for record in self.all()), default=0)

    def _new(self, name: str, submission: Submission | None, *, folder: str = "", **more: Any) -> RunRecord:
        run, place = len(self._table) + 1, self._last_place() + 1
        record = RunRecord(
            id=run,
            name=name,
            submission=submission,
            folder=folder or f"runs/{run}",
            submitted_s=time.time(),
            place=place,
            **more,
        )
        return self._table.put(str(run), record)
