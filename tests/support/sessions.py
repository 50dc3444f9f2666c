"""Builds stored sessions without running anything."""

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import ModelCall, Request, Response
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.writer import SessionWriter

JSON = {"content-type": "application/json"}


def write_session(path, events=(), *, finish=True, **meta):
    """Numbers the events in the order given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = SessionWriter(path, Meta(**{"replayable": True} | meta))
    step = -1
    for position, event in enumerate(events):
        step += event.numbered
        event.step, event.began, event.ended = step, 2 * position, 2 * position + 1
        writer.append(event)
    writer.finish() if finish else writer.close()
    return StoredSession(path)


def exchange(path, request, response, *, status=200, route="openai", kind=ModelCall, **fields):
    return kind(
        request=Request(method="POST", path=path, route=route, headers=JSON, body=Body.of_json(request)),
        response=Response(status=status, headers=JSON, body=Body.of_json(response)),
        **fields,
    )
