"""Keeps an agent on a line to the coordinator, dialling again until it is refused or the run ends."""

import queue
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from lowtide.messages import Battery
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent.line import Cut, JobClosed, Line, Route

LONGEST_PAUSE_S = 3.0

_Result = TypeVar("_Result")


def pauses(longest_s: float) -> Iterator[float]:
    """Growing and jittered, so that a fleet does not redial in step."""
    # Its own generator: the global one is seeded for the job that is training meanwhile.
    jitter, pause_s, paused_s = random.SystemRandom(), 0.1, 0.0
    while True:
        yield pause_s * jitter.uniform(0.5, 1)
        # Only a long outage earns long pauses. In a short one, a job may be waiting.
        paused_s += pause_s
        pause_s = min(2 * pause_s, max(LONGEST_PAUSE_S, paused_s / 50), longest_s)


def is_last(instruction: pb.Instruction) -> bool:
    return instruction.WhichOneof("what") in ("ended", "reload")


class Connection:
    """A thread listens for instructions, so the agent stays online however long a job trains.

    `request` is called before each dial. Whatever it raises ends the connection.
    """

    def __init__(
        self,
        route: Route,
        request: Callable[[], pb.JoinRequest],
        tell: Callable[[str], None],
        longest_pause_s: float = LONGEST_PAUSE_S,
        battery: Callable[[], Battery | None] = lambda: None,
    ) -> None:
        self._dial = partial(Line, route, battery)
        self._request = request
        self._tell = tell  # why the line is down, or nothing once it is up
        self._longest_pause_s = longest_pause_s
        self._line = self._dial()
        self._inbox: queue.SimpleQueue[pb.Instruction | Exception] = queue.SimpleQueue()
        self._over = threading.Event()
        self._in_hand: set[tuple[str, int]] = set()  # jobs in the inbox, and the one last taken from it
        self._taken = ("", 0)
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._over.set()
        self._line.close()

    def redial(self) -> None:
        """Join again, to say something new."""
        self._line.close()

    def next_instruction(self, patience_s: float | None = None) -> pb.Instruction | None:
        self._in_hand.discard(self._taken)
        try:
            instruction = self._inbox.get(timeout=patience_s)
        except queue.Empty:
            return None
        if isinstance(instruction, Exception):
            raise instruction
        self._taken = instruction.run_id, instruction.job.id
        return instruction

    def persist(self, call: Callable[[Line], _Result]) -> _Result:
        """Try on each new line in turn."""
        waits_s = pauses(LONGEST_PAUSE_S)
        while True:
            try:
                return call(self._line)
            except Cut:
                if self._over.wait(next(waits_s)):
                    raise JobClosed from None

    def _listen(self) -> None:
        waits_s = pauses(self._longest_pause_s)
        while not self._over.is_set():
            try:
                with closing(self._line):
                    for instruction in self._line.join(self._request()):
                        waits_s = pauses(self._longest_pause_s)
                        self._hear(instruction)
            except Cut as cut:
                if not self._over.is_set():
                    self._tell(str(cut))
            except Exception as error:
                self._inbox.put(error)
                self._over.set()
            if not self._over.wait(next(waits_s)):
                self._line = self._dial()

    def _hear(self, instruction: pb.Instruction) -> None:
        self._tell("")
        if instruction.HasField("job"):
            # A new line brings the open job again, though it is already in hand.
            if (key := (instruction.run_id, instruction.job.id)) in self._in_hand:
                return
            self._in_hand.add(key)
        self._inbox.put(instruction)
        if is_last(instruction):
            self._over.set()
