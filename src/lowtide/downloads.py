"""The current model as clients fetch it. It changes with nothing but a commit, so any thread may use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lowtide.engine import downlink
from lowtide.engine.state import Broadcast


@dataclass(frozen=True)
class Download:
    digest: str  # of the model that it leads to
    pieces: tuple[tuple[Path, int], ...]  # the first so many bytes of each file

    @property
    def size(self) -> int:
        return sum(size for _, size in self.pieces)

    def chunks(self, offset: int, most_bytes: int) -> Iterator[bytes]:
        for path, size in self.pieces:
            with path.open("rb") as file:
                for start in range(offset, size, most_bytes):
                    file.seek(start)
                    yield file.read(min(most_bytes, size - start))
            offset = max(0, offset - size)


@dataclass(frozen=True, kw_only=True)
class Downloads:
    digest: str
    snapshot: tuple[Path, int]
    broadcasts: Sequence[Broadcast]
    folder: Path  # of the broadcasts

    def to(self, held_digest: str) -> Download:
        """For a client that holds this model."""
        missed = downlink.missed(self.broadcasts, held_digest, self.digest)
        if missed is None:
            return Download(self.digest, (self.snapshot,))
        sizes = (one.delta_bytes + (one.buffer_bytes if one is missed[-1] else 0) for one in missed)
        return Download(self.digest, tuple((self.folder / str(one.round), next(sizes)) for one in missed))
