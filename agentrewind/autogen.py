"""Sites and checkpoints for AutoGen's AgentChat: `agent = instrument(AssistantAgent(...))`."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any, TypeVar

from agentrewind._draws import checkpoint_outline
from agentrewind._labels import site
from agentrewind._scope import Resumable, current, run_url

try:
    from autogen_agentchat.base import ChatAgent, Response
    from autogen_agentchat.messages import BaseMessage
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("This adapter needs AutoGen: pip install autogen-agentchat", name=error.name) from None

__all__ = ["instrument"]

_Agent = TypeVar("_Agent", bound=ChatAgent)


def instrument(agent: _Agent, *, checkpoints: bool = True) -> _Agent:
    """Makes the agent's name the site of its calls, and ends each of its turns in a checkpoint of that name.

    The agent is changed in place. Outside a run it behaves as before.
    """
    if not isinstance(agent, ChatAgent):
        raise TypeError(f"instrument takes an agent, not a {type(agent).__name__}. In a team, instrument each member.")
    turns = _Turns(agent, checkpoints)
    vars(agent).update(on_messages=turns.whole, on_messages_stream=turns.streamed)
    return agent


class _Turns:
    """An agent's two methods call each other, so only the outer call counts as a turn."""

    def __init__(self, agent: Any, checkpoints: bool) -> None:
        self._agent, self._checkpoints, self._site = agent, checkpoints, site(agent.name)

    async def whole(self, *args: Any, **kwargs: Any) -> Any:
        is_turn = self._is_turn()
        with self._site:
            response = await type(self._agent).on_messages(self._agent, *args, **kwargs)
        if is_turn:
            await self._checkpoint(response)
        return response

    async def streamed(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        is_turn = self._is_turn()
        with self._site:
            inside = Resumable(current.get())
        async with contextlib.aclosing(type(self._agent).on_messages_stream(self._agent, *args, **kwargs)) as items:
            while True:
                with inside:
                    item = await anext(items, None)
                if item is None:
                    return
                if is_turn and isinstance(item, Response):
                    await self._checkpoint(item)
                yield item

    def _is_turn(self) -> bool:
        return self._checkpoints and bool(run_url()) and current.get().site != self._agent.name

    async def _checkpoint(self, response: Any) -> None:
        # The conversation is left out, because a replay already compares it in each request to the model.
        saved = {key: value for key, value in (await self._agent.save_state()).items() if key != "llm_context"}
        checkpoint_outline(self._agent.name, {"reply": response.chat_message, "state": saved}, _steady)


def _steady(value: Any) -> Any:
    """Removes a message's id and time, which differ in each run."""
    if isinstance(value, BaseMessage):
        return {"source": value.source, "text": value.to_text()}
    if isinstance(value, dict) and {"id", "source", "created_at"} <= value.keys():
        return {key: item for key, item in value.items() if key not in ("id", "created_at")}
    return value
