"""A small MCP server and client that speak plain lines, so that tests can say exactly what passes."""

import json
import os
import subprocess
import sys
import threading
import time
import uuid


class Client:
    def __init__(self, *name, server=(sys.executable, "mcp_peers.py"), first_id=1, stderr=None):
        """As MCP hosts do, it passes on next to none of its environment."""
        self.process = subprocess.Popen(
            ["agentrewind", "mcp", *name, "--", *server],
            env={"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
        self.next_id = int(os.getenv("FIRST_ID", first_id))

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def start(self, method, **params):
        self.next_id += 1
        meta = {"progressToken": self.next_id, "traceparent": os.urandom(8).hex()}
        self.send(id=self.next_id, method=method, params=params | {"_meta": meta})
        return self.next_id

    def read(self):
        line = self.process.stdout.readline()
        return json.loads(line) if line else None

    def request(self, method, **params):
        """Prints notifications, answers the server's requests, and returns the result or the error."""
        id = self.start(method, **params)
        while (message := self.read()) and "method" in message:
            if "id" in message:
                self.send(id=message["id"], result={"answer": os.getenv("ANSWER", "yes")})
            print(message["method"], message.get("params", {}).get("progressToken") == id)
        assert message is None or message["id"] == id
        return message and message.get("result", message.get("error"))

    def call(self, name, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)

    def open(self):
        self.request("initialize", protocolVersion="2025-11-25", clientInfo={"version": os.urandom(4).hex()})
        self.send(method="notifications/initialized")
        return self

    def close(self):
        self.process.stdin.close()
        return self.process.wait()


def say(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def text(value, **more):
    return {"content": [{"type": "text", "text": str(value)}], **more}


def call_tool(id, name, arguments, token):
    if name == "slow":
        threading.Timer(arguments["seconds"], say, kwargs={"id": id, "result": text(arguments)}).start()
    elif name == "crash":
        os._exit(7)
    elif name == "confirm":
        say(id=1, method="ping")
        say(id=2, method="elicitation/create", params={"message": "Sure?"})
        answers = [json.loads(sys.stdin.readline()) for _ in range(2)]
        say(id=id, result=text(answers[1]["result"]))
    elif name == "refund":
        say(method="notifications/progress", params={"progressToken": token, "progress": 1})
        say(method="notifications/message", params={"data": "refunding"})
        say(id=id, result=text(f"{arguments} {sys.argv[1:]} {uuid.uuid4()} {time.time()}"))
    elif name == "later":
        say(id=id, result=text("started"))
        threading.Timer(arguments["seconds"], say, kwargs={"method": "notifications/tools/list_changed"}).start()
    elif name == "endless":
        say(method="notifications/progress", params={"progressToken": token, "progress": 1})
        if "busy" in arguments:
            time.sleep(arguments["busy"])
            os.write(2, b"still at work")
    elif name == "broken":
        say(id=id, result=text("no stock", isError=True))
    elif name != "hang":
        say(id=id, error={"code": -32602, "message": "Unknown tool", "data": [name]})


def serve():
    while line := sys.stdin.readline():
        message = json.loads(line)
        with open("heard", "a") as heard:
            heard.write(f"{message.get('method')}\n")
        if message.get("method") == "tools/call":
            params = message["params"]
            call_tool(message["id"], params["name"], params["arguments"], params["_meta"]["progressToken"])
        elif "id" in message and message["method"] != "server/discover":
            say(id=message["id"], result={"method": message["method"]})


if __name__ == "__main__":
    serve()
