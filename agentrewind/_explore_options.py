"""The keyword arguments of `fork`, `search`, `bisect` and `compare`. Each is the command's flag in snake_case."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

import msgspec
from msgspec import Struct

from agentrewind._arguments import listed
from agentrewind._errors import RewindError
from agentrewind_cli.engine.fork import ToolMiss
from agentrewind_cli.explore.scorers.programs import ScoreFunction
from agentrewind_cli.explore.search.manifest import Metric
from agentrewind_cli.explore.search.strategies import StrategyName
from agentrewind_cli.session.events import Reply

_S = TypeVar("_S", bound=Struct)


class _Live(TypedDict, total=False):
    provider: str
    base_url: str
    api_key_env: str
    app_url: str
    app_title: str
    app_categories: str
    upstreams: Mapping[str, str]


class _Overrides(TypedDict, total=False):
    system: str
    model: str


class _Rerun(_Live, total=False):
    tool_miss: ToolMiss
    trust: bool
    yes: bool


class _Point(TypedDict, total=False):
    step: int
    site: str
    checkpoint: str
    index: int
    only_here: bool
    no_run: bool


class _Scored(TypedDict, total=False):
    goal_contains: str | Sequence[str]
    goal_regex: str | Sequence[str]
    goal_regex_flags: str
    goal_json: str | Sequence[str]
    goal_tool: str | Sequence[str]
    scorer: str | ScoreFunction
    judge: str
    judge_model: str
    judge_provider: str
    pass_score: float
    concurrency: int
    retry_attempts: int
    retry_base_delay_ms: float
    rate_limit: float
    timeout: float
    max_calls: int


class ForkArguments(_Rerun, _Point, _Overrides, total=False):
    reply: str | Reply
    tool_result: Any
    inject: Literal[429, 500, "429", "500", "disconnect"]


class SearchArguments(_Rerun, _Point, _Scored, total=False):
    model: str | Sequence[str]
    strategy: StrategyName
    max_depth: int
    beam_width: int
    exploration_weight: float
    puct_exploration: float
    max_rollouts: int
    max_tokens: int
    stop_score: float
    seed: int
    best_branch_by: Metric


class BisectArguments(_Rerun, _Overrides, _Scored, total=False):
    confidence: float
    max_forks: int
    repeats: int


class CompareArguments(_Live, _Overrides, total=False):
    first: int
    last: int
    site: str
    min_similarity: float
    concurrency: int


def options_of(kind: type[_S], given: Mapping[str, Any], **ready: Any) -> _S:
    """Fills a struct of options, and the structs inside it, with the arguments that have the names of their fields.

    The values in `given` are checked against the types of the fields. The values in `ready` are used as they are.
    """
    values = {}
    for field in msgspec.structs.fields(kind):
        if field.name in ready:
            values[field.name] = ready[field.name]
        elif isinstance(field.type, type) and issubclass(field.type, Struct):
            values[field.name] = options_of(field.type, given, **ready)
        elif (value := given.get(field.name)) is not None:
            try:
                is_list = field.type == Sequence[str]
                values[field.name] = msgspec.convert(listed(value) if is_list else value, field.type)
            except (msgspec.ValidationError, TypeError) as error:
                raise RewindError(f"{field.name} is not valid: {error}.", "See the flag of that name.") from None
    return kind(**values)
