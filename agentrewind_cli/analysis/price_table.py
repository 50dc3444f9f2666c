"""The list prices that ship with the genai-prices package. Its online updates are never used.

Importing that package takes 0.15 s. So each model's prices are kept in a file in the user's cache folder, and the
package is imported only for a model that has no such file yet.
"""

import contextlib
import hashlib
import os
from datetime import UTC, date, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from agentrewind_cli import clock
from agentrewind_cli.store.files import replace_file

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice

_CACHE_FORMAT = 2
"""Raise this number when a change in this module would write other files."""
_RESELLERS = ("aws", "openrouter")
"""These are ids in the package's table. Their lists have the models of many makers, so they are searched last."""
_TIER_KEYS = ("service_tier", "speed", "processing")
"""The package's names for what selects another price."""
_NO_PYDANTIC_PLUGINS = "PYDANTIC_DISABLE_PLUGINS"
_DAY_MS = 86_400_000
_LAST_TIME = 253_402_300_799_000


class Rates(Struct):
    """US dollars for a million tokens, and for a thousand requests or searches. None means unknown."""

    above_input_tokens: int
    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float
    requests: float
    input_audio: float
    input_image: float
    output_audio: float | None
    output_image: float | None
    web_searches: float | None
    file_searches: float | None


class _Period(Struct):
    """The prices that apply from a date on, or during a part of each day. Times are milliseconds in UTC."""

    tiers: Annotated[list[Rates], Meta(min_length=1)]
    """The tier for the largest prompts comes first."""
    since: float = 0
    daily_start: float = 0
    daily_length: float = _DAY_MS

    def applies(self, moment: float) -> bool:
        return moment >= self.since and (moment - self.daily_start) % _DAY_MS < self.daily_length


def rates_for(model: str, provider: str, moment: float | None, input_tokens: int, tier: str = "") -> Rates | None:
    """The package's own sum takes 0.4 ms for each call, which would be most of the time that a large log needs."""
    if not (periods := _periods(model, provider, tier)):
        return None
    moment = moment if moment and 0 < moment < _LAST_TIME else clock.now() * 1000
    if tier and moment < periods[0].since:
        return None
    tiers = next((period for period in reversed(periods) if period.applies(moment)), periods[0]).tiers
    return next((rates for rates in tiers if input_tokens > rates.above_input_tokens), tiers[-1])


@cache
def library_version() -> str:
    """The name of the package's metadata folder has it, which saves importing importlib.metadata."""
    spec = find_spec("genai_prices")
    folders = list(Path(spec.origin).parents[1].glob("genai_prices-*.dist-info")) if spec and spec.origin else []
    if len(folders) == 1:
        return folders[0].stem.partition("-")[2]
    from importlib.metadata import version

    return version("genai-prices")


@cache
def _periods(model: str, provider: str, tier: str) -> list[_Period]:
    """Returns nothing for an unknown model, and the cache keeps that answer too."""
    with contextlib.suppress(OSError, RuntimeError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(_cache_file(model, provider, tier).read_bytes(), type=list[_Period])
    periods = []
    if (found := _find_model(model, provider)) and tier:
        periods = _periods_of_tier(found, tier)
    elif found and isinstance(found.prices, list):
        periods = [_period(each.prices, each.constraint) for each in found.prices]
    elif found:
        periods = [_period(found.get_prices(datetime.fromtimestamp(clock.now(), UTC)), None)]
    with contextlib.suppress(OSError, RuntimeError):
        (file := _cache_file(model, provider, tier)).parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, msgspec.json.encode(periods))
    return periods


def _periods_of_tier(model: "ModelInfo", tier: str) -> list[_Period]:
    """A tier replaces some of the usual prices. So a period begins whenever either of the two changes."""
    context = dict.fromkeys(_TIER_KEYS, tier)
    variants = [each for each in model.price_variants or () if each.when.items() <= context.items()]
    usual = model.prices if isinstance(model.prices, list) else []
    changes = [getattr(each, "constraint", None) for each in (*variants, *usual)]
    if any(change and not hasattr(change, "start_date") for change in changes):
        return []
    periods = []
    for day, change in sorted({getattr(each, "start_date", date(1970, 1, 1)): each for each in changes}.items()):
        moment = datetime(day.year, day.month, day.day, tzinfo=UTC)
        if any(each.constraint is None or each.constraint.active(moment) for each in variants):
            periods.append(_period(model.get_prices(moment, context), change))
    return periods


def _cache_file(model: str, provider: str, tier: str) -> Path:
    """Raises RuntimeError if the user has no home folder."""
    import platformdirs

    name = hashlib.sha256(ascii((_CACHE_FORMAT, model, provider, tier)).encode()).hexdigest()[:32]
    return platformdirs.user_cache_path("agentrewind", appauthor=False) / "prices" / library_version() / f"{name}.json"


@cache
def _table() -> "DataSnapshot":
    """The package's `get_snapshot` is not used, because a program may have put downloaded prices there."""
    # The package uses pydantic, which would load its own plugins, and would fail on any package's damaged metadata.
    was_set = _NO_PYDANTIC_PLUGINS in os.environ
    os.environ.setdefault(_NO_PYDANTIC_PLUGINS, "__all__")
    try:
        from genai_prices.data import providers
        from genai_prices.data_snapshot import DataSnapshot
    finally:
        if not was_set:
            os.environ.pop(_NO_PYDANTIC_PLUGINS, None)
    return DataSnapshot(providers=providers, from_auto_update=False)


def _find_model(model: str, provider: str) -> "ModelInfo | None":
    attempts = [(model, provider), (model, ""), (model.rpartition("/")[2], ""), *((model, id) for id in _RESELLERS)]
    for name, provider_id in attempts:
        with contextlib.suppress(LookupError):
            return _table().find_provider_model(name, None, provider_id or None, None)[1]
    return None


def _period(prices: "ModelPrice", constraint: Any) -> _Period:
    starts = {tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
    period = _Period([_rates(prices, start) for start in sorted({-1, *starts}, reverse=True)])
    if hasattr(constraint, "start_date"):
        period.since = (constraint.start_date - date(1970, 1, 1)).days * _DAY_MS
    elif hasattr(constraint, "start_time"):
        start, end = (
            datetime.combine(date(1970, 1, 1), each, each.tzinfo or UTC).timestamp() * 1000
            for each in (constraint.start_time, constraint.end_time)
        )
        period.daily_start, period.daily_length = start, (end - start) % _DAY_MS
    elif constraint is not None:  # A later release may add other conditions. The usual price is used for them.
        period.daily_length = 0
    return period


def _rates(prices: "ModelPrice", above_input_tokens: int) -> Rates:
    def rate(name: str) -> float | None:
        price = vars(prices).get(name)
        if price is not None and hasattr(price, "tiers"):
            reached = (tier.price for tier in reversed(price.tiers) if above_input_tokens >= tier.start)
            price = next(reached, price.base)
        return None if price is None else float(price)

    def rate_or(name: str, default: float) -> float:
        return default if (found := rate(name)) is None else found

    fresh = rate_or("input_mtok", 0)
    write = rate_or("cache_write_mtok", fresh)
    makes_only_images = rate("cache_image_read_mtok") and not rate("output_audio_mtok")
    return Rates(
        above_input_tokens,
        input=fresh,
        cache_read=rate_or("cache_read_mtok", fresh),
        cache_write=write,
        cache_write_1h=rate_or("cache_write_1h_mtok", write),
        output=rate_or("output_mtok", 0),
        requests=rate_or("requests_kcount", 0),
        input_audio=rate_or("input_audio_mtok", fresh),
        input_image=rate_or("input_image_mtok", fresh),
        output_audio=rate("output_audio_mtok"),
        # A model that makes only images has one output price, and is known by its own price for cached images.
        output_image=rate("output_image_mtok") or (rate("output_mtok") if makes_only_images else None),
        web_searches=rate("web_searches_kcount"),
        file_searches=rate("storage_searches_kcount"),
    )
