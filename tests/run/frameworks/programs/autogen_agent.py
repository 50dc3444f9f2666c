"""AutoGen keeps every answer in a cache, which is in the home folder here."""

import asyncio
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.cache_store.diskcache import DiskCacheStore
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.openai import OpenAIChatCompletionClient
from diskcache import Cache


def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


async def main():
    store = DiskCacheStore(Cache(Path.home() / ".cache" / "answers"))
    client = ChatCompletionCache(OpenAIChatCompletionClient(model="gpt-4o"), store)
    clerk = AssistantAgent("clerk", client, tools=[stock], reflect_on_tool_use=True)
    for text in ("Are there pears?", "And plums?"):
        print((await clerk.run(task=text)).messages[-1].content)


asyncio.run(main())
