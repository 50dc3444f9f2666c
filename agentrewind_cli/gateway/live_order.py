"""Passes on live answers that arrive together one by one, so that the stored order is the one that the program saw.

Two threads that are woken at once may run in either order, and nothing outside the program can tell which.
"""

import asyncio

from agentrewind_cli import clock
from agentrewind_cli.gateway.rest import Rest
from agentrewind_cli.session.events import Event

_TOGETHER_S = 0.5
_LIMIT_S = 0.1
_FREE_S, _TIMES_THE_CALL, _SHARE_OF_THE_RUN = 0.4, 4, 0.05
"""How much time holding answers back may cost in a run. The free part is smaller if the upstream is very quick."""
_MOST_HELD = 32


class LiveOrder:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._queue = asyncio.Lock()
        self._held = 0
        self._began = clock.monotonic()
        self._spent_s = 0.0
        self._last: Event | None = None
        self._last_at = 0.0

    async def turn_of(self, call: Event) -> None:
        """Returns when the program has taken in the answer before. Send this one without another `await`."""
        free_s = min(_FREE_S, _TIMES_THE_CALL * (clock.now() - (call.time or 0) / 1000))
        self._held += 1
        try:
            async with self._queue:
                if self._follows_a_rival(call) and self._can_afford_it(free_s):
                    before = self._rest.cost_s
                    await self._rest.reached(_LIMIT_S, unless=lambda: self._held > _MOST_HELD)
                    self._spent_s += self._rest.cost_s - before
                self._last, self._last_at = call, clock.monotonic()
        finally:
            self._held -= 1

    def _can_afford_it(self, free_s: float) -> bool:
        allowed_s = free_s + _SHARE_OF_THE_RUN * (clock.monotonic() - self._began)
        return self._held <= _MOST_HELD and self._spent_s < allowed_s

    def _follows_a_rival(self, call: Event) -> bool:
        last = self._last
        if last is None or last is call or last.parent == call.began or 0 <= last.ended < call.began:
            return False
        return clock.monotonic() - self._last_at < _TOGETHER_S
