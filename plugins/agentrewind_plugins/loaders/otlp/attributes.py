"""Turns OTLP's typed keys and values into plain JSON."""

from typing import Any

from agentrewind.plugin import as_count, as_list, as_object, as_objects, as_text
from agentrewind_plugins.values import Json


def attributes_of(pairs: Any) -> Json:
    return {as_text(pair, "key"): value_of(as_object(pair, "value")) for pair in as_objects(pairs)}


def value_of(value: Json) -> Any:
    if "arrayValue" in value:
        return [value_of(as_object(item)) for item in as_list(value, "arrayValue", "values")]
    if "kvlistValue" in value:
        return attributes_of(as_object(value, "kvlistValue").get("values"))
    plain = next(iter(value.values()), None)
    return plain if "intValue" not in value or as_count(plain) is None else as_count(plain)
