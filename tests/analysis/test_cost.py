from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from agentrewind_cli.analysis.cost import list_price, spend_of
from agentrewind_cli.analysis.price_table import price_table
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import ModelCall, Reply, Usage


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "deepseek", "perplexity"])
@pytest.mark.parametrize("input_tokens", [5_000, 400_000])
def test_prices_agree_with_the_librarys_own_sum(provider, input_tokens):
    tokens = {"input_tokens": input_tokens, "output_tokens": 700, "cache_read_tokens": 2000, "cache_write_tokens": 900}
    tokens["cache_write_1h_tokens"] = 400
    moment = datetime(2026, 1, 5, 3, tzinfo=UTC)
    models = next(each for each in get_snapshot().providers if each.id == provider).models
    names = [model.id for model in models if model.is_match(model.id.lower())]
    assert names
    for name in names:
        usage = genai_prices.Usage(**tokens)
        expected = genai_prices.calc_price(usage, name, provider_id=provider, genai_request_timestamp=moment)
        found = list_price(Usage(**tokens), name, provider, moment.timestamp() * 1000)
        assert found == pytest.approx(float(expected.total_price), abs=1e-9), name


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o-mini", "models/gemini-2.5-pro", "us.anthropic.claude-3-5-sonnet-20241022-v2:0"]
)
def test_a_model_is_found_under_a_hosts_name_for_it(model):
    assert list_price(Usage(input_tokens=1000), model, "my-gateway") > 0


def test_the_table_is_a_whole_private_copy():
    assert type(price_table()) is not type(get_snapshot())
    assert repr(price_table().providers) == repr(get_snapshot().providers)


def test_the_table_is_imported_as_usual_if_it_cannot_be_copied(monkeypatch):
    monkeypatch.setattr("agentrewind_cli.analysis.price_table._private", lambda name: None)
    assert price_table.__wrapped__() is get_snapshot()


def test_a_stated_cost_wins_and_an_unknown_one_is_not_zero():
    def spend(model, **usage):
        return spend_of(Row(ModelCall(), model, Reply(usage=Usage(input_tokens=5, **usage))))

    assert spend("gpt-4o", cost_usd=0.0).cost_usd == 0
    total = spend("unheard-of")
    assert total.cost_usd is None
    total.add(spend("x", cost_usd=2))
    assert (total.input_tokens, total.output_tokens, total.cost_usd, total.unpriced_calls) == (10, None, 2, 1)
