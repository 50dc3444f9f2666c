"""What a program must change before a promoted case passes."""

import msgspec

from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.meta import Meta

ADOPT_KEY = "adopt"
"""The key of the adoptions in `meta.extra`."""


class Adoption(JsonStruct, kw_only=True):
    step: int
    """The first call that has the change."""
    what: str
    """What has changed: `system prompt` or `model`."""
    old: str
    new: str


def adoptions_of(meta: Meta) -> list[Adoption]:
    try:
        return msgspec.convert(meta.extra.get(ADOPT_KEY, []), list[Adoption])
    except msgspec.ValidationError:
        return []
