"""OpenRouter's routing options are part of the request, so changing one is drift."""

import os

from openai import OpenAI

import agentrewind

ROUTING = {
    "models": ["anthropic/claude-haiku-4.5", "google/gemini-2.5-flash"],
    "provider": {"sort": "price", "allow_fallbacks": True, "data_collection": "deny"},
}

client = OpenAI(
    base_url=os.environ.get("OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"),
    api_key=os.environ["OPENROUTER_API_KEY"],
    default_headers={"X-Title": "agentrewind example"},
)
with agentrewind.site("summarise"):
    completion = client.chat.completions.create(
        model="openai/gpt-4o-mini",
        messages=[{"role": "user", "content": "Sum up our refund policy in one line."}],
        extra_body=ROUTING,
    )
agentrewind.note("Routed", {"model": completion.model})
print(completion.choices[0].message.content)
