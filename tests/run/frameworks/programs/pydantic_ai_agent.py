"""A pydantic-ai program stores its history, with the time of each message, in a file in the project."""

from pathlib import Path

from pydantic_ai import Agent, ModelMessagesTypeAdapter


def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


clerk, file = Agent("openai:gpt-4o", tools=[stock]), Path("state/history.json")
for text in ("Are there pears?", "And plums?"):
    history = ModelMessagesTypeAdapter.validate_json(file.read_bytes()) if file.exists() else []
    result = clerk.run_sync(text, message_history=history)
    file.write_bytes(result.all_messages_json())
    print(result.output)
