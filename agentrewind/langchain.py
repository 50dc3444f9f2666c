"""Sites and checkpoints for LangChain: `chain.invoke(value, {"callbacks": [RewindCallback()]})`."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from agentrewind import _propagation
from agentrewind._arguments import listed
from agentrewind._draws import checkpoint_outline
from agentrewind._scope import Suggestion, current, run_url

try:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import BaseMessage
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This adapter needs LangChain: pip install langchain-core", name=error.name) from None

__all__ = ["RewindCallback"]


class RewindCallback(BaseCallbackHandler):
    """Gives each model call a site: its `run_name`, or else the name of the nearest named chain around it.

    The output of each chain whose name is in `checkpoints` becomes a checkpoint. Outside a run this does nothing.
    """

    run_inline = True
    raise_error = True

    def __init__(self, *, checkpoints: Collection[str] = ()) -> None:
        self._checkpoints = listed(checkpoints)
        self._sites: dict[UUID | None, str] = {}
        self._due: dict[UUID, tuple[str, str]] = {}
        """Maps each running chain that ends in a checkpoint to the name and lane of that checkpoint."""
        self._calls: dict[UUID, Suggestion] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **run: Any) -> None:
        name, metadata = run.get("name") or "", run.get("metadata") or {}
        is_unnamed = not name or name.startswith("Runnable")
        self._sites[run_id] = self._sites.get(run.get("parent_run_id"), "") if is_unnamed else name
        if self._is_checkpoint(name, metadata, run.get("tags") or []):
            self._due[run_id] = name, self._lane(metadata)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        self._sites.pop(run_id, None)
        if due := self._due.pop(run_id, None):
            checkpoint_outline(due[0], outputs, self._steady, lane=due[1])

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        self._sites.pop(run_id, None)
        self._due.pop(run_id, None)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **run: Any) -> None:
        if run_url():
            _propagation.install()
            metadata = run.get("metadata") or {}
            site = run.get("name") or self._site_around(run.get("parent_run_id"), metadata)
            self._calls[run_id] = suggestion = Suggestion(site, self._lane(metadata))
            current.set(current.get()._replace(suggestion=suggestion))

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **run: Any) -> None:
        self.on_chat_model_start(serialized, prompts, run_id=run_id, **run)

    def on_llm_end(self, response: Any, *, run_id: UUID, **run: Any) -> None:
        if suggestion := self._calls.pop(run_id, None):
            suggestion.withdraw()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        self.on_llm_end(None, run_id=run_id)

    def _is_checkpoint(self, name: str, metadata: dict[str, Any], tags: list[str]) -> bool:
        return name in self._checkpoints

    def _site_around(self, parent: UUID | None, metadata: dict[str, Any]) -> str:
        return self._sites.get(parent, "")

    def _lane(self, metadata: dict[str, Any]) -> str:
        return ""

    def _steady(self, value: Any) -> Any:
        """Removes a message's ids and metadata, which differ in each run."""
        if not isinstance(value, BaseMessage):
            return value
        calls = [{"name": call["name"], "args": call["args"]} for call in getattr(value, "tool_calls", ())]
        return {"role": value.type, "content": value.content} | ({"toolCalls": calls} if calls else {})
