"""Rebuilds providers' requests from what another recorder kept of them."""

from functools import cache
from pathlib import Path

from agentrewind.plugin import Codec, Request, RewindError, json_request
from agentrewind_plugins.codecs import agentrewind_codecs
from agentrewind_plugins.values import Json

MAX_IN_MEMORY = 256 << 20
"""This is the most that is decompressed into memory. The core's limit for files on disk is higher."""


def too_large(path: Path, advice: str) -> RewindError:
    problem = f"{path} unpacks to over the limit of {MAX_IN_MEMORY >> 20} MiB."
    return RewindError(problem, f"If you trust it, {advice}.")


def model_request(route: str, body: Json) -> Request:
    """Returns a request to Anthropic's Messages, or to Chat Completions on any other route."""
    if route == "anthropic":
        return json_request("/v1/messages", body, headers={"anthropic-version": "2023-06-01"}, route=route)
    return json_request("/chat/completions", body, route=route)


def codec_for(request: Request) -> Codec | None:
    """Searches the built-in codecs. A call that only another plugin knows becomes a model call when it is read."""
    return next((codec for codec in _codecs() if codec.recognises(request)), None)


def codec_name(request: Request) -> str:
    return codec.name if (codec := codec_for(request)) else ""


@cache
def _codecs() -> list[Codec]:
    return sorted(agentrewind_codecs(), key=lambda codec: -codec.priority)
