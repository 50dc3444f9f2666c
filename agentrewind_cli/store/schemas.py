"""The published JSON Schemas, and checks against them."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.resources import data_folder
from agentrewind_cli.session import jsonio


def schema_names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.json"))


def load_schema(name: str) -> dict[str, Any]:
    if name not in schema_names():
        raise RewindError(f"There is no schema called {name!r}.", f"Choose one of {', '.join(schema_names())}.")
    schema: dict[str, Any] = jsonio.loads((_folder() / f"{name}.json").read_bytes())
    return schema


def violations(document: Any, name: str) -> list[str]:
    """How the document breaks the schema. They quote no value, which could be a secret."""
    try:
        if _quick_check(name)(document):
            return []
    except ValueError:  # It takes no lone surrogates.
        pass
    import jsonschema

    found = []
    for error in jsonschema.Draft202012Validator(load_schema(name)).iter_errors(document):
        error = jsonschema.exceptions.best_match([error])
        if error.validator == "required":
            found.append(f"{error.json_path}: {error.message}")
        elif error.validator in ("anyOf", "oneOf"):
            found.append(f"{error.json_path} has none of the forms that the schema allows")
        else:
            found.append(f"{error.json_path} breaks the schema's rule {error.validator}: {error.validator_value}")
    return found


@cache
def _quick_check(name: str) -> Callable[[Any], bool]:
    """jsonschema is the authority, and is asked only about what this much faster check refuses."""
    import jsonschema_rs

    return jsonschema_rs.Draft202012Validator(load_schema(name)).is_valid


def _folder() -> Path:
    return data_folder("schemas") / "v1"
