"""The tokens of a span. The conventions have renamed most counts, and many producers have names of their own."""

from typing import Any

from agentrewind.plugin import Usage, as_count, as_number, as_text
from agentrewind_plugins.loaders.otlp.dialects import IS_PARTIAL
from agentrewind_plugins.values import Json, count


def _usage_keys(names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{name}" for name in names.split())


_INPUT = (*_usage_keys("input_tokens prompt_tokens"), "llm.token_count.prompt")
_OUTPUT = (*_usage_keys("output_tokens completion_tokens"), "llm.token_count.completion")
_TOTAL = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total", "ai.usage.totalTokens")
_REASONING = (
    *_usage_keys("reasoning.output_tokens reasoning_tokens output_tokens.reasoning"),
    *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
)
_CACHE_READ = (
    *_usage_keys("cache_read.input_tokens cache_read_input_tokens cache_read_tokens cached_tokens input_tokens.cached"),
    *_usage_keys("details.cache_read_tokens details.cache_read_input_tokens"),
    *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    "ai.usage.inputTokenDetails.cacheReadTokens",
)
_CACHE_WRITE = (
    *_usage_keys("cache_write.input_tokens cache_write_input_tokens cache_write_tokens input_tokens.cache_write"),
    *_usage_keys("cache_creation.input_tokens cache_creation_input_tokens"),
    *_usage_keys("details.cache_write_tokens details.cache_creation_input_tokens"),
    *("llm.token_count.prompt_details.cache_write", "ai.usage.inputTokenDetails.cacheWriteTokens"),
)
_COST = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
_TIER = ("anthropic.response.service_tier", "openai.response.service_tier", "gen_ai.openai.response.service_tier")


def first(attributes: Json, *keys: str) -> Any:
    """Returns the first of these attributes that is set."""
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)


def usage_of(attributes: Json) -> Usage | None:
    sent, received = as_count(first(attributes, *_INPUT)), as_count(first(attributes, *_OUTPUT))
    if sent is None and received is None:
        return None
    read, written, reasoning, stated_total = (
        count(*map(attributes.get, keys)) for keys in (_CACHE_READ, _CACHE_WRITE, _REASONING, _TOTAL)
    )
    # Some producers pass on a provider's counts, which leave out the cache or the reasoning.
    beyond = stated_total - (sent or 0) - (received or 0)
    if sent is not None and (sent < read + written or beyond == read + written):
        sent += read + written
    elif received is not None and (received < reasoning or beyond == reasoning):
        received += reasoning
    return Usage(
        input_tokens=sent,
        output_tokens=(received or 0) if is_embedding(attributes) else received,
        cost_usd=as_number(first(attributes, *_COST)) or None,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count(attributes.get("anthropic.usage.cache_creation.ephemeral_1h_input_tokens")),
        input_audio_tokens=count(attributes.get("llm.token_count.prompt_details.audio")),
        output_audio_tokens=count(attributes.get("llm.token_count.completion_details.audio")),
        is_partial=IS_PARTIAL in attributes,
        tier="fast" if attributes.get("anthropic.usage.speed") == "fast" else as_text(first(attributes, *_TIER)),
    )


def is_embedding(attributes: Json) -> bool:
    return first(attributes, "gen_ai.operation.name", "openinference.span.kind") in ("embeddings", "EMBEDDING")
