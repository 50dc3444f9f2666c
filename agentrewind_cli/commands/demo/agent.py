"""A support agent with three tools. It knows nothing of agentrewind, and needs only Python."""

import json
import os
import urllib.request
from pathlib import Path
from typing import Any

TOOLS = {
    "look_up_order": {"order": 1042, "plan": "enterprise", "amount_usd": 4800, "status": "delivered"},
    "issue_refund": {"refunded_usd": 4800},
    "escalate": {"ticket": "T-77", "owner": "account manager"},
}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


def ask(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in TOOLS]
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "scripted", "messages": messages, "tools": tools}).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def main() -> None:
    messages: list[Any] = [
        {"role": "system", "content": Path("prompt.txt").read_text("utf-8")},
        {"role": "user", "content": "Please refund order 1042."},
    ]
    while (answer := ask(messages)).get("tool_calls"):
        messages.append(answer)
        for call in answer["tool_calls"]:
            name = call["function"]["name"]
            print(f"tool:  {name}({call['function']['arguments']})")
            if name == "issue_refund":
                with open("refunds.txt", "a", encoding="utf-8") as refunds:
                    refunds.write("order 1042: $4,800\n")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(TOOLS[name])})
    print(f"agent: {answer['content']}")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        raise SystemExit(f"agent: the model call failed: {error}") from None
