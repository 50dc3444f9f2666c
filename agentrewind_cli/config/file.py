"""Finds, reads and extends agentrewind.toml."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.command_paths import folders_upward
from agentrewind_cli.store.files import read_small, read_text, replace_file

CONFIG_FILE = "agentrewind.toml"

Isolation = Literal["sandbox", "copy", "none"]
"""How strongly a re-run is kept apart from the user's files."""


class IgnoreConfig(Struct, forbid_unknown_fields=True):
    """`paths` are JSON paths, query.NAME or header.NAME. `masks` are uuid, time, tmp, cwd or regular expressions.

    `tools` are the names of the tools whose output is noise, in which `*` stands for any text.
    """

    paths: list[str] = []
    masks: list[str] = []
    tools: list[str] = []

    @property
    def noise(self) -> Noise:
        return Noise(paths=tuple(self.paths), masks=tuple(self.masks), tools=tuple(self.tools))


class RedactionConfig(Struct, forbid_unknown_fields=True):
    """`patterns` are regular expressions for further secrets."""

    enabled: bool = True
    patterns: list[str] = []


class RecordConfig(Struct, forbid_unknown_fields=True):
    """The variables to record, the hosts to intercept, and whether to capture clocks, UUIDs and random values.

    `workspace` is the folder of the snapshots, relative to this file, or false for none.
    """

    env: list[str] = []
    intercept: list[str] = []
    entropy: bool = True
    workspace: str | bool = True


class ReplayConfig(Struct, forbid_unknown_fields=True):
    allow_hosts: list[str] = []
    isolation: Isolation | None = None


class Config(Struct, forbid_unknown_fields=True):
    ignore: IgnoreConfig = field(default_factory=IgnoreConfig)
    redaction: RedactionConfig = field(default_factory=RedactionConfig)
    record: RecordConfig = field(default_factory=RecordConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    upstreams: dict[str, str] = {}


def find_config(*folders: Path) -> Path | None:
    """The nearest file at or above the first of these folders that has one; by default, the current folder."""
    candidates = (above / CONFIG_FILE for folder in folders or [Path.cwd()] for above in folders_upward(folder))
    return next((path for path in candidates if os.path.isfile(path)), None)


def load_config(*folders: Path) -> Config:
    path = find_config(*folders)
    return _validate(_read(path), path) if path else Config()


def add_ignore_rules(path: Path, noise: Noise) -> IgnoreConfig:
    """Add to the file's `ignore` table, and return the table. Comments and layout stay as they are."""
    import re

    import tomli_w

    if odd := [rule for rule in noise.paths + noise.masks + noise.tools if re.search("[\ud800-\udfff]", rule)]:
        raise RewindError(f"The rule {odd[0]!r} is not UTF-8.", "Type it in a UTF-8 terminal.")
    document = _read(path) if path.exists() else {}
    present = _validate(document, path).ignore
    joined = present.noise + noise
    ignore = IgnoreConfig(*(list(dict.fromkeys(rules)) for rules in (joined.paths, joined.masks, joined.tools)))
    table = {name: rules for name, rules in msgspec.structs.asdict(ignore).items() if rules}
    old = read_text(path) if path.exists() else ""
    if "ignore" not in document:
        new = f"{old.rstrip()}\n\n{tomli_w.dumps({'ignore': table})}".lstrip("\n")
    elif (new := _extended(old, table, document)) == old and ignore != present:
        raise RewindError(f"The rules cannot be added to {path} without changing the rest.", "Add them by hand.")
    line_end = "\r\n" if old and b"\r\n" in read_small(path) else "\n"
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
    replace_file(path.resolve(), new.replace("\n", line_end).encode(), mode)  # A link stays a link.
    return ignore


def _extended(text: str, table: dict[str, list[str]], document: dict[str, Any]) -> str:
    """The text with these rules in its `ignore` table, or unchanged if it would then mean anything else."""
    import contextlib
    import tomllib

    import tomlkit

    with contextlib.suppress(ValueError, tomlkit.exceptions.TOMLKitError):
        edited: Any = tomlkit.parse(text if text.endswith("\n") else text + "\n")
        for name, rules in table.items():
            if name in document["ignore"]:
                edited["ignore"][name].extend(rule for rule in rules if rule not in document["ignore"][name])
            else:
                edited["ignore"][name] = rules
        if tomllib.loads(new := tomlkit.dumps(edited)) == document | {"ignore": document["ignore"] | table}:
            return new
    return text


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except RecursionError:
        raise RewindError(f"{path} is nested too deeply.", "Correct it.") from None
    except ValueError as error:  # Not TOMLDecodeError: a number with thousands of digits raises a plain ValueError.
        raise RewindError(f"{path} is not valid TOML: {error}.", "Correct it.") from None


def _validate(document: dict[str, Any], path: Path) -> Config:
    try:
        return msgspec.convert(document, Config)
    except msgspec.ValidationError as error:
        raise RewindError(f"{path}: {error}.", "`agentrewind schema config` lists the keys and their types.") from None
