"""agentrewind.toml."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from agentrewind_cli.engine.codec import Noise
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.files import read_small, read_text, replace_file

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
    candidates = (above / CONFIG_FILE for folder in folders or [Path.cwd()] for above in (folder, *folder.parents))
    return next((path for path in candidates if os.path.isfile(path)), None)


def load_config(*folders: Path) -> Config:
    path = find_config(*folders)
    return _validate(_read(path), path) if path else Config()


def add_ignore_rules(path: Path, paths: list[str], masks: list[str]) -> IgnoreConfig:
    """Add to the file's `[ignore]` table, and return the table. Text outside it, comments too, stays as it is."""
    import re
    import tomllib

    import tomli_w

    if odd := [rule for rule in paths + masks if re.search("[\ud800-\udfff]", rule)]:
        raise RewindError(f"The rule {odd[0]!r} is not UTF-8.", "Type it in a UTF-8 terminal.")
    document = _read(path) if path.exists() else {}
    present = _validate(document, path).ignore
    ignore = IgnoreConfig(list(dict.fromkeys(present.paths + paths)), list(dict.fromkeys(present.masks + masks)))
    document["ignore"] = {name: rules for name, rules in msgspec.structs.asdict(ignore).items() if rules}
    table = tomli_w.dumps({"ignore": document["ignore"]})
    old = read_text(path) if path.exists() else ""
    new, replaced = re.subn(r"(?ms)^\[ignore\].*?(?=^(?:(?:#[^\n]*)?\n)*(?:\[|\Z)|\Z)", lambda _: table, old)
    if not replaced:
        new = f"{old.rstrip()}\n\n{table}".lstrip()
    try:
        is_faithful = tomllib.loads(new) == document
    except tomllib.TOMLDecodeError:
        is_faithful = False
    line_end = "\r\n" if old and b"\r\n" in read_small(path) else "\n"
    replace_file(path, (new if is_faithful else tomli_w.dumps(document)).replace("\n", line_end).encode())
    return ignore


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
