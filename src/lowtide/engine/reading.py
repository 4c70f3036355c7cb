"""Decodes updates for an aggregator. While it adds one up, another core decodes the next."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from itertools import pairwise

from lowtide.engine.state import Memory
from lowtide.weights.changes import Changes
from lowtide.weights.delta import Delta
from lowtide.weights.packing import Packing

# A smaller payload is not worth handing over, and a larger one not worth the memory.
_WORTH_IT_BYTES = range(1 << 14, 1 << 22)


class Reader:
    def __init__(
        self, packing: Packing, payload: Callable[[int], bytes], helper: Executor, likely: Sequence[Memory]
    ) -> None:
        """`likely` is the order in which they will probably be read."""
        self._packing, self._payload, self._helper = packing, payload, helper
        self._next = {one.job: following for one, following in pairwise(likely)}
        self._ahead: dict[int, Future[Delta]] = {}
        self._last_bytes = 0

    def read(self, memory: Memory) -> Delta:
        ahead, self._ahead = self._ahead.get(memory.job), {}
        payload = b"" if ahead else self._fetch(memory)
        if (following := self._next.get(memory.job)) and self._last_bytes in _WORTH_IT_BYTES:
            self._ahead[following.job] = self._helper.submit(self._decode, following, self._fetch(following))
        return ahead.result() if ahead else self._decode(memory, payload)

    def _fetch(self, memory: Memory) -> bytes:
        payload = self._payload(memory.job)
        self._last_bytes = len(payload)
        return payload

    def _decode(self, memory: Memory, payload: bytes) -> Delta:
        return Changes(self._packing, payload).delta().scaled(memory.factor)
