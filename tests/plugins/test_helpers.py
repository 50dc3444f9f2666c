"""The public helpers for JSON of an unknown shape."""

import subprocess
import sys

import pytest

from agentrewind.plugin import as_count, as_list, as_number, as_object, as_objects, as_text, as_time


@pytest.mark.parametrize(
    ("read", "value", "expected"),
    [
        (as_text, "a", "a"),
        (as_text, 7, ""),
        (as_list, "ab", []),
        (as_object, [{"a": 1}], {}),
        (as_objects, [{"a": 1}, 7], [{"a": 1}]),
        (as_objects, {"a": 1}, [{"a": 1}]),
        (as_number, True, None),
        (as_number, float("nan"), None),
        (as_count, "12", 12),
        (as_count, 12.0, 12),
        (as_count, -1, None),
        (as_count, "9" * 5000, None),
        (as_time, "1970-01-01T01:00:01+01:00", 1000),
        (as_time, 1000, 1000),
        (as_time, "soon", None),
    ],
)
def test_a_value_is_read_or_counts_as_missing(read, value, expected):
    assert read(value) == read({"a": {"b": value}}, "a", "b") == expected
    assert read({"a": [value]}, "a", "b") == read(None)


def test_a_time_without_a_zone_is_utc_on_every_machine():
    program = "from agentrewind.plugin import as_time; print(as_time('1970-01-02T00:00:00'))"

    assert subprocess.check_output([sys.executable, "-c", program], env={"TZ": "JST-9"}) == b"86400000\n"


def test_the_larger_helpers_are_imported_only_when_they_are_used():
    program = "import sys, agentrewind.plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert [name for name in modules if name.endswith((".json_codec", ".streams", ".tool_kinds"))] == []
