"""The gateway's timers. They keep running while a test in the same process freezes the clock or mocks its sleeps."""

import asyncio
from asyncio.tasks import sleep  # Tests mock the name `asyncio.sleep`.

from agentrewind_cli import clock

__all__ = ["RealTimeLoop", "sleep"]


class RealTimeLoop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return clock.monotonic()
