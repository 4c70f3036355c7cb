"""The one thread on which a run is used, which lets nothing more touch it after a fault."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from lowtide_coordinator.errors import Interrupted

_Result = TypeVar("_Result")


class RunThread:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.fault: Exception | None = None

    async def call(
        self, function: Callable[..., _Result], *arguments: object, harmless: tuple[type[Exception], ...] = ()
    ) -> _Result:
        """Any other error may have left the engine ahead of the disk. So it interrupts all later calls."""

        def call() -> _Result:
            if self.fault:
                raise Interrupted
            try:
                return function(*arguments)
            except harmless:
                raise
            except Exception as fault:
                self.fault = fault
                raise Interrupted from fault

        return await asyncio.get_running_loop().run_in_executor(self._executor, call)
