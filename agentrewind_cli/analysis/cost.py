"""Computes the cost of a call. This is the cost that its source states, or else the model's list price."""

from functools import cache

from agentrewind_cli.analysis.price_table import Rates, rates_for
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import HttpCall, JsonStruct, ModelCall, Usage

_USUAL_TIERS = frozenset({"", "standard", "default", "auto", "on_demand", "unspecified"})
_CHEAPER_TIERS = frozenset({"flex", "batch"})


class Spend(JsonStruct, kw_only=True):
    """The tokens and dollars of one call or of many. Null means unknown."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    unpriced_calls: int = 0
    """The number of calls whose tokens are known and whose cost is not, or only in part."""
    unmetered_calls: int = 0
    """The number of calls for which the provider did not state all tokens. If there are any, the sums are too low."""

    @staticmethod
    def unknown() -> "Spend":
        return Spend(input_tokens=None, output_tokens=None, cost_usd=None)

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def add(self, other: "Spend") -> None:
        if other.input_tokens is not None:
            self.input_tokens = (self.input_tokens or 0) + other.input_tokens
        if other.output_tokens is not None:
            self.output_tokens = (self.output_tokens or 0) + other.output_tokens
        if other.cost_usd is not None:
            self.cost_usd = round((self.cost_usd or 0) + other.cost_usd, 10)
        self.cache_read_tokens += other.cache_read_tokens
        self.cache_write_tokens += other.cache_write_tokens
        self.unpriced_calls += other.unpriced_calls
        self.unmetered_calls += other.unmetered_calls


def spend_of(row: Row) -> Spend:
    if not used_a_model(row):
        return Spend.unknown()
    event, usage = row.event, row.usage or Usage()
    cost, is_whole = usage.cost_usd, True
    is_used = bool(usage.input_tokens or usage.output_tokens or usage.web_searches or usage.has_other_charges)
    route = event.request.route if isinstance(event, HttpCall) and event.request else ""
    for model in (row.reply.model if row.reply else "", row.model):
        if cost is None and is_used:
            cost, is_whole = _priced(usage, model, route, event.time)
    # A stream states its output tokens at the end, so the count is too low if it was cut short.
    is_cut = row.streamed and isinstance(event, HttpCall) and event.end != "complete"
    is_partial = _is_billed(row) and (is_cut or usage.input_tokens is None or usage.output_tokens is None)
    return Spend(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=cost,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        unpriced_calls=int(not is_whole),
        unmetered_calls=int(is_partial or usage.is_partial),
    )


def used_a_model(row: Row) -> bool:
    return row.usage is not None or _is_billed(row)


def _is_billed(row: Row) -> bool:
    """Returns whether a model worked on the call. A call that the provider refused costs nothing."""
    call = row.event
    is_to_a_model = isinstance(call, ModelCall) or row.other_usage
    if not isinstance(call, HttpCall) or call.provenance == "stub" or not is_to_a_model:
        return False
    if call.response:
        return call.response.status < 300
    return call.end != "unreachable" and not row.error


def is_paid(row: Row) -> bool:
    """Returns whether the row counts in a total. The steps that a fork replayed count in its parent's total."""
    return row.event.provenance == "live" and (isinstance(row.event, ModelCall) or row.other_usage is not None)


def list_price(usage: Usage, model: str, route: str = "", time: float | None = None) -> float | None:
    """Returns US dollars at the prices of that time (in Unix milliseconds), or None if the price is not known."""
    return _priced(usage, model, route, time)[0]


def _priced(usage: Usage, model: str, route: str, time: float | None) -> tuple[float | None, bool]:
    """Returns the dollars, and whether they cover all that was billed."""
    if not model:
        return None, False
    provider, size = _price_id(route), usage.input_tokens or 0
    tier = "" if usage.tier.lower() in _USUAL_TIERS else usage.tier.lower()
    rates = rates_for(model, provider, time, size, tier)
    is_whole = rates is not None and not usage.has_other_charges
    if rates is None and tier and tier not in _CHEAPER_TIERS:  # The usual price is then the least that it cost.
        rates = rates_for(model, provider, time, size)
    if rates is None:
        return None, False
    cost = _text_price(usage, rates) / 1e6 + rates.requests / 1e3
    for amount, rate, already_charged, unit in (
        (usage.input_audio_tokens, rates.input_audio, rates.input, 1e6),
        (usage.input_image_tokens, rates.input_image, rates.input, 1e6),
        (usage.output_audio_tokens, rates.output_audio, rates.output, 1e6),
        (usage.output_image_tokens, rates.output_image, rates.output, 1e6),
        (usage.web_searches, rates.web_searches, 0, 1e3),
        (usage.file_searches, rates.file_searches, 0, 1e3),
    ):
        if amount and rate is None:
            is_whole = False
        elif amount and rate is not None:
            cost += amount * (rate - already_charged) / unit
    return round(cost, 10), is_whole


def _text_price(usage: Usage, rates: Rates) -> float:
    """Returns millionths of a dollar, as if all tokens were text."""
    uncached = max(0, (usage.input_tokens or 0) - usage.cache_read_tokens - usage.cache_write_tokens)
    written_briefly = max(0, usage.cache_write_tokens - usage.cache_write_1h_tokens)
    return (
        uncached * rates.input
        + usage.cache_read_tokens * rates.cache_read
        + written_briefly * rates.cache_write
        + usage.cache_write_1h_tokens * rates.cache_write_1h
        + (usage.output_tokens or 0) * rates.output
    )


@cache
def _price_id(route: str) -> str:
    provider = installed().providers.get(route) if route else None
    return provider.price_id if provider and provider.price_id else route
