"""Goals that a run meets or does not."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.scorers.evidence import Evidence
from agentrewind_cli.session import jsonio

_REGEX_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_MEANINGLESS_FLAGS = "gu"
"""These are JavaScript flags. They are accepted, and have no effect."""


class Goal(NamedTuple):
    text: str
    is_met: Callable[[Evidence], bool]


def contains(text: str) -> Goal:
    if not text:
        raise RewindError("--goal-contains is empty, so every run would meet it.", "Give the text to look for.")
    return Goal(f"contains {text!r}", lambda run: text.casefold() in run.text.casefold())


def regex(source: str, letters: str) -> Goal:
    if unknown := set(letters) - {*_REGEX_FLAGS, *_MEANINGLESS_FLAGS}:
        raise RewindError(f"{min(unknown)!r} is not a flag of a regular expression.", "Use i, m, s or x.")
    try:
        pattern = re.compile(source, sum(_REGEX_FLAGS.get(letter, 0) for letter in set(letters)))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise RewindError(f"{source!r} is not a regular expression: {error}.", "Use Python's syntax.") from None
    return Goal(f"matches /{source}/", lambda run: any(map(pattern.search, [run.text, *run.outputs])))


def json_value(condition: str) -> Goal:
    """`PATH=VALUE` must hold in the JSON of one answer, or in the arguments of one tool call."""
    path, equals, source = condition.partition("=")
    if not equals:
        raise RewindError(f"{condition!r} is not PATH=VALUE.", "Write it like --goal-json decision=escalate.")
    paths = frozenset([jsonpath.parse(re.sub(r"\.(\d+)(?=[.\[]|$)", r"[\1]", path.strip()))])
    wanted = jsonio.try_loads(source, source)

    def is_met(run: Evidence) -> bool:
        documents = [*(value for text in run.outputs for value in json_in(text)), *(c["args"] for c in run.tool_calls)]
        return any(_equal(found, wanted) for document in documents for found in jsonpath.select(document, paths))

    return Goal(f"has {condition}", is_met)


def tool(call: str) -> Goal:
    """`call` is `NAME`, or `NAME={...}` with some of the tool's arguments."""
    name, equals, source = call.partition("=")
    wanted = jsonio.try_loads(source) if equals else {}
    if not name or not isinstance(wanted, dict):
        raise RewindError(f"{call!r} is not a tool's name.", """Write NAME, or NAME='{"argument": 1}'.""")

    def fits(made: dict[str, Any]) -> bool:
        args = made["args"] if isinstance(made["args"], dict) else {}
        return made["name"] == name and all(key in args and _equal(args[key], wanted[key]) for key in wanted)

    return Goal(f"calls {call}", lambda run: any(map(fits, run.tool_calls)))


def json_in(text: str) -> Iterator[Any]:
    """Yields the outermost JSON objects and arrays in a text. They may be in a code fence or inside prose."""
    decoder, opening, position = json.JSONDecoder(), re.compile(r"[{\[]"), 0
    while found := opening.search(text, position):
        try:
            value, position = decoder.raw_decode(text, found.start())
        except RecursionError:
            return
        except json.JSONDecodeError as error:
            # Skip the broken document, including the values nested in it.
            position = max(found.end(), error.pos)
        else:
            yield value


def _equal(found: Any, wanted: Any) -> bool:
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)
