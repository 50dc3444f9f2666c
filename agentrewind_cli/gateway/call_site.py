"""Where in the program a request comes from: its site, its lane, and the wrapped tool that it is inside."""

from collections.abc import Mapping
from urllib.parse import unquote

from msgspec import Struct

from agentrewind_cli.session.events import ROOT_LANE, AnyEvent, Event

INSIDE = "~"
"""Joins the token in a URL to the id of a tool call."""


class CallSite(Struct):
    site: str
    lane: str
    parent: int | None
    host: str
    token: str
    """`host` and `token` are from the URL by which the client reached the gateway."""

    @classmethod
    def of(cls, headers: Mapping[str, str], token: str = "", inside: str = "") -> "CallSite":
        parent = headers.get("x-agentrewind-parent") or inside
        return cls(
            site=unquote(headers.get("x-agentrewind-site", "")),
            lane=unquote(headers.get("x-agentrewind-lane", "")) or ROOT_LANE,
            parent=int(parent) if parent.isdecimal() and len(parent) < 16 else None,
            host=headers.get("host", ""),
            token=token,
        )

    def label(self, event: AnyEvent, default_site: str = "") -> AnyEvent:
        event.site, event.lane, event.parent = self.site or default_site, self.lane, self.parent
        return event

    def url_inside(self, call: Event) -> str:
        return f"http://{self.host}/{self.token}{INSIDE}{call.began}"
