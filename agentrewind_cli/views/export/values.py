"""What the JSON formats share."""

from typing import Any

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Request
from agentrewind_cli.session.placeholders import restore_bytes

Json = dict[str, Any]


def present(**fields: Any) -> Json:
    """Those that have a value. Zero and false are values."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def body_of(request: Request) -> Json:
    """With its placeholders in their plain form. Empty unless it is an object."""
    body = jsonio.try_loads(restore_bytes(request.body.data, {}))
    return body if isinstance(body, dict) else {}
