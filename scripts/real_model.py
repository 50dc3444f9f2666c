"""Records a real model at temperature 1, then replays it with the server stopped. CI does not run this.

    python3 dev.py python scripts/real_model.py MODEL.gguf [LLAMA_SERVER]

It needs llama.cpp's `llama-server` and any chat model. Everything stays on loopback, in a temporary HOME.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

AGENT = """
from anthropic import Anthropic
from openai import OpenAI

openai, messages = OpenAI(), [{"role": "user", "content": "Invent a name for a ship."}]
options = {"model": "local", "temperature": 1, "max_tokens": 24}
name = openai.chat.completions.create(messages=messages, **options).choices[0].message.content
messages += [{"role": "assistant", "content": name}, {"role": "user", "content": "Describe it."}]
stream = openai.chat.completions.create(messages=messages, stream=True, **options)
print(repr(name), repr("".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)))
print(repr(openai.responses.create(model="local", input=name, temperature=1, max_output_tokens=24).output_text))
with Anthropic().messages.stream(model="local", max_tokens=24, messages=messages) as stream:
    print(repr("".join(stream.text_stream)))
"""


@contextlib.contextmanager
def serving(server: str, model: str, environ: dict[str, str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [server, "-m", model, "--host", "127.0.0.1", "--port", str(port), "--temp", "1", "--jinja", "--offline"]
    with subprocess.Popen([*command, "-c", "2048", "--log-disable"], env=environ) as process:
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    sys.exit("llama-server did not start.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def is_healthy(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        return b" 200 " in connection.recv(32)
    return False


def main(model: str, server: str = "llama-server") -> None:
    with tempfile.TemporaryDirectory() as home:
        environ = {"PATH": os.environ["PATH"], "HOME": home}
        Path(home, "agent.py").write_text(AGENT)

        def run(*args: str, **variables: str) -> str:
            command = [sys.executable, "-m", "agentrewind_cli", *args]
            return subprocess.check_output(command, cwd=home, env=environ | variables, text=True)

        with serving(server, model, environ) as url:
            live = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
            live |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "dummy-local-key")
            recorded = {name: run("record", "--id", name, "--", sys.executable, "agent.py", **live) for name in "ab"}
        if recorded["a"] == recorded["b"]:
            sys.exit("Two live runs gave the same output, so a replay would prove nothing.")
        for name, output in recorded.items():
            print(output)
            if run("replay", name) != output:
                sys.exit(f"The replay of {name} differs from its recording.")
        print("The two live runs differ, and each replays exactly with the server stopped.")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else sys.exit(__doc__)
