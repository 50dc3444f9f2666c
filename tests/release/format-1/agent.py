"""The program of the format-1 sessions. It uses every kind of event, and must never change."""

import json
import os
import urllib.request
import uuid

import agentrewind


def post(path, body):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, body, headers)) as answer:
        return answer.read()


def ask(messages, **fields):
    return post("/chat/completions", json.dumps({"model": "m", "messages": messages, **fields}).encode())


@agentrewind.tool
def look_up(order):
    return {"order": order, "login": "password=" + os.environ["SHOP_PASSWORD"], "scan": b"\xff\x00"}


history = [{"role": "system", "content": "Refund."}, {"role": "user", "content": f"Ticket {uuid.uuid4()}: é"}]
history.append(json.loads(ask(history))["choices"][0]["message"])
history.append({"role": "user", "content": f"{look_up(7)['login']} {agentrewind.random()} {'long ' * 14_000}"})
agentrewind.checkpoint("looked-up", {"turns": len(history)})
agentrewind.note("Deciding.", {"queue": "billing"})
with agentrewind.site("decide"):
    print(ask(history, stream=True).decode().count("Escalated"))
print(post("/files", b"\xff\xfe\x00").hex(), history[-1]["content"].split()[0])
