"""Builds stored sessions without running anything."""

import json

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import ModelCall, Request, Response
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.writer import SessionWriter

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


def chat(messages, text="", calls=(), *, usage=(10, 5), model="gpt-4o", request=None, **fields):
    """A Chat Completions call. Each of `calls` is (id, name, arguments)."""
    answer = assistant(text, calls)
    response = {"model": model, "choices": [{"index": 0, "message": answer, "finish_reason": "stop"}]}
    if usage:
        response["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return exchange("/chat/completions", {"model": model, "messages": messages, **(request or {})}, response, **fields)


def user(text):
    return {"role": "user", "content": text}


def assistant(text="", calls=()):
    asked = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args in calls
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": asked} if asked else {})


def agent_run(*turns, system="Be brief.", ids="call", **fields):
    """The model calls of a tool loop. A turn is (tool, arguments, result), or the text of an answer."""
    history = [{"role": "system", "content": system}, user("Refund order 7.")]
    for number, turn in enumerate(turns):
        if isinstance(turn, str):
            yield chat(list(history), turn, **fields)
            history += [assistant(turn), user("Go on.")]
        else:
            calls = [(f"{ids}_{number}", *turn[:2])]
            yield chat(list(history), "", calls, **fields)
            history += [assistant("", calls), {"role": "tool", "tool_call_id": calls[0][0], "content": turn[2]}]
