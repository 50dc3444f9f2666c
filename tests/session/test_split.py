"""Cutting a JSON request at its lists, and the bodies that are built on that."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.split import split_json

LONG = b'"%b"' % (b"x" * 200)
VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\,[]{}: é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a",:'), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("data", "members", "skeleton"),
    [
        (b"{}", None, None),
        (b'{"a":1,"b":[]}', {}, {"a": 1, "b": []}),
        (b'{"a":[1,{"b":[2]}],"c":3}', {"a": [b"1", b'{"b":[2]}']}, {"a": [], "c": 3}),
        (b' {\n "a" : [\n  "x, y",\n  2\n ]\n}\n', {"a": [b'"x, y"', b"2"]}, {"a": []}),
        (b'{"a":[1,2, 3]}', {}, {"a": [1, 2, 3]}),  # A list with two kinds of separator is not cut.
        (b'{"a":%b}' % LONG, {"a": [LONG]}, {"a": None}),
        (b'{"a":[1],"a":[2]}', None, None),
        (b'{"a":[1],"a":[1]}', None, None),
        (b"[1]", None, None),
        (b'{"a":[1]', None, None),
        (b"\xff", None, None),
    ],
)
def test_where_a_request_is_cut(data, members, skeleton):
    split = split_json(data)

    assert (split and {member.key: member.items for member in split.members}) == members
    assert (split and split.skeleton()) == skeleton
    assert split is None or split.join() == data


@given(st.dictionaries(st.text('ab"\\'), VALUES, min_size=1), st.sampled_from([None, 0, 2]), st.booleans())
def test_joining_gives_the_same_bytes(document, indent, ensure_ascii):
    data = json.dumps(document, indent=indent, ensure_ascii=ensure_ascii).encode()

    assert Body.of_split(split_json(data)).data == data


@pytest.mark.parametrize(
    ("data", "text", "parsed", "outline"),
    [
        (b'{"a":[1],"b":2}', '{"a":[1],"b":2}', {"a": [1], "b": 2}, {"a": [], "b": 2}),
        (b'{"a":1,"a":2}', '{"a":1,"a":2}', {"a": 2}, {"a": 2}),
        (b"[1]", "[1]", [1], {}),
        (b"a\xff", "a\ufffd", None, {}),
        (b"", "", None, {}),
    ],
)
def test_the_readings_of_a_body(data, text, parsed, outline):
    body = Body(data)

    assert (body.text, body.json(), body.outline()) == (text, parsed, outline)


def test_a_caller_cannot_change_a_body_through_its_json():
    body = Body.of_json({"a": [1]})

    body.json()["a"].append(2)

    assert body.json() == {"a": [1]}


def test_bodies_are_equal_by_their_bytes_and_frames():
    body = Body(b'{"a":[1]}')

    assert body == Body.of_split(body.split())
    assert body != Body(b'{"a": [1]}') and body != body.data
    assert Body(frames=[Frame("a")]) == Body(frames=[Frame("a")]) != Body(frames=[Frame("b")])
