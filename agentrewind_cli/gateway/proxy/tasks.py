"""The proxy's work that goes on after the connection that asked for it has closed."""

import asyncio
from collections.abc import Coroutine

from agentrewind_cli.errors import Say, explain


class ProxyTasks:
    def __init__(self, say: Say) -> None:
        self._say = say
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        # A broken connection is the program's to report.
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, OSError):
            self._say(explain(error))
