"""A model writes the fields of a structured answer in the order of the schema's properties, so that order counts."""

from typing import Any

_DATA = ("const", "default", "enum", "example", "examples")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions", "defs", "$defs")
_STATED_ORDER = ("propertyOrdering", "property_ordering")
"""If Gemini gets one of these, it does not look at the order of the keys."""


def with_property_order(value: Any) -> Any:
    """Returns a copy in which each schema with several properties also lists their names."""
    if isinstance(value, list):
        return list(map(with_property_order, value))
    if not isinstance(value, dict):
        return value
    copy = {key: _field(key, item) for key, item in value.items()}
    properties = value.get("properties")
    if isinstance(properties, dict) and len(properties) > 1 and not any(map(value.get, _STATED_ORDER)):
        copy["propertyOrder"] = list(properties)
    return copy


def _field(key: str, value: Any) -> Any:
    if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
        return {name: with_property_order(schema) for name, schema in value.items()}
    return value if key in _DATA else with_property_order(value)
