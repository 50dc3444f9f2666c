"""The schemas in schemas/v1, which follow from types in the source. generate.py writes them."""

import functools
import json
import operator
import re
from typing import Any

import msgspec

from agentrewind_cli.analysis.conformance.suite import Conformance
from agentrewind_cli.analysis.context import ContextMessage
from agentrewind_cli.analysis.diff.prompts import PromptDiff
from agentrewind_cli.analysis.diff.sessions import SessionDiff
from agentrewind_cli.analysis.doctor.report import Checkup, Redacted, StoreCheckup, Verdict
from agentrewind_cli.analysis.entries import DrawDetail, TimelineEntry, ToolDetail
from agentrewind_cli.analysis.grep import GrepHit
from agentrewind_cli.analysis.listing import Overview
from agentrewind_cli.analysis.stats.tally import Stats
from agentrewind_cli.commands.ignore_cmd import IgnoreRules
from agentrewind_cli.commands.network_check import NetworkCheck
from agentrewind_cli.commands.plugins_cmd import Listed
from agentrewind_cli.commands.serve_cmd import Serving
from agentrewind_cli.config.file import Config
from agentrewind_cli.explore.bisect.bisecting import Bisection
from agentrewind_cli.explore.bisect.by_check import CheckBisection
from agentrewind_cli.explore.compare import ModelComparison
from agentrewind_cli.explore.fork.report import ForkReport
from agentrewind_cli.explore.scorers.evidence import Evidence
from agentrewind_cli.explore.search.manifest import Found, SearchManifest
from agentrewind_cli.explore.search.promote import Promoted
from agentrewind_cli.explore.search.report import SearchPlan, SearchReport
from agentrewind_cli.explore.verify.check import Verification
from agentrewind_cli.gateway.protocol.messages import BODIES
from agentrewind_cli.run.outcome import RecordReport, ReplayReport
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import EVENT_TYPES
from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.session.meta import FORMAT, FORMAT_VERSION, Meta
from agentrewind_cli.store import bundle
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.store.importing import Imports
from agentrewind_cli.views.export import Exported
from agentrewind_cli.views.export.jsonl import Line
from agentrewind_cli.views.logs import ListedLog
from agentrewind_cli.views.report.page import Reported
from agentrewind_cli.views.rollback import Rollback
from agentrewind_cli.workspace.garbage import GcReport
from agentrewind_cli.workspace.history.blame import Blame
from agentrewind_cli.workspace.history.changes import Changes
from agentrewind_cli.workspace.history.checkout import Checkout
from agentrewind_cli.workspace.hooks.installing import HooksChange
from agentrewind_cli.workspace.hooks.resuming import Resumed
from agentrewind_cli.workspace.hooks.status import HooksStatus

Schema = dict[str, Any]

OUTPUTS: dict[str, list[Any]] = {
    "record": [RecordReport],
    "replay": [ReplayReport],
    "serve": [Serving],
    "ignore": [IgnoreRules],
    "list": [list[Overview]],
    "doctor": [Checkup, StoreCheckup, Verdict, NetworkCheck],
    "logs": [list[ListedLog]],
    "stats": [Stats],
    "grep": [list[GrepHit]],
    "annotate": [list[Annotation]],
    "inspect": [list[TimelineEntry]],
    "context": [list[ContextMessage]],
    "tool": [ToolDetail],
    "entropy": [DrawDetail],
    "diff": [PromptDiff, SessionDiff],
    "fork": [ForkReport],
    "search": [SearchReport, SearchPlan],
    "search-report": [Found],
    "search-promote": [Promoted],
    "bisect": [Bisection, CheckBisection],
    "changes": [Changes],
    "blame": [Blame],
    "checkout": [Checkout],
    "hooks-install": [HooksChange],
    "hooks-uninstall": [HooksChange],
    "hooks-status": [HooksStatus],
    "resume": [Resumed],
    "compare": [ModelComparison],
    "import": [Imports],
    "export": [Exported],
    "report": [Reported],
    "pack": [msgspec.defstruct("Packed", [("id", str), ("path", str), ("redaction", Redacted)])],
    "unpack": [msgspec.defstruct("Unpacked", [("id", str), ("path", str)])],
    "gc": [GcReport],
    "draw": [msgspec.defstruct("Drawn", [("source", str), ("key", str), ("value", str | float | None)])],
    "plugins": [list[Listed]],
    "plugins-check": [Conformance],
    "schema": [list[str]],
    "verify": [Verification],
    "rollback": [Rollback],
}
"""The forms of each command's --json output."""

PROTOCOL_NAMES = {
    "InputReading": "Reading",
    "CheckpointBody": "Reach",
    "NoteBody": "Remark",
    "RunInstruction": "RunIt",
    "YieldInstruction": "YieldIt",
    "ReturnInstruction": "ReturnIt",
    "RefusalBody": "Refusal",
    "ErrorDetail": "Problem",
}
BLOB_NAME = {"type": "string", "pattern": r"^[0-9a-f]{64}\.(json|bin)$"}
PARTS = {"type": "array", "items": {"type": ["string", "integer"], "minimum": 0}}


def reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def record(required: list[str], **properties: Schema) -> Schema:
    return {"type": "object", "required": required, "properties": properties}


BODY_DEFINITIONS = {
    "Content": {"anyOf": [{"type": "string"}, PARTS, record(["blob"], blob=BLOB_NAME)]},
    "Piece": {
        "anyOf": [
            reference("Content"),
            record(["items", "separator"], items=PARTS, separator={"type": "string"}, after={"type": "integer"}),
        ]
    },
    "Body": record(
        [],
        text=reference("Content"),
        json=PARTS,
        frames={"type": "array", "items": record(["text"], text={"type": "string"})},
    ),
}


def derived(*types: Any) -> Schema:
    """Of a value that has any of these types."""
    forms, definitions = msgspec.json.schema_components(types, schema_hook=lambda kind: {Body: reference("Body")}[kind])
    for definition in definitions.values():
        del definition["title"]
    if len(forms) > 1:
        return {"anyOf": list(forms), "$defs": definitions}
    root = definitions.pop(types[0].__name__) if "$ref" in forms[0] else forms[0]
    return root | ({"$defs": definitions} if definitions else {})


def meta_schema() -> Schema:
    schema = derived(Meta)
    schema["required"] = ["format", "formatVersion"]
    blob = {"anyOf": [BLOB_NAME, {"type": "null"}]}
    version = {"format": {"const": FORMAT}, "formatVersion": {"const": FORMAT_VERSION}}
    schema["properties"] = version | schema["properties"] | {"stdin": blob, "stdout": blob}
    schema["properties"]["summary"] = {"type": "object", "description": "A cache, of no fixed shape."}
    return schema


def events_schema() -> Schema:
    """Of one line. A kind that this version does not know needs only the common fields."""
    definitions = derived(functools.reduce(operator.or_, EVENT_TYPES.values()))["$defs"]
    kinds = [definitions[event.__name__] for event in EVENT_TYPES.values()]
    common = {
        name: field
        for name, field in kinds[0]["properties"].items()
        if all(kind["properties"].get(name) == field for kind in kinds)
    }
    for kind in kinds:
        kind["properties"] = {name: field for name, field in kind["properties"].items() if name not in common}
    schema = record(
        ["kind", "step", "began", "ended"],
        kind={"type": "string"},
        **common | {"step": {"type": "integer", "minimum": -1}},
        pieces={"type": "object", "propertyNames": {"pattern": "^[0-9]+$"}, "additionalProperties": reference("Piece")},
        stored={"type": "object", "additionalProperties": reference("Body")},
    )
    cases = [
        {"if": record(["kind"], kind={"const": name}), "then": reference(event.__name__)}
        for name, event in EVENT_TYPES.items()
    ]
    return schema | {"allOf": cases, "$defs": definitions | BODY_DEFINITIONS}


def bundle_schema() -> Schema:
    schema = derived(bundle.BundleManifest)
    schema["properties"] |= {"format": {"const": bundle.FORMAT}, "formatVersion": {"const": bundle.FORMAT_VERSION}}
    paths = r"^(meta\.json|events\.jsonl|annotations\.jsonl|workspace\.(jsonl|bin)|blobs/[0-9a-f]{64}\.(json|bin))$"
    schema["properties"]["files"] |= {"propertyNames": {"pattern": paths}, "required": ["meta.json", "events.jsonl"]}
    return schema


def config_schema() -> Schema:
    """People read this one, so each table stands in its place."""
    schema = derived(Config)
    tables = schema.pop("$defs")
    for name, table in schema["properties"].items():
        if "$ref" in table:
            schema["properties"][name] = tables[table["$ref"].rpartition("/")[2]]
    return schema


def protocol_schema() -> Schema:
    """A client picks a definition by its name, so these names are public and do not follow the classes'."""
    text = json.dumps(derived(*BODIES))
    for name, published in PROTOCOL_NAMES.items():
        text = re.sub(rf'(?<=["/]){name}(?=")', published, text)
    return json.loads(text)


def schemas() -> dict[str, Schema]:
    found = {
        "config": ("agentrewind.toml", config_schema()),
        "meta": ("meta.json of a session", meta_schema()),
        "events": ("One line of events.jsonl", events_schema()),
        "journal": ("One line of workspace.jsonl", derived(JournalEntry)),
        "search-manifest": ("searches/ID.json of a store", derived(SearchManifest)),
        "scorer-input": ("What a scorer is given", derived(Evidence)),
        "bundle": ("manifest.json of a bundle", bundle_schema()),
        "export-line": ("One line of agentrewind export --format jsonl", derived(Line)),
        "protocol": ("A request or an answer at $AGENTREWIND_URL/v1", protocol_schema()),
    } | {name: (f"agentrewind {name} --json", derived(*types)) for name, types in OUTPUTS.items()}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {name: {"$schema": dialect, "title": title} | schema for name, (title, schema) in found.items()}
