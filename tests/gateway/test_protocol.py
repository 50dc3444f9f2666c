"""The protocol as a stranger's client speaks it: plain HTTP, with every body checked against the schema."""

import base64
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from support.agents import events, stored_bytes
from support.cli import SCHEMAS
from support.client import send

DEFINITIONS = json.loads((SCHEMAS / "protocol.json").read_text())["$defs"]
ANSWERS = {"run": "RunIt", "yield": "YieldIt", "return": "ReturnIt"}
SECRET = "sk-proj-Zx81kQp0aLm3Vb7Tn5Rc2Yd9Wf4Hg6Js"


def post(run, endpoint, body=None, status=200, headers=None, timeout=60):
    response = send(f"{getattr(run, 'url', run)}/v1/{endpoint}", body, headers, timeout=timeout)
    answer = json.load(response)
    assert response.status == status, answer
    if form := "Refusal" if status == 400 else ANSWERS.get(answer.get("action")):
        jsonschema.validate(answer, {"$ref": f"#/$defs/{form}", "$defs": DEFINITIONS})
    return answer


def call(run, name, args=None, headers=None, **ending):
    answer = post(run, "tool/begin", {"name": name, "args": args}, headers=headers)
    if answer["action"] == "run":
        post(run, "tool/end", {"id": answer["id"], **ending})
    return answer


def test_a_tool_runs_when_recorded_and_is_answered_when_replayed(cli, gateway):
    error = {"message": "no such order", "type": "NotFound", "data": [8]}
    with gateway("record") as run:
        assert post(run, "run") == {"mode": "record", "foreign": False, "intercept": []}
        assert call(run, "refund", {"order": 7, "all": True}, result="done")["action"] == "run"
        call(run, "refund", {"order": 8}, error=error)
    with gateway("strict") as run:
        assert post(run, "run")["mode"] == "replay"
        assert call(run, "refund", {"order": 8})["error"] == error
        assert call(run, "refund", {"all": True, "order": 7})["result"] == "done"

    assert run.outcome.name == "ok"
    assert [(e.step, e.site, e.outcome) for e in events(cli)] == [(0, "refund", "ok"), (1, "refund", "error")]


@pytest.mark.parametrize("ask", [{"name": "delete", "args": {"id": 1}}, {"name": "get", "args": {"id": 2}}])
def test_another_name_or_argument_is_drift(gateway, ask):
    with gateway("record") as run:
        call(run, "get", {"id": 1}, result="Ada")
    with gateway("strict") as run:
        assert post(run, "tool/begin", ask, 400)["error"]["type"] == "drift"

    assert (run.outcome.exit_code, run.outcome.drifts[0].kind) == (3, "mismatch")


@pytest.mark.parametrize(
    ("endpoint", "body"),
    [
        ("tool/begin", b"{"),
        ("tool/begin", {"name": ""}),
        ("tool/begin", {"name": "t", "args": {"$bytes": "not base64!"}}),
        ("tool/end", {"id": 99}),
        ("tool/wait", {"id": 99}),
        ("draw", {"source": "env", "key": "HOME"}),
        ("tools", {}),
    ],
)
def test_a_bad_request_is_refused_and_costs_nothing(cli, gateway, endpoint, body):
    with gateway("record") as run:
        assert post(run, endpoint, body, 400)["error"]["type"] == "invalid"

    assert (run.outcome.name, events(cli)) == ("ok", [])


def test_bytes_come_back_whole_and_their_secrets_are_redacted(cli, gateway):
    payloads = [b"", "é".encode(), bytes(range(256)), os.urandom(50_000), b"\xff\x00 " + SECRET.encode() + b"\n\xfe"]
    values = [{"$bytes": base64.b64encode(data).decode()} for data in payloads]
    with gateway("record") as run:
        call(run, "read", values, result=values)
    with gateway("strict") as run:
        assert call(run, "read", values)["result"] == values

    assert "[redacted:" in str(events(cli)[0].result[-1])
    assert SECRET.encode() not in stored_bytes(cli.store)


def test_draws_are_kept_apart_by_source_key_and_lane(gateway):
    asks = [({"source": source}, None) for source in ("uuid", "clock", "random")]
    asks += [({"source": "uuid", "key": "order"}, None), ({"source": "uuid"}, {"x-agentrewind-lane": "b"})]
    with gateway("record") as run:
        drawn = [post(run, "draw", body, headers=headers) for body, headers in asks]
    with gateway("strict") as run:
        assert [post(run, "draw", body, headers=headers) for body, headers in asks[::-1]] == drawn[::-1]
        post(run, "draw", {"source": "uuid"}, 400)

    assert abs(drawn[1]["value"] / 1000 - time.time()) < 600


def test_a_variable_is_redacted_and_the_gateways_own_stay_live(cli, gateway):
    def variable(run, key, value):
        return post(run, "draw", {"source": "env", "key": key, "value": value})["value"]

    with gateway("record") as run:
        variable(run, "DB_PASSWORD", "correct-horse-7")
        variable(run, "OPENAI_BASE_URL", f"{run.url}/openai/v1")
        post(run, "note", {"text": "logged in with correct-horse-7"})
    with gateway("strict") as run:
        assert variable(run, "DB_PASSWORD", None) == "correct-horse-7"
        assert variable(run, "OPENAI_BASE_URL", f"{run.url}/openai/v1") == f"{run.url}/openai/v1"
    (cli.store / "run" / "vault.enc").unlink()
    with gateway("strict") as run:
        assert variable(run, "DB_PASSWORD", "todays-own") == "todays-own"

    assert b"correct-horse" not in stored_bytes(cli.store)


def test_checkpoints_are_compared_and_notes_are_not(gateway):
    with gateway("record") as run:
        post(run, "note", {"text": "one"})
        post(run, "checkpoint", {"name": "cart", "state": {"total": 5}})
    with gateway("strict") as run:
        post(run, "note", {"text": "another"})
        post(run, "checkpoint", {"name": "cart", "state": {"total": 6}}, 400)

    [difference] = run.outcome.drifts[0].differences
    assert (difference.path, difference.recorded, difference.live) == ("$.total", 5, 6)


def record_nested(gateway):
    with gateway("record") as run:
        outer = post(run, "tool/begin", {"name": "outer"})
        inside = post(outer["url"], "draw", {"source": "uuid"})
        call(run, "inner", headers={"x-agentrewind-parent": outer["id"]}, result=1)
        post(run, "tool/end", {"id": outer["id"], "result": 2})
        return inside, post(run, "draw", {"source": "uuid"})


def test_what_happened_inside_a_tool_is_neither_asked_for_nor_served_outside(gateway):
    _, outside = record_nested(gateway)
    with gateway("strict") as run:
        assert post(run, "draw", {"source": "uuid"}) == outside
        assert call(run, "outer")["result"] == 2

    assert run.outcome.name == "ok"


def test_a_fork_keeps_what_happened_inside_a_served_tool(cli, gateway):
    inside, _ = record_nested(gateway)
    with gateway("passthrough") as run:
        post(run, "note", {"text": "shifts every tick"})
        call(run, "outer")
        assert call(run, "new", result=3)["action"] == "run"

    _, outer, draw, inner, new = events(cli, run.outcome.written.name)
    assert (draw.value[:8], draw.parent, inner.parent) == (inside["value"][:8], outer.began, outer.began)
    assert [event.provenance for event in (outer, draw, inner, new)] == ["recorded"] * 3 + ["live"]


def test_tools_that_overlapped_finish_in_their_recorded_order(gateway):
    with gateway("record") as run:
        slow = post(run, "tool/begin", {"name": "slow"})
        call(run, "fast")
        post(run, "tool/end", {"id": slow["id"]})
    with gateway("strict") as run, ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, run, "slow")
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        call(run, "fast")
        assert waiting.result()["action"] == "return"


def test_a_tool_that_never_ended_is_not_answered(cli, gateway):
    with gateway("record") as run:
        post(run, "tool/begin", {"name": "hang"})
    with gateway("strict") as run, pytest.raises(TimeoutError):
        post(run, "tool/begin", {"name": "hang"}, timeout=0.3)

    assert (events(cli)[0].outcome, run.outcome.name) == ("unknown", "ok")


def test_a_stream_is_replayed_and_closing_it_sooner_is_drift(gateway):
    begin = {"name": "lines", "streams": True}
    with gateway("record") as run:
        post(run, "tool/end", {"id": post(run, "tool/begin", begin)["id"], "stream": ["a", "b"], "result": 2})
    with gateway("strict") as run:
        answer = post(run, "tool/begin", begin)
        assert (answer["stream"], post(run, "tool/wait", {"id": answer["id"]})["result"]) == (["a", "b"], 2)
    assert run.outcome.name == "ok"
    with gateway("strict") as run:
        post(run, "tool/end", {"id": post(run, "tool/begin", begin)["id"], "stream": ["a"], "cancelled": True})

    assert "after 1 of 2 recorded items" in run.outcome.drifts[0].message
