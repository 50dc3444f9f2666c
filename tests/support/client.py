"""A small HTTP client for the programs that tests record. `agent` copies it next to them."""

import http.client
import json
import os
from urllib.parse import urlsplit


def send(url, body=None, headers=None, method=None, timeout=60):
    """The response, not yet read. A dict is sent as JSON."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    target = url.removeprefix(f"http://{parts.netloc}")
    headers = {"content-type": "application/json", **(headers or {})}
    connection.request(method or ("GET" if body is None else "POST"), target, data, headers)
    return connection.getresponse()


def chat(messages, headers=None, timeout=60, **fields):
    """A text stands for one user message."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], **(headers or {})}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return send(url, {"model": "m", "messages": messages, **fields}, headers, timeout=timeout)


def message(messages, **options):
    return json.load(chat(messages, **options))["choices"][0]["message"]


def ask(messages, **options):
    """The answer's text, or the status of an error, which is thus swallowed."""
    response = chat(messages, **options)
    if response.status != 200:
        return f"HTTP {response.status}"
    return json.load(response)["choices"][0]["message"]["content"]
