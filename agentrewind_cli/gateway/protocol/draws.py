"""Explicit draws."""

from typing import cast

from msgspec import UNSET

from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.protocol.deciding import decide, log_event
from agentrewind_cli.gateway.protocol.messages import Draw, Drawn, Refused
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.program.client.connection import LIVE_SOURCES
from agentrewind_cli.program.environment import is_steering
from agentrewind_cli.session.events import Entropy
from agentrewind_cli.session.placeholders import PLACEHOLDER


class Draws:
    def __init__(self, run: RunState) -> None:
        self._run = run

    async def draw(self, message: Draw, place: CallSite) -> Drawn:
        if message.value is UNSET and message.source not in LIVE_SOURCES:
            raise Refused("invalid", f'A draw from {message.source!r} needs a "value".')
        live = LIVE_SOURCES[message.source]() if message.value is UNSET else message.value
        draw = place.put(Entropy(source=message.source, key=message.key, value=live))
        served = await decide(self._run, draw)
        if served and not self._keeps_live_variable(draw, recorded := cast(Entropy, served.event), place):
            draw.value = recorded.value
        log_event(self._run, draw, served)
        return Drawn(draw.value)

    def _keeps_live_variable(self, draw: Entropy, recorded: Entropy, place: CallSite) -> bool:
        plan = self._run.plan
        if draw.source != "env" or plan.source is None:
            return False
        if plan.may_go_live and plan.source.session.meta.foreign and is_steering(draw.key):
            self._run.say_once(f"The recorded {draw.key} was not used, as the session is not your own.")
            return True
        if not isinstance(draw.value, str):
            return False
        is_lost_secret = isinstance(recorded.value, str) and PLACEHOLDER.fullmatch(recorded.value) is not None
        return is_lost_secret or place.token in draw.value  # The recorded gateway is gone.
