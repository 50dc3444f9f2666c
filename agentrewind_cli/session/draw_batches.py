"""Libraries draw at many places for each step. So their draws share one event, and each key is written out once."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from agentrewind_cli.session.events import Entropy, Event

LIBRARIES = "libraries"
"""The key of such an event."""


class _Layout(msgspec.Struct):
    runs: list[tuple[int, int] | str]
    """A pair is the number of a key and how many values it has next. A text is the strand of the values after it."""
    places: dict[int, str] = {}
    """The keys that no earlier event has, by number."""


class Batcher:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def batches(self, draws: Iterable[Entropy]) -> list[Entropy]:
        """One event for each source and provenance."""
        groups: dict[tuple[str, str], list[Entropy]] = {}
        for draw in draws:
            groups.setdefault((draw.source, draw.provenance), []).append(draw)
        return list(map(self._batch, groups.values()))

    def _batch(self, draws: list[Entropy]) -> Entropy:
        runs: list[Any] = []
        keys, last_strand = {}, ""
        for draw in draws:
            if draw.key not in self._numbers:
                keys[str(self._numbers.setdefault(draw.key, len(self._numbers)))] = draw.key
            for strand, count in draw.extra["strands"]:
                if strand != last_strand:
                    runs.append(last_strand := strand)
                runs.append([self._numbers[draw.key], count])
        extra = {"runs": runs, "places": keys} if keys else {"runs": runs}
        return replace(draws[0], key=LIBRARIES, value=[value for draw in draws for value in draw.value], extra=extra)


def automatic_draws(events: Iterable[Event]) -> Iterator[Entropy]:
    """A session's automatic draws, each under its own key."""
    keys: dict[int, str] = {}
    for event in events:
        if isinstance(event, Entropy) and event.automatic and isinstance(event.value, list):
            yield from _unbatched(event, keys) if event.key == LIBRARIES else [event]


def _unbatched(batch: Entropy, keys: dict[int, str]) -> Iterator[Entropy]:
    try:
        layout = msgspec.convert(batch.extra, _Layout, str_keys=True)
    except msgspec.ValidationError:
        return
    keys |= layout.places
    start, strand = 0, ""
    for run in layout.runs:
        if isinstance(run, str):
            strand = run
            continue
        number, count = run
        if number in keys and (values := batch.value[start : start + count]):
            yield replace(batch, key=keys[number], value=values, extra={"strands": [[strand, count]]})
        start += count
