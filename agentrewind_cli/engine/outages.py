"""Tells a failure of a server from an answer, such as 404, that the same request would always get."""

from agentrewind_cli.session.events import HttpCall, ModelCall

KEY_REFUSED = (401, 402, 403)


def status_of(call: HttpCall) -> int:
    return call.response.status if call.response else 0


def is_transient(call: HttpCall) -> bool:
    """Whether the call failed in a way that a retry may fix. Only a model's API means that by 409."""
    status = status_of(call)
    is_cut = call.end in ("unreachable", "upstream-closed")
    return is_cut or status >= 500 or status in (408, 429) or (status == 409 and isinstance(call, ModelCall))


def is_retry(later: HttpCall, call: HttpCall) -> bool:
    a, b = later.request, call.request
    return a is not None and b is not None and (a.route, a.path, a.body.data) == (b.route, b.path, b.body.data)
