"""The agent's copy of the model. It is on disk, so it outlives a restart and a large one takes no memory."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from lowtide import files
from lowtide.codec.binary import Reader
from lowtide.errors import LowtideError
from lowtide.messages import Job
from lowtide.tensors import Array, digest
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing
from lowtide.worker.outbox import HELD_BYTES

# From a held digest and an offset, to the rest of a download. It raises if the line is cut.
Fetch = Callable[[str, int], Iterable[bytes]]


class ModelCopy:
    """The file is never synced or written whole, since its hash is checked before every job."""

    def __init__(self, folder: Path, packing: Packing, untrained: Callable[[], Model]) -> None:
        self._folder, self._path, self._packing = folder, folder / "model", packing
        if not self._path.exists() or self._path.stat().st_size != packing.snapshot_bytes:
            # Built from the same seed or the same pretrained weights, it is the run's first model already.
            files.overwrite(self._path, [untrained().snapshot], durable=False)
        self._in_hand: Array | None = None  # if it is large, only until its job first reads it
        self.digest = digest(self.read().data)
        self.downloaded_bytes = 0  # for the latest job
        self._job: Job | None = None

    def read(self) -> Array:
        snapshot = self._in_hand
        if self._packing.snapshot_bytes > HELD_BYTES:
            self._in_hand = None
        return files.read_array(self._path, self._packing.snapshot_bytes) if snapshot is None else snapshot

    def bring_to(self, job: Job, sent: bytes, fetch: Fetch) -> None:
        """Hold the job's model. `sent` came with the job. If a fetch is cut, call again to go on."""
        if self._job != job:
            self._job, self.downloaded_bytes = job, 0
        if not job.model_digest:
            return
        if self.digest == job.model_digest:
            self._hold(self.read())
        elif sent and self.digest == job.held_digest:
            self._take(sent)
        elif self.digest:
            self._download(job, fetch)
        # Twice, since a download that resumed after a power cut may have begun badly.
        for _ in range(2):
            if self.digest != job.model_digest:
                self.digest, self._in_hand = "", None
                self._download(job, fetch)
        if self.digest != job.model_digest:
            raise LowtideError(
                "The model that the coordinator sent does not match its hash. "
                "Check that both have the same version of Lowtide."
            )

    def clear(self) -> None:
        for path in (self._path, *self._folder.glob("*.part")):
            path.unlink()

    def _download(self, job: Job, fetch: Fetch) -> None:
        path = self._folder / f"{digest(f'{self.digest}/{job.model_digest}'.encode())[:24]}.part"
        for stale in set(self._folder.glob("*.part")) - {path}:
            stale.unlink()
        with path.open("ab") as file:
            for chunk in fetch(self.digest, file.tell()):
                if file.tell() + file.write(chunk) > self._packing.snapshot_bytes:
                    break
        content = files.read_array(path)
        path.unlink()
        self._take(content.data)

    def _take(self, content: bytes | memoryview) -> None:
        self.downloaded_bytes += len(content)
        try:
            snapshot = self._caught_up(content)
        except LowtideError:
            self.digest, self._in_hand = "", None
        else:
            self._hold(snapshot)
            files.overwrite(self._path, [snapshot], durable=False)

    def _hold(self, snapshot: Array) -> None:
        self.digest, self._in_hand = digest(snapshot.data), snapshot

    def _caught_up(self, content: bytes | memoryview) -> Array:
        """Broadcasts are sent only if they come to less than a snapshot, so the size says which this is."""
        if len(content) == self._packing.snapshot_bytes:
            return np.require(np.frombuffer(content, np.uint8), requirements="W")
        model, reader = Model(self._packing, self.read()), Reader(content)
        while reader:
            model.apply(reader.block())
        return model.snapshot
