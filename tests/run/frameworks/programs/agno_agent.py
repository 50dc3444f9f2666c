"""Agno keeps history and memories in a database in the project. Its prompts have the time and each memory's UUID."""

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat


def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


clerk = Agent(
    model=OpenAIChat(id="gpt-4o-mini"),
    tools=[stock],
    db=SqliteDb(db_file="state/agent.db"),
    add_history_to_context=True,
    add_datetime_to_context=True,
    update_memory_on_run=True,
    telemetry=False,
)
for text in ("I like pears.", "What do I like?"):
    print(clerk.run(text, user_id="ann", session_id="shop").content)
print(len(clerk.get_user_memories(user_id="ann")), "memories")
