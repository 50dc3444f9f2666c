"""What a tool gives comes back equal, and of the same type."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import io
import json
import math
import pathlib
import subprocess
import sys
import threading
import traceback
import typing
import urllib.error
import uuid
import zoneinfo

import httpx2
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentrewind
from agentrewind._values.decoding import ValueDecoder
from agentrewind._values.encoding import describe, encode

T = typing.TypeVar("T")


class Colour(enum.IntEnum):
    RED = 1


class Point(typing.NamedTuple):
    x: int
    y: tuple


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    price: decimal.Decimal
    when: dt.date


@dataclasses.dataclass
class Doubled:
    number: int

    def __post_init__(self):
        self.number *= 2


class Order(pydantic.BaseModel, extra="allow"):
    id: int = pydantic.Field(alias="orderId")
    lines: list[Line] = []
    anything: typing.Any = None
    _cache: int = 0

    @pydantic.field_validator("id")
    @classmethod
    def shifted(cls, value):
        return value + 1


class Page(pydantic.BaseModel, typing.Generic[T]):
    items: list[T]


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Refused(Exception):
    def __init__(self, order, *, reason):
        super().__init__(f"order {order}: {reason}")
        self.order, self.connection = order, threading.Lock()


class Unprintable(Exception):
    def __init__(self):
        self.lock = threading.Lock()

    def __str__(self):
        return f"locked: {self.lock.locked()}"


def raised(function):
    try:
        function()
    except BaseException as error:
        return error


def rebuilt(value, may_import=True):
    return ValueDecoder("it", lambda: may_import).value(json.loads(json.dumps(encode(value, "it"))))


VALUES = [
    *(None, 2**80, 1.0, -math.inf, "\udc80 é", b"\xff\x00", bytearray(b"a"), 1j, range(3)),
    *((1, [2]), {3}, frozenset("a"), {1: "a", (2,): "b"}, {"$type": "tuple"}, {"$bytes": "no"}, {"b": 1, "a": 2}),
    *(dt.date(2026, 1, 2), dt.time(3, 4), dt.timedelta(-1, 5), dt.datetime(2026, 1, 2, 3, 4, 5, 6, dt.UTC)),
    dt.datetime(2026, 10, 25, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"), fold=1),
    *(uuid.UUID(int=5), pathlib.Path("/a"), Colour.RED, Point(1, (2,)), Doubled(1)),
    *(collections.Counter("aab"), collections.OrderedDict(a=1), collections.defaultdict(list, a=[1])),
    *(collections.deque([1], 3), subprocess.CompletedProcess(["ls"], 0, b"out")),
    Order(orderId=1, lines=[Line(decimal.Decimal("1.10"), dt.date.min)], anything=b"\xfe", more=(1,)),
    *(Page[int](items=[1]), Link(url="https://example.com/a"), pydantic.RootModel[list[int]]([1])),
]


def test_values_round_trip_through_a_session(twice):
    recorded, replayed = twice(lambda: [agentrewind.tool(lambda given: given)(value) for value in VALUES])

    assert list(map(repr, replayed)) == list(map(repr, recorded))
    assert list(map(type, replayed)) == list(map(type, VALUES))


def test_a_model_keeps_what_was_set_and_what_is_private():
    order = Order(orderId=1)
    order._cache = 5

    assert rebuilt(order) == order
    assert rebuilt(order).model_dump(exclude_unset=True) == {"id": 2}


leaves = st.none() | st.integers() | st.floats(allow_nan=False) | st.binary() | st.datetimes() | st.text()
keys = leaves | st.sampled_from(["$type", "$bytes", "value"])


@settings(max_examples=40)
@given(
    st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner), max_leaves=8)
)
@pytest.mark.slow
def test_any_nesting_round_trips(value):
    assert repr(rebuilt(value)) == repr(value)


def test_arguments_compare_by_class_name_and_not_by_order():
    cat, dog = (dataclasses.make_dataclass(name, ["name"]) for name in ("Cat", "Dog"))

    assert describe(cat("Rex"), "") != describe(dog("Rex"), "")
    assert describe([{0, 8}, {1: 0, 2: 0}], "") == describe(({8, 0}, {2: 0, 1: 0}), "")


ERRORS = [
    ValueError("bad", 2),
    KeyError("key"),
    Refused(7, reason="too late"),
    Unprintable(),
    SystemExit(4),
    subprocess.CalledProcessError(2, ["git"], b"out"),
    ExceptionGroup("both", [ValueError(1), Refused(1, reason="r")]),
    raised(lambda: open("/no/such/file")),  # noqa: SIM115
    raised(lambda: json.loads("{")),
    raised(lambda: b"\xff".decode()),
    raised(lambda: Order(orderId="x")),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_exception_replays_as_that_exception(twice, error):
    @agentrewind.tool
    def fail():
        raise error

    recorded, replayed = twice(lambda: raised(fail))

    assert recorded is error
    assert replayed is not error
    assert isinstance(replayed, type(error))
    assert (type(replayed).__name__, str(replayed), repr(replayed)) == (type(error).__name__, str(error), repr(error))
    for name in ("order", "errno", "filename", "returncode", "output", "lineno", "code"):
        assert getattr(replayed, name, None) == getattr(error, name, None)


def test_an_exception_whose_class_is_missing_keeps_its_name_and_nearest_base():
    decoder = ValueDecoder("it", lambda: True)
    stored = encode(type("Gone", (KeyError,), {})("k"), "it") | {"$type": "no_such_module:Vanished"}
    from_python, from_node = (
        decoder.error({"message": "", "data": stored}),
        decoder.error({"message": "m", "type": "Oops"}),
    )

    assert (type(from_python).__name__, isinstance(from_python, KeyError)) == ("Vanished", True)
    assert (type(from_node).__name__, str(from_node), isinstance(from_node, agentrewind.ToolError)) == (
        "Oops",
        "m",
        True,
    )


def replayed_error(error):
    return ValueDecoder("it", lambda: True).error({"message": "", "data": encode(error, "it")})


def test_an_error_that_forwards_to_its_open_file_can_be_printed():
    error = replayed_error(urllib.error.HTTPError("http://x", 404, "Not Found", {}, io.BytesIO(b"gone")))

    assert isinstance(error, urllib.error.HTTPError) and (error.code, error.reason) == (404, "Not Found")
    assert traceback.format_exception(error) == ["urllib.error.HTTPError: HTTP Error 404: Not Found\n"]


def test_an_error_keeps_the_status_and_text_of_its_response():
    response = httpx2.Response(404, text="No such order", request=httpx2.Request("GET", "http://x"))

    error = replayed_error(httpx2.HTTPStatusError("404", request=response.request, response=response))

    assert type(error) is httpx2.HTTPStatusError
    assert (error.response.status_code, error.response.text) == (404, "No such order")


def test_a_registered_serializer_is_used(twice):
    class Money:
        def __init__(self, cents):
            self.cents = cents

    agentrewind.register_serializer(Money, lambda money: (money.cents,), lambda parts: Money(*parts))
    double = agentrewind.tool(lambda money: Money(money.cents * 2))

    assert twice(lambda: double(Money(4)).cents) == (8, 8)


def test_what_would_not_come_back_whole_is_refused():
    cycle = {"self": []}
    cycle["self"].append(cycle)

    for value, problem in ((cycle, r"\$\.self\[0\] contains itself"), (Login(password="p"), r"\$\.password is of")):
        with pytest.raises(agentrewind.SerializationError, match=problem):
            encode(value, "it")


def test_a_session_cannot_name_just_any_callable(tmp_path):
    stored = {"$type": "subprocess:Popen", "args": ["touch", str(tmp_path / "ran")]}
    with pytest.raises(agentrewind.SerializationError, match="is not known here"):
        ValueDecoder("it", lambda: True).value(stored)

    assert not (tmp_path / "ran").exists()


def test_only_the_users_own_session_may_have_a_module_imported(cli, monkeypatch):
    source = "import dataclasses\n@dataclasses.dataclass\nclass Late:\n    n: int\n"
    (cli.folder / "late.py").write_text(source + "print('imported')")
    (cli.folder / "agent.py").write_text(
        "import agentrewind\n@agentrewind.tool\ndef make():\n    import late\n    return late.Late(1)\nprint(make())"
    )
    cli("record", "--id", "run", "--", sys.executable, "agent.py")
    cli("pack", "run", "run.rewind")

    assert cli("replay", "run").stdout == "imported\nLate(n=1)\n"
    foreign = cli("replay", "run.rewind", "--", sys.executable, "agent.py", status=1)
    assert (foreign.stdout, "late:Late is not known here" in foreign.stderr) == ("", True)
