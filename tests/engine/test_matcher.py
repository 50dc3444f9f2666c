"""Which recorded event answers a live one."""

import pytest
from msgspec.structs import replace

from agentrewind_cli.engine.noise.headers import as_stored, with_noise
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Note
from agentrewind_cli.session.meta import Meta, Redaction
from support.engine import REGISTRY, as_event, ask, checkpoint, draw, http, matcher_of, table, tool

OLD, OLD_2, NEW, NEW_2 = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "abcd")
KEY, OTHER_KEY = "Zq8vN2xLr7Tb4Wm9", "Hk3pY6cJd1Fs5Gu0"


def served(matcher, asks):
    """For each request, the step that answers it. None is a miss."""
    steps = []
    for each in asks:
        match = matcher.find(as_event(each))
        if match and match.rival:
            steps.append(f"{match.event.step} or {match.rival.step}")
        elif match:
            matcher.use(match)
            steps.append(match.event.step)
        else:
            steps.append(None)
    return steps


def changed(call, **fields):
    return replace(call, request=replace(call.request, **fields))


def with_body(data):
    return changed(ask(""), body=Body(data))


def with_headers(call, **headers):
    """The call as the gateway passes it on: the headers that do not count are only checksums."""
    request = replace(call.request, headers={name.replace("_", "-"): value for name, value in headers.items()})
    codec = REGISTRY.codec_for(request)
    return replace(call, request=as_stored(with_noise(request, codec, REGISTRY), codec, REGISTRY))


@table(
    ("recorded", "asks", "steps"),
    {
        "in order": ("abc", "abc", [0, 1, 2]),
        "in another order": ("abc", "cab", [2, 0, 1]),
        "never recorded": ("ab", "axb", [0, None, 1]),
        "each is served once": ("ab", "aab", [0, None, 1]),
        "a later one is served once": ("ab", "bba", [1, None, 0]),
        "a used one behind an unused twin is not served again": (
            ["x", ask("a", site="one"), ask("a", site="two")],
            [ask("a", site="two")] * 3,
            [2, 1, None],
        ),
        "identical requests go in recorded order": ("aaa", "aaaa", [0, 1, 2, None]),
        "identical requests behind another": ("xaa", "aax", [1, 2, 0]),
        "the site chooses": (
            [ask("a", site="one"), ask("a", site="two")],
            [ask("a", site="two"), ask("a", site="one")],
            [1, 0],
        ),
        "the lane chooses": (
            [ask("a", lane="1"), ask("a", lane="2")],
            [ask("a", lane="2"), ask("a", lane="1")],
            [1, 0],
        ),
        "the site counts more than the lane": (
            [ask("a", site="one", lane="1"), ask("a", site="two", lane="2")],
            [ask("a", site="two", lane="1")],
            [1],
        ),
        "a new site or lane is no miss": ([ask("a", site="old", lane="1")], [ask("a", site="new", lane="2")], [0]),
        "a tool matches by name and arguments": (
            [tool("get", {"id": 1}), tool("get", {"id": 2})],
            [tool("put", {"id": 1}), tool("get", {"id": 3}), tool("get", {"id": 2})],
            [None, None, 1],
        ),
        "a checkpoint matches by name and state": (
            [checkpoint("paid", 7)],
            [checkpoint("paid", 8), checkpoint("sent", 7), checkpoint("paid", 7)],
            [None, None, 0],
        ),
        "a draw matches by source and key": (
            [draw("env", "A"), draw("env", "B")],
            [draw("uuid", "A"), draw("env", "B")],
            [None, 1],
        ),
        "a call inside a tool does not answer the program": ([(tool("t"), "a")], ["a"], [None]),
        "a call inside a tool answers a call inside a tool": ([(tool("t"), "a")], [ask("a", parent=0)], [1]),
        "a tool uses up what is inside it": (
            [(tool("t"), (tool("u"), "a"))],
            [tool("t"), tool("u", parent=0), ask("a", parent=0)],
            [0, None, None],
        ),
        "a fork's call answers both forms of its request": (
            [ask("a", override=ask("b").request), ask("c", variant=ask("d").request)],
            "dbac",
            [1, 0, None, None],
        ),
    },
)
def test_order_sites_and_lanes(recorded, asks, steps):
    assert served(matcher_of(recorded), asks) == steps


@table(
    ("recorded", "live", "matches"),
    {
        "key order and spacing": (with_body(b'{"a":1,"b":[2]}'), with_body(b'{ "b": [ 2 ], "a": 1 }'), True),
        "list order": (with_body(b'{"a":[1,2]}'), with_body(b'{"a":[2,1]}'), False),
        "a long number": (
            with_body(b'{"a":0.12345678901234567890}'),
            with_body(b'{"a":0.12345678901234567891}'),
            False,
        ),
        "the model": (ask("a"), ask("a", model="other"), False),
        "the method": (http("/cart"), changed(http("/cart"), method="PUT"), False),
        "the route": (http("/cart"), changed(http("/cart"), route="bank"), False),
        "the path": (http("/cart"), http("/bill"), False),
        "/v1 in the path": (http("/v1/cart"), http("/cart"), True),
        "query order": (http("/cart?a=1&b=2"), http("/cart?b=2&a=1"), True),
        "a query value": (http("/cart?a=1"), http("/cart?a=2"), False),
        "a header": (with_headers(ask("a"), x_tenant="1"), with_headers(ask("a"), x_tenant="2"), False),
        "a client's header": (with_headers(ask("a"), user_agent="1"), with_headers(ask("a"), user_agent="2"), True),
    },
)
def test_what_counts(recorded, live, matches):
    assert served(matcher_of([recorded]), [live]) == [0 if matches else None]


def test_only_what_the_program_must_ask_for_is_unused():
    automatic = replace(draw("time"), automatic=True)
    matcher = matcher_of(["a", Note(), automatic, tool("seen", observed=True), "b", tool("t"), draw("uuid")])

    served(matcher, ["b"])

    assert [event.step for event in matcher.unused.values()] == [0, 2, 3]
    assert matcher.equal_used(ask("b")).step == 1 and matcher.equal_used(ask("a")) is None


def test_finding_uses_nothing_and_keeps_to_what_is_allowed():
    matcher = matcher_of("aa")

    assert [matcher.find(ask("a")).event.step for _ in range(2)] == [0, 0]
    assert matcher.find(ask("a"), lambda event: event.step > 0).event.step == 1
    assert matcher.find(ask("a"), lambda event: False) is None


def traced(trace, text="a"):
    return ask(text, request={"job": {"trace": trace}})


@table(
    ("rules", "recorded", "asks", "steps"),
    {
        "no rule": ({}, [traced(1)], [traced(2)], [None]),
        "a path": ({"paths": ["$.job.trace"]}, [traced(1)], [traced(2, "b"), traced(2)], [None, 0]),
        "a path whose field is missing": ({"paths": ["$.job"]}, [traced(1)], ["a"], [0]),
        "a query key": ({"paths": ["query.t"]}, [http("/cart?t=1")], [http("/cart?t=2")], [0]),
        "noise still chooses between twins": (
            {"paths": ["$.job.trace"]},
            [traced(1), traced(2)],
            [traced(2), traced(3)],
            [1, 0],
        ),
        "a header's noise chooses between twins": (
            {},
            [with_headers(ask("a"), x_trace_id="1"), with_headers(ask("a"), x_trace_id="2")],
            [with_headers(ask("a"), x_trace_id="2")],
            [1],
        ),
        "ignored text is never bound": ({"text": [r"#\d+"]}, ["a #1", "b #1"], ["a #2", "b #3"], [0, 1]),
        "a time is never bound": (
            {"masks": ["time"]},
            ["a 10:00:01", "b 10:00:01"],
            ["a 11:00:02", "b 11:00:03"],
            [0, 1],
        ),
        "no mask": ({}, [f"a {OLD}"], [f"a {NEW}"], [None]),
        "a mask hides nothing else": ({"masks": ["uuid"]}, [f"a {OLD}"], [f"b {NEW}", f"a {NEW}"], [None, 0]),
        "a recorded value has one live value": (
            {"masks": ["uuid"]},
            [f"a {OLD}", f"b {OLD}"],
            [f"a {NEW}", f"b {NEW_2}", f"b {OLD}", f"b {NEW}"],
            [0, None, None, 1],
        ),
        "a value that stayed the same is bound too": (
            {"masks": ["uuid"]},
            [f"a {OLD}", f"b {OLD}"],
            [f"a {OLD}", f"b {NEW}"],
            [0, None],
        ),
        "a live value has one recorded value": (
            {"masks": ["uuid"]},
            [f"a {OLD}", f"b {OLD_2}"],
            [f"a {NEW}", f"b {NEW}", f"b {NEW_2}"],
            [0, None, 1],
        ),
        "also within one request": ({"masks": ["uuid"]}, [f"{OLD} {OLD}"], [f"{NEW} {NEW_2}"], [None]),
        "an equal value wins over an earlier call": ({"masks": ["uuid"]}, [OLD, OLD_2], [OLD_2], [1]),
        "and over the site": ({"masks": ["uuid"]}, [ask(OLD, site="s"), OLD_2], [ask(OLD_2, site="s")], [1]),
        "two fit equally": ({"masks": ["uuid"]}, [OLD, OLD_2], [NEW], ["0 or 1"]),
        "a lane tells them apart": (
            {"masks": ["uuid"]},
            [ask(OLD, lane="1"), ask(OLD_2, lane="2")],
            [ask(NEW, lane="2")],
            [1],
        ),
        "twins with one value are not ambiguous": ({"masks": ["uuid"]}, [OLD, OLD], [NEW, NEW], [0, 1]),
        "a temporary name, but not another file": (
            {"masks": ["tmp"]},
            ["/tmp/run_k3x9qz", "b /tmp/orders.csv"],
            ["/tmp/run_7wm2vj", "b /tmp/people.csv"],
            [0, None],
        ),
        "a moved project": ({"folders": {"/old": "/new"}}, ["/old/a.py"], ["/new/a.py"], [0]),
        "a copy's program that also names the real folder": (
            {"folders": {"/old": "/new"}},
            ["/old/a /old/b"],
            ["/new/a /old/b"],
            [0],
        ),
    },
)
def test_noise_and_masks(rules, recorded, asks, steps):
    assert served(matcher_of(recorded, **rules), asks) == steps


def test_it_counts_the_rules_that_a_match_needed():
    matcher = matcher_of([traced(1), traced(2, OLD), traced(3, "c")], paths=["$.job.trace"], masks=["uuid"])

    served(matcher, [traced(9), traced(9, NEW), traced(3, "c")])

    assert matcher.forgiven == {"$.job.trace": 2, "uuid": 1}


@table(
    ("vault", "asks", "steps"),
    {
        "the secret itself": ({"1": KEY}, [f"a {KEY}", f"b {KEY}"], [0, 1]),
        "another key, although the vault knows the secret": ({"1": KEY}, [f"a {OTHER_KEY}"], [None]),
        "a dummy key": ({"1": KEY}, ["a agentrewind-dummy-1"], [0]),
        "any key without the vault": ({}, [f"a {OTHER_KEY}", f"b {OTHER_KEY}"], [0, 1]),
        "but then only that key": ({}, [f"a {OTHER_KEY}", f"b {KEY}"], [0, None]),
        "the placeholder that was served": ({}, ["a [redacted:1]"], [0]),
        "never a plain word": ({}, ["a something"], [None]),
        "never a short token": ({}, ["a x7-k9"], [None]),
        "never a sentence": ({}, [f"a {KEY} and more"], [None]),
        "never other text around it": ({}, [f"c {KEY}"], [None]),
    },
)
def test_secrets(vault, asks, steps):
    assert served(matcher_of(["a [redacted:1]", "b [redacted:1]"], vault=vault), asks) == steps


@pytest.mark.parametrize(
    ("today", "steps"), [({"API_KEY": OTHER_KEY}, [0]), ({"API_KEY": OTHER_KEY, "B_KEY": KEY}, [None])]
)
def test_a_variables_new_key_stands_for_its_old_one_only_if_that_is_gone(today, steps):
    rules = Rules()
    for name, value in today.items():
        rules.learn_variable(name, value)
    meta = Meta(redaction=Redaction(variables={"API_KEY": 1}))
    matcher = matcher_of(["a [redacted:1]"], vault={"1": KEY}, meta=meta, rules=lambda: rules)

    assert served(matcher, [f"a {OTHER_KEY}"]) == steps
