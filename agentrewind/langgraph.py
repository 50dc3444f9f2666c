"""Sites, lanes and checkpoints for LangGraph: `graph.invoke(state, {"callbacks": [RewindCallback()]})`."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

try:
    from langgraph.types import Send
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This adapter needs LangGraph: pip install langgraph", name=error.name) from None

from agentrewind import langchain

__all__ = ["RewindCallback"]


class RewindCallback(langchain.RewindCallback):
    """Makes each node the site of its model calls, and each branch that `Send` starts a lane.

    The update that a node returns becomes a checkpoint. `checkpoints` limits this to the nodes that it names.
    """

    def __init__(self, *, checkpoints: Collection[str] | None = None) -> None:
        super().__init__(checkpoints=checkpoints or ())
        self._every_node = checkpoints is None

    def _is_checkpoint(self, name: str, metadata: dict[str, Any], tags: list[str]) -> bool:
        is_node = name == metadata.get("langgraph_node") and any(tag.startswith("graph:step:") for tag in tags)
        return is_node and (name in self._checkpoints or (self._every_node and not name.startswith("__")))

    def _site_around(self, parent: UUID | None, metadata: dict[str, Any]) -> str:
        return metadata.get("langgraph_node") or super()._site_around(parent, metadata)

    def _lane(self, metadata: dict[str, Any]) -> str:
        path = list(metadata.get("langgraph_path") or ())
        is_sent = len(path) > 1 and isinstance(path[1], int)
        return f"{metadata['langgraph_node']}.{path[1]}" if is_sent else ""

    def _steady(self, value: Any) -> Any:
        return {"send": value.node, "state": value.arg} if isinstance(value, Send) else super()._steady(value)
