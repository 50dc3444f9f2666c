"""An Anthropic tool loop. One tool fails, and a replay raises the same exception without running it."""

import random

from anthropic import Anthropic

import agentrewind

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


class CarrierDown(Exception):
    pass


@agentrewind.tool
def track_parcel(order: int) -> str:
    """Ask the carrier where an order is."""
    raise CarrierDown(f"The carrier does not answer about order {order}.")


@agentrewind.tool
def estimate_arrival(order: int) -> str:
    """Estimate when an order arrives, if tracking fails."""
    return f"Order {order} should arrive in {random.randint(2, 9)} days."


TOOLS = {tool.__name__: tool for tool in (track_parcel, estimate_arrival)}


def result_of(use) -> dict:
    block = {"type": "tool_result", "tool_use_id": use.id}
    try:
        return block | {"content": TOOLS[use.name](**use.input)}
    except CarrierDown as error:
        return block | {"content": str(error), "is_error": True}


def main() -> None:
    client = Anthropic()
    tools = [{"name": name, "description": tool.__doc__, "input_schema": ORDER} for name, tool in TOOLS.items()]
    messages = [{"role": "user", "content": "Where is order 1042?"}]
    while True:
        answer = client.messages.create(model="claude-haiku-4-5", max_tokens=512, tools=tools, messages=messages)
        uses = [block for block in answer.content if block.type == "tool_use"]
        if not uses:
            break
        messages.append({"role": "assistant", "content": answer.content})
        messages.append({"role": "user", "content": [result_of(use) for use in uses]})
    print("".join(block.text for block in answer.content if block.type == "text"))


if __name__ == "__main__":
    main()
