"""Programs in which calls race, and a provider whose answers come close together."""

import contextlib
import json
import subprocess
import sys
import threading
import time

from support.agents import agent, node_agent
from support.upstream import stream

NAMES = "abcdef"
_THREADS = """
from concurrent.futures import ThreadPoolExecutor, as_completed
def race(call):
    with ThreadPoolExecutor(6) as pool:
        return [each.result() for each in as_completed([pool.submit(call, name) for name in "abcdef"])]
"""
_ASYNCIO = """
import asyncio
from urllib.parse import urlsplit
async def call(name, until, **fields):
    url = urlsplit(os.environ["OPENAI_BASE_URL"] + "/chat/completions")
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": name}], **fields})
    try:
        writer.write(f"POST {url.path} HTTP/1.1\\r\\ncontent-length: {len(body)}\\r\\n\\r\\n{body}".encode())
        await reader.readuntil(until)
        return name
    finally:
        writer.close()
async def winners(until, **fields):
    tasks = [asyncio.create_task(call(name, until, **fields)) for name in "abcdef"]
    done, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in losers:
        task.cancel()
    await asyncio.gather(*losers, return_exceptions=True)
    return sorted(task.result() for task in done)
"""
_UNTIL = """
def until(word):
    def call(name):
        response = chat(name, stream=True)
        next(line for line in response if word in line)
        order.append(name)
        response.read()
    order = []
    race(call)
    return order
"""
_PYTHON = {
    "threads": _THREADS + "main = lambda: race(ask)",
    "stream ends": _THREADS + _UNTIL + "main = lambda: until(b'[DONE]')",
    "first chunks": _THREADS + _UNTIL + "main = lambda: until(b'content')",
    "busy thread": _THREADS
    + """
import threading
def main():
    def spin():
        while spinning:
            pass
    spinning = True
    threading.Thread(target=spin).start()
    order = race(ask)
    spinning = False
    return order
""",
    "tools": _THREADS
    + """
import agentrewind
main = lambda: race(agentrewind.tool(ask))
""",
    "processes": """
import multiprocessing
def main():
    with multiprocessing.get_context("fork").Pool(6) as pool:
        return list(pool.imap_unordered(ask, "abcdef"))
""",
    "cancelled": _ASYNCIO + "main = lambda: asyncio.run(winners(b'usage'))",
    "cancelled streams": _ASYNCIO + "main = lambda: asyncio.run(winners(b'delta', stream=True))",
}
_NODE = """
const order = [];
Promise.all([..."abcdef"].map((name) => ask(name).then((text) => order.push(text))))
  .then(() => ask(`order ${order}`)).then(console.log);
"""
_NODE_LOSERS = """
const losers = new AbortController();
const call = (content) => fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  body: JSON.stringify({ model: "m", stream: true, messages: [{ role: "user", content }] }),
  signal: losers.signal,
}).then((response) => response.body.getReader().read()).then(() => content);
Promise.any([..."abcdef"].map(call)).then((name) => (losers.abort(), ask(`winner ${name}`))).then(console.log);
"""
_JAVASCRIPT = {"node": _NODE, "node cancelled streams": _NODE_LOSERS}
KINDS = [*_PYTHON, *_JAVASCRIPT]
_ENDING = "\nprint(ask(f'order {main()}'))"
_IN_A_BLOCK = """
import agentrewind
with agentrewind.record("run", force=True) if sys.argv[1] == "record" else agentrewind.replay("run"):
    print(ask(f"order {main()}"))
"""


def racer(kind, *, in_a_block=False):
    """The command of a program that sends the outcome of a race to the model, so that another outcome is drift."""
    if kind in _JAVASCRIPT:
        return node_agent(_JAVASCRIPT[kind])
    return agent(_PYTHON[kind] + (_IN_A_BLOCK if in_a_block else _ENDING))


def close_finishes(apart_s=0.002):
    """An `answer` for the upstream. Streams begin in the order of their names, and everything ends in reverse."""
    everyone = threading.Barrier(len(NAMES))

    def frames(name):
        yield b"data: %b\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": name}}]}).encode()
        time.sleep(0.1 + 2 * apart_s * NAMES[::-1].index(name))
        yield b"data: [DONE]\n\n"

    def answer(request):
        body = request.body.json()
        name = body["messages"][0]["content"]
        if name not in NAMES:
            return name
        everyone.wait(60)
        time.sleep(0.1 + apart_s * (NAMES if body.get("stream") else NAMES[::-1]).index(name))
        return stream(frames(name)) if body.get("stream") else name

    return answer


@contextlib.contextmanager
def load(count=3):
    """Keeps the processors busy. The processes end by themselves if the test is killed."""
    spin = "import time\nend = time.monotonic() + 60\nwhile time.monotonic() < end: pass"
    processes = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
