"""Requests that mean the same match, and no others do."""

import copy
import json
from random import Random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from agentrewind.plugin import ModelCall, Noise, Response
from agentrewind_cli.engine.fork import Fork, ForkPoint
from agentrewind_cli.engine.fork_changes import ForkChange
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.installed import installed
from agentrewind_cli.session.meta import Meta
from support.codecs import ask
from support.engine import decisions, recording, table
from support.spellings import Writer, conversation

CODECS = (
    "openai-chat",
    "openrouter",
    "openai-responses",
    "anthropic",
    "gemini",
    "bedrock-converse",
    "bedrock-anthropic",
)
every_codec = pytest.mark.parametrize("codec", CODECS)


def matcher_of(*calls, vault=None, **rules):
    return Matcher(recording(*calls), Meta(), installed(), noise=Noise(**rules), vault=vault or {})


def written(codec, said, spelling=0, order=0):
    return Writer(Random(spelling), Random(order)).call(codec, said)


def forgiven(recorded, live, **rules):
    """None if they do not match."""
    match = matcher_of(recorded, **rules).find(live)
    return match and match.forgiven


@every_codec
def test_any_spelling_and_any_order_of_results_match_and_are_counted(codec):
    for seed in range(15):
        said = conversation(Random(seed))
        recorded, live = written(codec, said, seed, seed), written(codec, said, seed + 100, seed + 100)
        assert installed().codec_for(live.request).name == codec
        assert "spelling" in forgiven(recorded, live), seed
        assert forgiven(recorded, written(codec, said, seed, seed)) == set()


def swap(first, second, key):
    first[key], second[key] = second[key], first[key]


CHANGES = {
    "a result": lambda said, calls: calls[0].update(result=calls[0]["result"] + " "),
    "two results swapped": lambda said, calls: swap(calls[0], calls[1], "result"),
    "two ids swapped": lambda said, calls: swap(calls[0], calls[1], "id"),
    "the order of the calls": lambda said, calls: calls.reverse(),
    "a call less": lambda said, calls: calls.pop(),
    "a call twice": lambda said, calls: calls.append(calls[0]),
    "a call in a later turn": lambda said, calls: said["rounds"].append([calls.pop()]),
    "an argument": lambda said, calls: calls[0]["args"].update(order_id=calls[0]["args"]["order_id"] + 0.5),
    "an argument as text": lambda said, calls: calls[0]["args"].update(order_id=str(calls[0]["args"]["order_id"])),
    "a null argument": lambda said, calls: calls[0]["args"].pop("express"),
    "0 for false": lambda said, calls: calls[0]["args"].update(gift=0),
    "an argument's name": lambda said, calls: calls[0]["args"].update(orderId=calls[0]["args"].pop("order_id")),
    "a null in a schema": lambda said, calls: said["schema"]["properties"]["order_id"].pop("default"),
    "a name in a schema": lambda said, calls: (names := said["schema"]["properties"]).update(
        orderId=names.popitem()[1]
    ),
    "a space in the prompt": lambda said, calls: said.update(question=" " + said["question"]),
    "the system prompt": lambda said, calls: said.update(system=said["system"].upper() + "."),
    "the limit": lambda said, calls: said.update(limit=101),
    "the temperature": lambda said, calls: said.update(temperature=1),
}


@every_codec
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 20), marks=pytest.mark.slow)])
def test_a_real_change_is_never_forgiven(codec, seeds):
    for seed in seeds:
        said = conversation(random := Random(seed))
        matcher = matcher_of(written(codec, said, seed, seed))
        for name, change in CHANGES.items():
            changed = copy.deepcopy(said)
            change(changed, random.choice(changed["rounds"]))
            assert matcher.find(written(codec, changed, random.random(), random.random())) is None, (seed, name)


@every_codec
def test_results_in_another_order_stay_matched_as_history_and_in_a_fork(codec):
    said = conversation(Random(5))
    steps = [said | {"rounds": said["rounds"][:length]} for length in range(4)]
    forwards = SimpleNamespace(sample=lambda calls, count: calls)
    recorded = [Writer(Random(0), forwards).call(codec, step) for step in steps]
    backwards = SimpleNamespace(sample=lambda calls, count: calls[::-1])
    live = [Writer(Random(0), backwards).call(codec, step) for step in steps]
    replay, fork = matcher_of(*recorded), matcher_of(*recorded)

    assert decisions(Strict(replay, Rules()), live) == [0, 1, 2, 3]
    assert replay.forgiven["tool result order"] == 3
    assert decisions(Fork(fork, Rules(), ForkPoint(fork.events[3]), [ForkChange(step=3)]), live) == [0, 1, 2, "live"]


def call(codec, **body):
    return ModelCall(request=ask(codec, body))


def chat(*messages, **fields):
    return call("openai-chat", messages=list(messages), **fields)


def user(content):
    return {"role": "user", "content": content}


def text(words):
    return {"type": "text", "text": words}


def result(id, content="done"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def asked(*ids, arguments="{}"):
    return {"role": "assistant", "tool_calls": [{"id": id, "function": {"arguments": arguments}} for id in ids]}


def gemini(*parts):
    return call("gemini", contents=[{"parts": list(parts)}])


def returned(name, value):
    return {"functionResponse": {"name": name, "response": {"result": value}}}


def claude(*turns):
    return call("anthropic", messages=[user(list(blocks)) for blocks in turns])


def outputs(ids):
    return [{"type": "function_call_output", "call_id": id, "output": id} for id in ids]


A, B = ({"type": "tool_result", "tool_use_id": id, "content": id} for id in "ab")
IMAGE = {"inlineData": {"data": "AAAA"}}
ORDER, SPELLING = {"tool result order"}, {"spelling"}


@table(
    ("recorded", "live", "rules"),
    {
        "only the order": (chat(result("a"), result("b")), chat(result("b"), result("a")), ORDER),
        "results around a message": (
            chat(result("a"), user("and"), result("b")),
            chat(result("b"), user("and"), result("a")),
            None,
        ),
        "results with one id": (
            chat(result("a", "1"), result("a", "2")),
            chat(result("a", "2"), result("a", "1")),
            None,
        ),
        "results in turns of their own": (claude([A], [B]), claude([B], [A]), ORDER),
        "results around a text": (claude([A, text("and"), B]), claude([B, text("and"), A]), None),
        "results whose calls the server holds": (
            *(call("openai-responses", input=outputs(ids), previous_response_id="r") for ids in ("ab", "ba")),
            ORDER,
        ),
        "no ids, two names": (
            gemini(returned("f", 1), returned("g", 2)),
            gemini(returned("g", 2), returned("f", 1)),
            ORDER,
        ),
        "no ids, one name": (
            gemini(returned("f", 1), returned("f", 2)),
            gemini(returned("f", 2), returned("f", 1)),
            None,
        ),
        "an image that follows its result": (
            gemini(returned("f", 1), IMAGE, returned("g", 2)),
            gemini(returned("g", 2), IMAGE, returned("f", 1)),
            None,
        ),
        "an input as text": (
            call("openai-responses", input="hi"),
            call("openai-responses", input=[user("hi")]),
            SPELLING,
        ),
        "two parts and one text": (chat(user([text("a"), text("b")])), chat(user("ab")), None),
        "a part with another field": (chat(user([text("a") | {"lang": "fr"}])), chat(user("a")), None),
        "a result's JSON text": (chat(result("a", '{"x":1}')), chat(result("a", '{"x": 1}')), None),
        "arguments that are not JSON": (chat(asked("a", arguments="{x")), chat(asked("a", arguments="{ x")), None),
        "a long number": (*(chat(asked("a", arguments=f"[0.1234567890123456789{n}]")) for n in "12"), None),
        "a repeated key": (chat(asked("a", arguments='{"x":1,"x":2}')), chat(asked("a", arguments='{"x":2}')), None),
        "OpenAI's default": (chat(model="gpt-4o"), chat(model="gpt-4o", temperature=1.0), SPELLING),
        "an unknown default": (chat(model="gpt-oss"), chat(model="gpt-oss", temperature=1), None),
        "true is not 1": (chat(), chat(n=True), None),
        "a stream": (chat(stream=False), chat(stream=True), None),
        "usage in a stream": (chat(), chat(stream_options={"include_usage": True}), None),
        "no tool may be called": (chat(tools=[{}]), chat(tools=[{}], tool_choice="none"), None),
        "strict is the default of Responses": (
            *(call("openai-responses", tools=[tool]) for tool in ({"name": "f"}, {"name": "f", "strict": False})),
            None,
        ),
        "a failed result": (claude([A]), claude([A | {"is_error": True}]), None),
        "a spelling that the provider refused": (replace(chat(n=None), response=Response(status=400)), chat(), None),
    },
)
def test_where_the_line_is(recorded, live, rules):
    assert forgiven(recorded, live) == rules


def test_ids_that_a_client_makes_up_do_not_decide_the_order():
    a, b, c, d = (f"pyd_ai_{digit * 32}" for digit in "1298")
    recorded = chat(asked(a, b), result(a, "first"), result(b, "second"))

    assert "tool result order" in forgiven(recorded, chat(asked(c, d), result(d, "second"), result(c, "first")))
    assert forgiven(recorded, chat(asked(c, d), result(c, "second"), result(d, "first"))) is None


def test_rules_and_secrets_apply_to_the_request_as_it_was_written():
    seeded = (call("gemini", generation_config={"seed": n, "top_k": k}) for n, k in ((1, 3), (2, 3.0)))
    assert forgiven(*seeded, paths=("$.generation_config.seed",)) == {"spelling", "$.generation_config.seed"}
    key, recorded = "Zq8vN2xLr7Tb4Wm9", chat(asked("a", arguments='{"key":"[redacted:1]"}'))
    live = chat(asked("a", arguments=json.dumps({"key": key})))
    assert forgiven(recorded, live, vault={"1": key}) == SPELLING
    assert forgiven(recorded, live) == {"spelling", "secrets"}
    assert forgiven(recorded, live, vault={"1": key[::-1]}) is None


def test_the_same_masked_value_wins_over_the_same_spelling():
    one, two = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "ab")
    matcher = matcher_of(chat(user(one)), chat(user(two), n=1), masks=("uuid",))

    assert matcher.find(chat(user(two))).event.step == 1


def test_a_drift_report_shows_the_change_and_not_the_spelling():
    policy = Strict(matcher_of(chat(user("hi"), user("where is it"))), Rules())

    drift = policy.decide(chat(user([text("hi")]), user([text("where was it")]), n=1)).drift

    assert [(each.path, each.live) for each in drift.differences] == [("$.messages[1].content", "where was it")]


@every_codec
def test_a_field_of_the_wrong_type_is_only_drift(codec):
    recorded = written(codec, conversation(random := Random(1)))
    matcher = matcher_of(recorded)
    for _ in range(40):
        holder = body = recorded.request.body.json()
        while True:
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (holder[key] and isinstance(holder[key], dict | list)) or random.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = random.choice([[7, None, [[]]], {"x": [{}]}, "odd", 7.5])
        match = matcher.find(replace(recorded, request=replace(recorded.request, body=ask("gemini", body).body)))
        assert match is None or key in ("index", "role") or any("cache_control" in rule for rule in match.forgiven)
