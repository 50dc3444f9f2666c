"""A support agent whose refund is paid once, however often the run is replayed. Its billing token is never stored."""

import json
import os
import sys
import urllib.request
import uuid

import agentrewind

BASE_URL = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


@agentrewind.tool
def look_up_order(order: int) -> dict:
    """Get an order's status and amount."""
    token = os.environ.get("BILLING_TOKEN", "none")
    return {"order": order, "status": "damaged", "usd": 48, "invoice": f"https://billing.example/{order}?t={token}"}


@agentrewind.tool
def issue_refund(order: int) -> str:
    """Pay an order's amount back."""
    print(f"(Money leaves the account for order {order}.)", file=sys.stderr)
    return f"Refund {uuid.uuid4()} is on its way."


TOOLS = {tool.__name__: tool for tool in (look_up_order, issue_refund)}


def complete(messages: list[dict]) -> dict:
    functions = [{"name": name, "description": tool.__doc__, "parameters": ORDER} for name, tool in TOOLS.items()]
    tools = [{"type": "function", "function": function} for function in functions]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages, "tools": tools}).encode()
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}
    request = urllib.request.Request(f"{BASE_URL}/chat/completions", body, headers | agentrewind.headers())
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def main() -> None:
    messages = [
        {"role": "system", "content": "You are a support agent. Look up an order before you refund it."},
        {"role": "user", "content": f"Ticket {agentrewind.uuid()}: order 1042 arrived damaged."},
    ]
    while True:
        with agentrewind.site("decide"):
            answer = complete(messages)
        messages.append(answer)
        if not answer.get("tool_calls"):
            break
        for call in answer["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    agentrewind.checkpoint("resolved", {"messages": len(messages)})
    print(answer["content"])


if __name__ == "__main__":
    main()
