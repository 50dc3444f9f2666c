"""The log records of an OTLP file. Some producers write a span's messages there, and some write nothing else."""

from collections.abc import Iterator

from agentrewind.plugin import as_object, as_objects, as_text
from agentrewind_plugins.loaders.otlp.attributes import attributes_of, value_of
from agentrewind_plugins.loaders.otlp.dialects import PRODUCERS
from agentrewind_plugins.values import Json, count


def as_spans(document: Json) -> Iterator[tuple[Json, Json]]:
    """Yields the records about models and tools in the shape of a span, each with its attributes."""
    for batch in as_objects(document.get("resourceLogs")):
        resource = attributes_of(as_object(batch, "resource").get("attributes"))
        for record in (
            record for scope in as_objects(batch, "scopeLogs") for record in as_objects(scope, "logRecords")
        ):
            attributes, body = attributes_of(record.get("attributes")), value_of(as_object(record, "body"))
            names = map(as_text, (record.get("eventName"), attributes.get("event.name"), body))
            if name := next((name for name in names if name.startswith(("gen_ai.", *PRODUCERS))), ""):
                time = count(record.get("timeUnixNano"), record.get("observedTimeUnixNano"))
                span = {"name": name, "startTimeUnixNano": time, "endTimeUnixNano": time}
                span |= {"traceId": record.get("traceId"), "parentSpanId": record.get("spanId")}
                yield span, resource | attributes | as_object(body)
