import math

import pytest

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.limits import MAX_DEPTH


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({"b": [1, None], "a": "é"}, '{"b":[1,null],"a":"é"}'.encode()),
        ({"b": "é\ud83d", "a": 1}, '{"b":"é\\ud83d","a":1}'.encode()),
        (10**30, b"1" + b"0" * 30),
    ],
)
def test_a_value_is_written_compactly_and_read_back(value, data):
    assert jsonio.dumps(value) == data
    assert jsonio.loads(data) == jsonio.loads(data.decode()) == jsonio.loads(jsonio.pretty(value)) == value


@pytest.mark.parametrize("text", ["x", "\ud83d"])
def test_keys_can_be_sorted(text):
    assert jsonio.dumps({"b": text, "a": 1}, sort_keys=True).startswith(b'{"a":1,"b"')


def test_pretty_output_is_indented_and_ends_its_line():
    assert jsonio.pretty({"a": "é"}) == '{\n  "a": "é"\n}\n'.encode()


def test_a_byte_order_mark_and_nan_are_read():
    assert jsonio.loads(b"\xef\xbb\xbf[1]") == [1] and math.isnan(jsonio.loads("NaN"))


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"{password", "not valid JSON"),
        (b"", "not valid JSON"),
        (b'"\xff"', "not UTF-8"),
        pytest.param(b"[" * 200_000, f"JSON is nested more than {MAX_DEPTH} levels deep", id="deep"),
    ],
)
def test_bad_input_is_explained_without_quoting_it(data, fault):
    with pytest.raises(ValueError) as raised:
        jsonio.loads(data)

    assert jsonio.fault(raised.value) == fault
    assert jsonio.try_loads(data, "default") == jsonio.loads_exactly(data, "default") == "default"


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"0.5", 0.5),
        (b"0.50000000000000000000000", 0.5),
        (b"-0.00000000000000000000125", -1.25e-21),
        (b"0.123456789012345678", "0.123456789012345678"),
    ],
)
def test_exact_reading_keeps_a_number_as_text_if_a_float_would_round_it(data, value):
    assert jsonio.loads_exactly(data) == value


@pytest.mark.parametrize(("value", "is_too_deep"), [(1, False), ([{"a": 1}], False), ([1, {"a": []}], True)])
def test_more_than_two_levels(value, is_too_deep):
    assert jsonio.is_too_deep(value, 2) == is_too_deep
