"""OpenCode's counts of tokens, whose meaning has changed between its versions."""

import re

from agentrewind.plugin import Usage, as_number, as_object, as_text
from agentrewind_plugins.values import Json, count, of_type, usage_with_cache

COUNTS = ("input", "output", "reasoning", "read", "write")
_LAST_WITH_OVERLAP = [1, 3, 15]
_REASONING_APART = re.compile("gemini|grok")
_SMALLEST_COST = 1e-9


def counts_of(spent: Json) -> dict[str, float]:
    """Returns the counts and the cost of a message, a step or a session, as they are stated."""
    tokens = as_object(spent, "tokens") | as_object(spent, "tokens", "cache")
    return {key: count(tokens.get(key)) for key in COUNTS} | {"cost": as_number(spent, "cost") or 0}


def usage_from(counts: dict[str, float]) -> Usage:
    uncached, output, reasoning, read, written = (max(0, int(counts[key])) for key in COUNTS)
    usage = usage_with_cache(uncached, output + reasoning, read, written)
    # A model with no known price also gets zero.
    usage.cost_usd = round(counts["cost"], 10) if counts["cost"] > _SMALLEST_COST else None
    return usage


def usage_of(message: Json, parts: list[Json]) -> Usage | None:
    """A message of several steps has the cost of them all, but only the tokens of the last one."""
    if not as_object(message, "tokens"):
        return None
    steps = [part for part in of_type(parts, "step-finish") if as_object(part, "tokens")]
    each = [_without_overlap(step, message) for step in (steps if len(steps) > 1 else [message])]
    usage = usage_from({key: sum(x[key] for x in each) for key in COUNTS} | {"cost": counts_of(message)["cost"]})
    # The counts arrive at the end of an answer, so they stay zero if it was interrupted.
    has_begun = any(part.get("type") in ("step-start", "text", "reasoning") for part in parts)
    usage.is_partial = has_begun and not usage.output_tokens
    return usage


def _without_overlap(step: Json, message: Json) -> dict[str, float]:
    """Older versions passed on the provider's count of output, which for most providers includes the reasoning."""
    counts = counts_of(step)
    beyond = count(as_object(step, "tokens").get("total")) - sum(counts[key] for key in COUNTS if key != "reasoning")
    if beyond in (0, counts["reasoning"]):
        return counts | {"reasoning": beyond}
    version = [int(number) for number in re.findall(r"\d{1,9}", as_text(message, "version"))[:3]]
    is_old = [0, 0, 0] < version <= _LAST_WITH_OVERLAP  # Builds between releases are all numbered 0.0.0.
    is_apart = counts["reasoning"] > counts["output"] or _REASONING_APART.search(as_text(message, "modelID"))
    return counts | {"reasoning": 0} if is_old and not is_apart else counts
