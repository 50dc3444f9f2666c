import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta

import genai_prices
import pytest
from genai_prices.data_snapshot import DataSnapshot, get_snapshot

from agentrewind_cli.analysis.cost import list_price, spend_of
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


def test_prices_that_depend_on_the_time_agree_with_the_library():
    checked = 0
    for provider in get_snapshot().providers:
        for model in (each for each in provider.models if isinstance(each.prices, list) and each.is_match(each.id)):
            for moment in moments_around(each.constraint for each in model.prices):
                usage = {"input_tokens": 300_000, "output_tokens": 700}
                expected = model.calc_price(genai_prices.Usage(**usage), provider, genai_request_timestamp=moment)
                found = list_price(Usage(**usage), model.id, provider.id, moment.timestamp() * 1000)
                assert found == pytest.approx(float(expected.total_price), abs=1e-9), (model.id, moment)
                checked += 1
    assert checked > 50


def moments_around(constraints):
    for constraint in filter(None, constraints):
        day = getattr(constraint, "start_date", date(2026, 1, 5))
        for clock in (getattr(constraint, name, time()) for name in ("start_time", "end_time")):
            edge = datetime.combine(day, clock, clock.tzinfo or UTC)
            yield from (edge - timedelta(seconds=1), edge)


def priced_in_a_new_process():
    """The prices of a known and an unknown model, and whether the library had to be imported."""
    program = """
import sys
from agentrewind_cli.analysis.cost import Usage, list_price
print(*(list_price(Usage(input_tokens=10**6), model) for model in ("gpt-4o", "unheard-of")))
print("genai_prices" in sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_the_library_is_imported_only_on_a_miss_and_the_cache_may_be_damaged(home, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert priced_in_a_new_process() == ["2.5", "None", "True"]
    assert priced_in_a_new_process() == ["2.5", "None", "False"]

    files = list(home.rglob(f"prices/{genai_prices.__version__}/*.json"))
    for file, damage in zip(files, (b'[{"tiers": []}]', b"\xff"), strict=True):
        file.write_bytes(damage)

    assert priced_in_a_new_process() == ["2.5", "None", "True"]


def test_a_cache_that_cannot_be_written_does_not_matter(home, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    for name in (".cache", "Library"):
        (home / name).write_text("a file in place of the folder")

    assert priced_in_a_new_process() == ["2.5", "None", "True"]


def test_prices_that_a_program_has_downloaded_are_not_used(monkeypatch):
    monkeypatch.setattr("genai_prices.data_snapshot._custom_snapshot", DataSnapshot([], from_auto_update=True))

    assert list_price(Usage(input_tokens=10**6), "gpt-4o", "a-route-that-no-other-test-has") == 2.5


def test_a_stated_cost_wins_and_an_unknown_one_is_not_zero():
    def spend(model, **usage):
        return spend_of(Row(ModelCall(), model, Reply(usage=Usage(input_tokens=5, **usage))))

    assert spend("gpt-4o", cost_usd=0.0).cost_usd == 0
    total = spend("unheard-of")
    assert total.cost_usd is None
    total.add(spend("x", cost_usd=2))
    assert (total.input_tokens, total.output_tokens, total.cost_usd, total.unpriced_calls) == (10, None, 2, 1)
