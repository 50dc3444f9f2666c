"""Moves the output limit and the temperature from one wire format's parameter names to another's."""

from collections.abc import Mapping
from typing import Any

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.session.events import Prompt
from agentrewind_cli.session.json_values import as_object

LIMIT, TEMPERATURE = "the output limit", "the temperature"


def read_tuning(params: Mapping[str, Any], *codecs: Codec | type[Codec]) -> dict[str, Any]:
    """Returns the settings that `params` has under the names of these codecs. An earlier codec has priority."""
    found: dict[str, Any] = {}
    for codec in codecs:
        for setting, paths in _paths(codec).items():
            for path in paths:
                if (value := _at(params, path)) is not None:
                    found.setdefault(setting, value)
    return found


def write_tuning(tuning: Mapping[str, Any], codec: Codec) -> dict[str, Any]:
    """Returns the settings as the `params` of a prompt for this codec."""
    params: dict[str, Any] = {}
    for setting, paths in _paths(codec).items():
        if paths and setting in tuning:
            *outer, name = paths[0].split(".")
            table = params
            for key in outer:
                table = table.setdefault(key, {})
            table[name] = tuning[setting]
    return params


def carried_settings(source: Codec, target: Codec) -> list[str]:
    """Returns the settings that are kept when a request is translated from the source to the target."""
    sample = {setting: 1 for setting, paths in _paths(source).items() if paths}
    request = target.write_request(Prompt(model="any", params=write_tuning(sample, target)))
    kept = read_tuning(target.read_request(request).params, target)
    return [setting for setting, value in sample.items() if kept.get(setting) == value]


def _paths(codec: Codec | type[Codec]) -> dict[str, tuple[str, ...]]:
    return {LIMIT: codec.limit_params, TEMPERATURE: codec.temperature_params}


def _at(params: Mapping[str, Any], path: str) -> Any:
    *outer, name = path.split(".")
    return as_object(params, *outer).get(name)
