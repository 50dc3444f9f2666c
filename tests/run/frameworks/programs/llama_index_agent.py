"""LlamaIndex stores an index in the project. Its prompts have absolute paths, and UUIDs choose among equal chunks."""

import asyncio
import os

from llama_index.core import SimpleDirectoryReader, StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory
from llama_index.core.tools import QueryEngineTool
from llama_index.llms.openai import OpenAI

if os.path.exists("state/index"):
    index = load_index_from_storage(StorageContext.from_defaults(persist_dir="state/index"))
else:
    index = VectorStoreIndex.from_documents(SimpleDirectoryReader("notes").load_data())
    index.storage_context.persist("state/index")
search = QueryEngineTool.from_defaults(index.as_query_engine(), name="search", description="Searches the notes.")
clerk = FunctionAgent(tools=[search], llm=OpenAI(model="gpt-4o-mini"))


async def main():
    memory = Memory.from_defaults(session_id="shop", async_database_uri="sqlite+aiosqlite:///state/chat.db")
    for text in ("Are there pears?", "And plums?"):
        print(await clerk.run(text, memory=memory))


asyncio.run(main())
