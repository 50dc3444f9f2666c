"""LangGraph keeps a thread's checkpoints in a database in the project."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver


def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


with SqliteSaver.from_conn_string("state/threads.db") as saver:
    clerk = create_agent(ChatOpenAI(model="m"), [stock], checkpointer=saver)
    for text in ("Are there pears?", "And plums?"):
        state = clerk.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "shop"}})
        print(state["messages"][-1].content)
