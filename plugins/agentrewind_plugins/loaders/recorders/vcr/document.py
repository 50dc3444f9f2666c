"""Reads a cassette's interactions as plain values. A YAML tag never creates an object or runs code."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from agentrewind.plugin import RewindError, as_list, as_object, read_lines, read_whole
from agentrewind_plugins.loaders.recorders.wire import MAX_IN_MEMORY
from agentrewind_plugins.loaders.records import read_document
from agentrewind_plugins.values import Json

LISTS = ("interactions", "http_interactions")
_VALUE_SIZE = 64
"""Roughly what one value costs in memory, beside its text."""


def interactions(path: Path, skipped: Counter[str]) -> list[Json]:
    """For a file that is cut or broken, this returns the interactions before the damage."""
    is_json = next(read_lines(path, Counter()), b"").lstrip().startswith(b"{")
    lists = as_object(read_document(path, skipped)) if is_json else _yaml_lists(path, skipped)
    found = [item for key in LISTS for item in as_list(lists, key)]
    # LangChain keeps the two halves in lists of their own.
    halves = zip(as_list(lists, "requests"), as_list(lists, "responses"), strict=False)
    return [*map(as_object, found), *({"request": request, "response": response} for request, response in halves)]


def _yaml_lists(path: Path, skipped: Counter[str]) -> Json:
    import yaml

    lists: Json = {}
    source = read_whole(path, skipped)
    sizes: dict[object, int] = {}
    try:
        parser, room = _parser_class()(source), len(source) + MAX_IN_MEMORY
        for key, node in _listed_nodes(parser):
            if (room := room - _expanded_size(node, sizes)) < 0:
                raise RewindError(f"The aliases in {path} expand to too much.", "Record the cassette again.")
            lists.setdefault(key, []).append(parser.construct_document(node))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if not lists:
            where = f", at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise RewindError(f"{path} is not valid YAML{where}.", "Get another copy of it.") from None
        skipped["damaged end of the cassette"] += 1
    return lists


def _listed_nodes(parser: Any) -> Iterator[tuple[str, Any]]:
    """Yields each item of each top-level list, with the list's key."""
    import yaml

    def listed(key: str) -> Iterator[tuple[str, Any]]:
        parser.get_event()
        while not parser.check_event(yaml.SequenceEndEvent):
            yield key, parser.compose_node(None, None)
        parser.get_event()

    while parser.check_event(yaml.StreamStartEvent, yaml.DocumentStartEvent):
        parser.get_event()
    if parser.check_event(yaml.SequenceStartEvent):
        yield from listed(LISTS[0])
        return
    parser.get_event()
    while parser.check_event(yaml.ScalarEvent):
        key = parser.get_event().value
        if parser.check_event(yaml.SequenceStartEvent):
            yield from listed(key)
        else:
            parser.compose_node(None, None)


def _expanded_size(node: Any, sizes: dict[object, int]) -> int:
    """Returns the size that the node would have with every alias written out."""
    if isinstance(node.value, str):
        return _VALUE_SIZE + len(node.value)
    if node not in sizes:
        children = (child for item in node.value for child in (item if isinstance(item, tuple) else [item]))
        sizes[node] = _VALUE_SIZE + sum(_expanded_size(child, sizes) for child in children)
    return sizes[node]


@cache
def _parser_class() -> Any:
    """Combines libyaml's fast parser, if it is there, with Python's composer, which can give one item at a time."""
    import yaml
    from yaml.composer import Composer
    from yaml.constructor import SafeConstructor

    base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

    class Parser(base):  # type: ignore[misc]
        anchors: Any

        def __init__(self, source: bytes) -> None:
            super().__init__(source)
            self.anchors = {}

        compose_node = Composer.compose_node
        compose_scalar_node = Composer.compose_scalar_node
        compose_sequence_node = Composer.compose_sequence_node
        compose_mapping_node = Composer.compose_mapping_node

    def untagged(parser: Any, node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return parser.construct_mapping(node, deep=True)
        return parser.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value

    for tag in ("!binary", "tag:yaml.org,2002:python/bytes"):
        Parser.add_constructor(tag, SafeConstructor.construct_yaml_binary)
    for other in (None, "tag:yaml.org,2002:timestamp"):
        Parser.add_constructor(other, untagged)
    return Parser
