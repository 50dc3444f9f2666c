"""Builds recordings in memory, and tells in a few words what the engine decides about each request."""

import pytest
from msgspec.structs import replace

import agentrewind_plugins.codecs
import agentrewind_plugins.providers
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.policies import GoLive, Refuse
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import Checkpoint, Entropy, HttpCall, ToolCall
from agentrewind_cli.session.meta import Meta
from support.sessions import chat, exchange, user

REGISTRY = Registry()
REGISTRY.add("codecs", agentrewind_plugins.codecs)
REGISTRY.add("providers", agentrewind_plugins.providers)


def ask(text, answer="", *, system=None, **fields):
    """A model call. It serves both as a recorded call and as a live one."""
    messages = [user(text)] if system is None else [{"role": "system", "content": system}, user(text)]
    return chat(messages, answer, **fields)


def http(path, body=None, route="shop", **fields):
    return exchange(path, body or {}, {}, route=route, kind=HttpCall, **fields)


def tool(name, args=None, result=None, **fields):
    return ToolCall(name=name, args=args or {}, result=result, **fields)


def checkpoint(name, state=None):
    return Checkpoint(name=name, state=state)


def draw(source, key=""):
    return Entropy(source=source, key=key)


def recording(*items):
    """Numbers copies of the events. A text stands for a model call with that prompt.

    A list holds calls that overlap. A tuple holds a tool, and then the events that happened inside it.
    """
    events, ticks = [], iter(range(1_000_000))

    def begin(item, parent):
        event = replace(as_event(item), began=next(ticks), parent=parent)
        events.append(event)
        event.step = sum(each.numbered for each in events) - 1
        return event

    def add(item, parent=None):
        if isinstance(item, tuple):
            begun = [begin(item[0], parent)]
            for inner in item[1:]:
                add(inner, begun[0].began)
        else:
            begun = [begin(each, parent) for each in (item if isinstance(item, list) else [item])]
        for event in begun:
            event.ended = next(ticks)

    for item in items:
        add(item)
    return events


def as_event(item):
    return ask(item) if isinstance(item, str) else replace(item)


def matcher_of(recorded, *, masks=(), paths=(), text=(), vault=None, meta=None, folders=None, rules=Rules):
    noise = Noise(masks=tuple(masks), paths=tuple(paths), text=tuple(text))
    events = recording(*recorded)
    return Matcher(events, meta or Meta(), REGISTRY, noise=noise, vault=vault or {}, folders=folders or {}, rules=rules)


def decisions(policy, asks):
    """The step that was served, or "live", "stub", "limit", or the drift that refused the request."""
    return [described(policy.decide(as_event(each))) for each in asks]


def described(decision):
    if isinstance(decision, GoLive):
        return "live"
    if isinstance(decision, Refuse):
        return "limit" if decision.at_limit else drift_at(decision.drift)
    return "stub" if decision.provenance == "stub" else decision.event.step


def drifts_at_end(policy):
    policy.finish()
    return list(map(drift_at, policy.drifts))


def drift_at(drift):
    return f"{drift.kind} at {drift.step}"


def answer_of(decision):
    return read_reply(decision.event, REGISTRY).text


def table(names, rows):
    """`parametrize` for a dict whose keys say what each row shows."""
    return pytest.mark.parametrize(names, rows.values(), ids=rows)
