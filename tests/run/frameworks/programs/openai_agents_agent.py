"""The OpenAI Agents SDK keeps a session in a database, which is in the home folder here."""

from pathlib import Path

from agents import Agent, Runner, SQLiteSession, function_tool


@function_tool
def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


clerk, session = Agent(name="clerk", model="m", tools=[stock]), SQLiteSession("shop", Path.home() / "sessions.db")
for text in ("Are there pears?", "And plums?"):
    print(Runner.run_sync(clerk, text, session=session).final_output)
