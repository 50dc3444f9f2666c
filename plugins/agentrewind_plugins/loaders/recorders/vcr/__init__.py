"""HTTP cassettes, as vcrpy, Ruby's VCR, go-vcr and similar libraries write them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, as_objects
from agentrewind_plugins.loaders.recorders.vcr.document import LISTS, interactions
from agentrewind_plugins.loaders.recorders.vcr.exchange import exchange
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, stem

_YAML_OPENING = re.compile(
    rb"""(?:(?:---|%YAML|\#|version:|recorded_with:)[^\n]*\n|[ \t\r]*\n)*+
    (?:(?:http_)?interactions:\s+(?:\[\]|-\s+(?:&\w+\s+)?(?:request|response|id):)
      |requests:\s+-\s+(?:body|headers|method):
      |-\s+request:\s+method:)""",
    re.VERBOSE,
)


class CassetteLoader(Loader):
    name = "vcr"

    def recognises(self, path: Path, head: bytes) -> bool:
        firsts = (item for start in opening(head)[:1] for key in LISTS for item in as_objects(start, key)[:1])
        # Pact files have interactions too, each with a description.
        return bool(_YAML_OPENING.match(head)) or any("request" in x and "description" not in x for x in firsts)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        unusable: Counter[str] = Counter()
        found = []
        for item in interactions(path, unusable):
            try:
                found.append(exchange(item))
            except ValueError as error:
                unusable[f"interaction that cannot be read ({error})"] += 1

        def read(skipped: Counter[str]) -> Iterator[Event]:
            skipped.update(unusable)
            return (copy(each.call) for each in found)

        name = re.sub(r"\.ya?ml$", "", stem(path))
        session = Synopsis(name, path, started=found[0].call.time if found else None).session(self.name, read)
        session.meta.replayable = bool(found)
        # The recorded program has its hosts in its code, so a variable cannot redirect them.
        session.meta.intercept = sorted({each.host for each in found if each.host})
        return [session]
