"""Holds a run's few model-sized arrays, and does all the arithmetic on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lowtide.codec import CodecError
from lowtide.codec.binary import block
from lowtide.compression import Codings
from lowtide.engine import checks
from lowtide.engine.averaging import merge_buffers
from lowtide.errors import LowtideError
from lowtide.messages import Coding
from lowtide.tensors import Array, Tensors
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import Changes, pack
from lowtide.weights.delta import Delta
from lowtide.weights.model import Model


@dataclass(frozen=True, kw_only=True)
class Move:
    """The model after a round, and the blocks that bring a client up to it if broadcasts are compressed."""

    digest: str
    delta: bytes = b""
    buffers: bytes = b""  # all that have ever changed, so that only the latest need be sent
    changed_buffers: Sequence[str] = ()


@dataclass(kw_only=True)
class Keeper:
    model: Model
    owed: Array | None = None  # error feedback: the part of the steps that broadcasts have left out so far
    arrays: Tensors = field(default_factory=dict)  # the aggregator's

    def check(self, update: bytes, codings: Codings) -> checks.Norms:
        return checks.check_update(update, self.model, spectral=codings.spectral)

    def move(
        self,
        aggregate: Callable[[], Array],
        updates: Iterable[tuple[float, Mapping[str, float], bytes]],
        codings: Codings,
        changed_buffers: Iterable[str],
    ) -> Move:
        """Take a step, and merge the buffers of `updates` by their shares and any factors on those."""
        model, packing = self.model, self.model.packing
        delta = self._step(aggregate, codings)
        buffers = (
            (share, clips, Changes(packing, update).buffers(model)) for share, clips, update in updates
        )
        merged = merge_buffers(model, buffers) if packing.buffers else {}
        model.assign(merged)
        if not delta:
            return Move(digest=model.digest())
        changed = {name: model[name] for name in sorted({*changed_buffers, *merged})}
        return Move(
            digest=model.digest(),
            delta=block(delta),
            buffers=block(pack(packing, Coding(), None, write_buffers(packing, changed))[0])
            if changed
            else b"",
            changed_buffers=list(changed),
        )

    def _step(self, aggregate: Callable[[], Array], codings: Codings) -> bytes:
        packing, coding, step = self.model.packing, codings.down, aggregate()
        if not isinstance(step, np.ndarray) or step.shape != (packing.size,):
            raise LowtideError(f"The aggregator must give a vector of {packing.size:,} values.")
        if coding is None:
            self.model.add(Delta.of(step.astype(packing.dtype, copy=False), spectral=codings.spectral))
            return b""
        self.owed = packing.zeros() if self.owed is None else self.owed
        self.owed += step
        del step  # Coding needs the room.
        try:
            payload, delta = pack(packing, coding, self.owed, b"")
        except CodecError:
            raise self.model.overflow(int(np.isfinite(self.owed).argmin())) from None
        self.model.add(delta, owed=self.owed)
        return payload
