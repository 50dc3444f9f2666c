"""agentrewind.toml."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.command_paths import folders_upward
from agentrewind_cli.store.files import read_small, read_text, replace_file

CONFIG_FILE = "agentrewind.toml"


class IgnoreConfig(Struct):
    paths: list[str] = []
    masks: list[str] = []

    @property
    def noise(self) -> Noise:
        return Noise(paths=tuple(self.paths), masks=tuple(self.masks))


class RedactionConfig(Struct):
    enabled: bool = True
    patterns: list[str] = []


class RecordConfig(Struct):
    env: list[str] = []
    intercept: list[str] = []
    entropy: bool = True


class ReplayConfig(Struct):
    allow_hosts: list[str] = []


class Config(Struct):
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


def add_ignore_rules(path: Path, paths: list[str], masks: list[str]) -> IgnoreConfig:
    """Add to the file's `ignore` table, and return the table. Comments and layout stay as they are."""
    import re

    import tomli_w

    if odd := [rule for rule in paths + masks if re.search("[\ud800-\udfff]", rule)]:
        raise RewindError(f"The rule {odd[0]!r} is not UTF-8.", "Type it in a UTF-8 terminal.")
    document = _read(path) if path.exists() else {}
    present = _validate(document, path).ignore
    ignore = IgnoreConfig(list(dict.fromkeys(present.paths + paths)), list(dict.fromkeys(present.masks + masks)))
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
    except ValueError as error:  # A number of thousands of digits is no TOMLDecodeError.
        raise RewindError(f"{path} is not valid TOML: {error}.", "Correct it.") from None


def _validate(document: dict[str, Any], path: Path) -> Config:
    defaults = Config()
    known = list(Config.__struct_fields__)
    unknown = [name for name in document if name not in known]
    for name, table in document.items():
        section = getattr(defaults, name) if name in Config.__struct_fields__ else None
        if isinstance(section, Struct) and isinstance(table, dict):
            known += [f"{name}.{key}" for key in section.__struct_fields__]
            unknown += [f"{name}.{key}" for key in table if key not in section.__struct_fields__]
    if unknown:
        import difflib

        close = difflib.get_close_matches(unknown[0], known, 1)
        fix = f"Did you mean {close[0]}?" if close else "`agentrewind schema config` lists the keys."
        raise RewindError(f"{path} has an unknown key: {', '.join(unknown)}.", fix)
    try:
        return msgspec.convert(document, Config)
    except msgspec.ValidationError as error:
        raise RewindError(f"{path}: {error}.", "`agentrewind schema config` gives the types.") from None
