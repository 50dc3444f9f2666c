"""What a call cost: as its source states, else at the list prices that ship with genai-prices. Never online."""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from agentrewind_cli.analysis.price_table import price_table
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import HttpCall, JsonStruct, ModelCall, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

_LAST_TIME = 253_402_300_799_000
_TIERS: dict[int, list[tuple[int, tuple[float, ...]]]] = {}
"""By the identity of a price list, which `_find_model` keeps alive: the rates above each size of prompt."""


class Spend(JsonStruct, kw_only=True):
    """Tokens and dollars, of one call or of many. Null is unknown."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    unpriced_calls: int = 0
    """Calls whose tokens are counted and whose cost is not."""
    unmetered_calls: int = 0
    """Calls whose tokens the provider did not state, or not all of them. With any, the sums are partial."""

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


class Charge(JsonStruct, array_like=True, gc=False):
    """All that the cost of one call depends on."""

    usage: Usage
    answering_model: str
    asked_model: str
    route: str
    time: float | None
    is_partial: bool

    def spend(self) -> Spend:
        usage = self.usage
        cost, has_tokens = usage.cost_usd, bool(usage.input_tokens or usage.output_tokens)
        if cost is None and has_tokens:
            cost = list_price(usage, self.answering_model, self.route, self.time)
            if cost is None:
                cost = list_price(usage, self.asked_model, self.route, self.time)
        return Spend(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=cost,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            unpriced_calls=int(cost is None and has_tokens),
            unmetered_calls=int(self.is_partial),
        )


def charge_of(row: Row) -> Charge | None:
    """None for a row that no model was paid for."""
    event, is_billed = row.event, _is_billed(row)
    if row.usage is None and not is_billed:
        return None
    usage = row.usage or Usage()
    # A stream states its output last, so one that was cut short has at most a first count.
    is_cut = row.streamed and isinstance(event, HttpCall) and event.end != "complete"
    is_partial = is_billed and (is_cut or usage.input_tokens is None or usage.output_tokens is None)
    route = event.request.route if isinstance(event, HttpCall) and event.request else ""
    return Charge(usage, row.reply.model if row.reply else "", row.model, route, event.time, is_partial)


def _is_billed(row: Row) -> bool:
    """Whether a model worked on it. One that was turned away costs nothing."""
    call = row.event
    if (
        not isinstance(call, HttpCall)
        or call.provenance == "stub"
        or not (isinstance(call, ModelCall) or row.other_usage)
    ):
        return False
    if call.response:
        return call.response.status < 300
    return call.end != "unreachable" and not row.error


def is_paid(row: Row) -> bool:
    """Whether it belongs in a total. What a fork replayed was paid for by its parent."""
    return row.event.provenance == "live" and (isinstance(row.event, ModelCall) or row.other_usage is not None)


def spend_of(row: Row) -> Spend:
    return charge.spend() if (charge := charge_of(row)) else Spend.unknown()


def list_price(usage: Usage, model: str, provider: str = "", time: float | None = None) -> float | None:
    """In US dollars, at the prices of that time (Unix milliseconds). None for a model with no known price."""
    if not model or (info := _find_model(model, provider)) is None:
        return None
    total = usage.input_tokens or 0
    fresh, read, write, write_1h, output, request = _rates_at(info, time, total)
    uncached = total - usage.cache_read_tokens - usage.cache_write_tokens
    written_briefly = usage.cache_write_tokens - usage.cache_write_1h_tokens
    cost = (
        (uncached * fresh if uncached > 0 else 0)
        + usage.cache_read_tokens * read
        + (written_briefly * write if written_briefly > 0 else 0)
        + usage.cache_write_1h_tokens * write_1h
        + (usage.output_tokens or 0) * output
    )
    return round(cost / 1e6 + request / 1e3, 10)


def _rates_at(info: "ModelInfo", time: float | None, input_tokens: int) -> tuple[float, ...]:
    """The library's own sum takes 0.4 ms a call, which would be most of the time that a large log needs."""
    prices = info.prices
    if isinstance(prices, list):
        moment = datetime.fromtimestamp(time / 1000, UTC) if time and 0 < time < _LAST_TIME else datetime.now(UTC)
        prices = info.get_prices(moment)
    if (tiers := _TIERS.get(id(prices))) is None:
        starts = {tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ())}
        tiers = _TIERS[id(prices)] = [(start, _rates(prices, start + 1)) for start in sorted({-1, *starts})[::-1]]
    for start, rates in tiers:
        if input_tokens > start:
            return rates
    return tiers[-1][1]


def _rates(prices: "ModelPrice", input_tokens: int) -> tuple[float, ...]:
    listed = vars(prices)

    def rate(name: str, default: float = 0) -> float:
        if (price := listed.get(name)) is None:
            return default
        return _tier(price, input_tokens) if hasattr(price, "tiers") else float(price)

    fresh = rate("input_mtok")
    write = rate("cache_write_mtok", fresh)
    cache = rate("cache_read_mtok", fresh), write, rate("cache_write_1h_mtok", write)
    return fresh, *cache, rate("output_mtok"), rate("requests_kcount")


def _tier(price: "TieredPrices", input_tokens: int) -> float:
    for tier in reversed(price.tiers):
        if input_tokens > tier.start:
            return float(tier.price)
    return float(price.base)


@cache
def _find_model(model: str, provider: str) -> "ModelInfo | None":
    attempts = [(model, provider)] if provider else []
    attempts += [(model, ""), (model.rpartition("/")[2], ""), (model, "aws"), (model, "openrouter")]
    for name, provider_id in attempts:
        try:
            return price_table().find_provider_model(name, None, provider_id or None, None)[1]
        except LookupError:
            continue
    return None
