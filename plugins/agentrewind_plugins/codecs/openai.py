"""What Chat Completions and Responses share."""

from typing import Any

from agentrewind.plugin import (
    JsonCodec,
    Noise,
    Request,
    Response,
    Usage,
    as_count,
    as_number,
    as_object,
    as_text,
    json_response,
)
from agentrewind_plugins.codecs.schema_order import with_property_order
from agentrewind_plugins.codecs.shared import INVENTED_IDS
from agentrewind_plugins.values import Json, count, present, tier_of

_TICKS_PER_DOLLAR = 1e10


class OpenAICodec(JsonCodec):
    model_in_path = r"/deployments/([^/]+)/"
    significant_headers = ("openai-beta",)
    noise = INVENTED_IDS + Noise(paths=("$.metadata", "$.prompt_cache_key"))

    def with_key_order(self, field: str, value: Any) -> Any:
        return with_property_order(value) if field in ("response_format", "text") else value

    def is_fixed(self, part: Json) -> bool:
        return super().is_fixed(part) or as_text(part, "type").startswith("reasoning")

    def write_error(self, request: Request, status: int, message: str) -> Response:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = None
        if status == 429:
            kind, code = "requests", "rate_limit_exceeded"
        return json_response({"error": {"message": message, "type": kind, "param": None, "code": code}}, status)


def read_usage(usage: Json, input_name: str, output_name: str, tier: str) -> Usage | None:
    """The two formats differ only in what they call input and output."""
    if not usage:
        return None
    details = as_object(usage, f"{input_name}_details")
    made = as_object(usage, f"{output_name}_details")
    other_names = (usage.get(name) for name in ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens"))
    return Usage(
        input_tokens=as_count(usage, input_name),
        output_tokens=as_count(usage, output_name),
        cost_usd=_stated_cost(usage),
        cache_read_tokens=count(details.get("cached_tokens"), *other_names),
        cache_write_tokens=count(details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")),
        input_audio_tokens=count(details.get("audio_tokens")),
        input_image_tokens=count(details.get("image_tokens")),
        output_audio_tokens=count(made.get("audio_tokens")),
        output_image_tokens=count(made.get("image_tokens")),
        tier=tier_of(tier),
    )


def write_usage(usage: Usage | None, input_name: str, output_name: str) -> Json:
    usage = usage or Usage()
    input_tokens, output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    return {
        input_name: input_tokens,
        f"{input_name}_details": cache,
        output_name: output_tokens,
        f"{output_name}_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + output_tokens,
        **present(cost=usage.cost_usd),
    }


def _stated_cost(usage: Json) -> float | None:
    """OpenRouter states dollars, Perplexity states an object with a total, and xAI states ticks."""
    cost = usage.get("cost")
    dollars = as_number(cost.get("total_cost") if isinstance(cost, dict) else cost)
    ticks = as_number(usage, "cost_in_usd_ticks")
    return ticks / _TICKS_PER_DOLLAR if dollars is None and ticks is not None else dollars
