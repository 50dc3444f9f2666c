"""Tiers, searches, images and audio are priced, or the cost is marked as partial."""

import json
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from agentrewind_cli.analysis.cost import list_price, spend_of
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.usage import stated_usage
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, ModelCall, Reply, Response, Usage
from agentrewind_plugins.codecs import anthropic_reply, chat_reply, gemini_reply, responses_reply

DECEMBER = datetime(2026, 12, 20, tzinfo=UTC)
TOKENS = {"input_tokens": 100_000, "output_tokens": 10_000}


def spend(model, moment=DECEMBER, **usage):
    reply = Reply(model=model, usage=Usage(**usage))
    row = Row(event=ModelCall(reply=reply, time=moment.timestamp() * 1000))
    row.reply = reply
    return spend_of(row)


@pytest.mark.parametrize("moment", [datetime(2026, 11, 1, tzinfo=UTC), DECEMBER])
def test_every_tier_agrees_with_the_library(moment):
    checked, tokens = 0, {"input_tokens": 300_000, "output_tokens": 700, "cache_read_tokens": 5000}
    for provider in (each for each in get_snapshot().providers if each.id in ("openai", "anthropic")):
        for model in (each for each in provider.models if each.is_match(each.id)):
            for variant in model.price_variants or ():
                if variant.constraint is None or variant.constraint.active(moment):
                    expected = model.get_prices(moment, variant.when).calc_price(genai_prices.Usage(**tokens))
                    usage = Usage(**tokens, tier=next(iter(variant.when.values())))
                    found = list_price(usage, model.id, provider.id, moment.timestamp() * 1000)
                    assert found == pytest.approx(float(expected["total_price"])), (model.id, variant.when)
                    checked += 1
    assert checked > 50


@pytest.mark.parametrize(
    ("model", "extras", "cost", "unpriced"),
    [
        ("claude-opus-4-8", {"tier": "fast"}, 1.5, 0),
        ("claude-opus-4-8", {"tier": "standard"}, 0.75, 0),
        ("claude-opus-4-8", {"tier": "unheard-of"}, 0.75, 1),
        ("claude-opus-4-8", {"tier": "flex"}, None, 1),
        ("claude-opus-4-8", {"web_searches": 3}, 0.78, 0),
        ("claude-opus-4-8", {"file_searches": 3}, 0.75, 1),
        ("claude-opus-4-8", {"has_other_charges": True}, 0.75, 1),
        ("gemini-2.5-flash-image", {"output_image_tokens": 10_000}, 0.33, 0),
        ("gpt-image-1", {"input_image_tokens": 100_000, "output_image_tokens": 10_000}, 1.4, 0),
        ("gpt-4o-audio-preview", {"output_audio_tokens": 10}, 0.35, 1),
    ],
)
def test_what_is_billed_beside_text(model, extras, cost, unpriced):
    found = spend(model, **TOKENS, **extras)
    assert (found.cost_usd, found.unpriced_calls) == (cost, unpriced)


def test_a_tier_is_not_priced_before_its_price_is_known():
    found = spend("gpt-5", datetime(2026, 1, 1, tzinfo=UTC), **TOKENS, tier="priority")
    assert (found.cost_usd, found.unpriced_calls) == (0.225, 1)


def test_a_partial_count_is_marked():
    assert spend("gpt-5", **TOKENS, is_partial=True).unmetered_calls == 1


def test_anthropic_states_its_speed_searches_and_compactions():
    steps = [{"type": "compaction", "input_tokens": 900, "output_tokens": 50}, {"type": "message", **TOKENS}]
    stated = {**TOKENS, "speed": "fast", "server_tool_use": {"web_search_requests": 2}, "iterations": steps}
    usage = anthropic_reply.read_message([{"usage": stated}], False).usage
    assert usage == Usage(input_tokens=100_900, output_tokens=10_050, tier="fast", web_searches=2)


def test_openai_shows_its_own_tools_only_in_the_output():
    output = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    output += [{"type": "file_search_call"}, {"type": "image_generation_call"}]
    usage = responses_reply.read_answer([{"usage": TOKENS, "service_tier": "flex", "output": output}], False).usage
    assert usage == Usage(**TOKENS, tier="flex", web_searches=1, file_searches=1, has_other_charges=True)


def test_a_chat_completion_states_its_tier_and_audio():
    stated = {"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"audio_tokens": 4}}
    usage = chat_reply.read_completion([{"usage": stated, "service_tier": "priority"}], False).usage
    assert (usage.tier, usage.output_audio_tokens) == ("priority", 4)


def test_a_search_model_bills_a_search():
    answer = {"usage": {"prompt_tokens": 9}, "model": "gpt-4o-search-preview"}
    assert chat_reply.read_completion([answer], False).usage.web_searches == 1


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-pro", 1), ("gemini-3-pro-preview", 2)])
def test_gemini_states_images_and_searches(model, searches):
    stated = {"promptTokenCount": 9, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}]}
    candidate = {"groundingMetadata": {"webSearchQueries": ["a", "b"]}}
    usage = gemini_reply.read_chunks(
        [{"usageMetadata": stated, "modelVersion": model, "candidates": [candidate]}]
    ).usage
    assert (usage.output_image_tokens, usage.web_searches) == (1290, searches)


def test_the_images_api_states_image_tokens():
    stated = {**TOKENS, "input_tokens_details": {"image_tokens": 7}, "output_tokens_details": {"image_tokens": 8}}
    _, usage = stated_usage(HttpCall(response=Response(status=200, body=Body(json.dumps({"usage": stated}).encode()))))
    assert (usage.input_image_tokens, usage.output_image_tokens) == (7, 8)
