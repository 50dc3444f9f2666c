"""Each recorder, run as its manual says. Every one records into, or replays from, the folder that it is given."""

import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from installs import AGENTREWIND, NODE_PROGRAMS, PEER_PROGRAMS
from measure import Measure, clean_environment, measure, reap

KEY = "sk-benchmark-0123456789abcdef"
Recorder = Callable[[str, list[object], Path, str], Measure]
"""From `record` or `replay`, the client's command, a folder and the provider's URL."""

_UNDER_VCRPY = """
import runpy, sys, vcr
mode, *sys.argv = sys.argv[1:]
with vcr.use_cassette("run.yaml", record_mode=mode, match_on=["method", "uri", "body"]):
    runpy.run_path(sys.argv[0])
"""


def direct(mode: str, client: list[object], folder: Path, url: str) -> Measure:
    return measure(client, folder, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY=KEY)


def agentrewind(mode: str, client: list[object], folder: Path, url: str) -> Measure:
    command = [AGENTREWIND, mode, *(["latest"] if mode == "replay" else []), "--", *client]
    # A run in the home folder itself would take no snapshots and get no copy.
    return measure(command, folder, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY=KEY, HOME=str(folder / "home"))


def timefork(mode: str, client: list[object], folder: Path, url: str) -> Measure:
    if mode == "record":
        measure([PEER_PROGRAMS / "timefork", "init"], folder)
    words = ["record"] if mode == "record" else ["replay", "last", "--on-diverge", "block"]
    # Its other upstreams would default to real hosts.
    upstreams = {f"TIMEFORK_UPSTREAM_{name}": url for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "DEFAULT")}
    return measure([PEER_PROGRAMS / "timefork", *words, "--", *client], folder, OPENAI_API_KEY=KEY, **upstreams)


def aimock(mode: str, client: list[object], folder: Path, url: str) -> Measure:
    """A server, so its time runs from its start until the client is done."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (fixtures := folder / "fixtures").mkdir(exist_ok=True)
    flags = ["--record", "--provider-openai", url] if mode == "record" else ["--strict", "--replay-speed", "1000"]
    command = [str(NODE_PROGRAMS / "llmock"), "-p", str(port), "-f", str(fixtures), *flags]
    started = time.perf_counter()
    server = subprocess.Popen(
        command, env=clean_environment(folder), stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    )
    try:
        while not _is_listening(port) and time.perf_counter() < started + 30:
            time.sleep(0.002)
        direct(mode, client, folder, f"http://127.0.0.1:{port}")
        seconds = time.perf_counter() - started
    finally:
        server.kill()
    return Measure(seconds, reap(server))


def vcrpy(mode: str, client: list[object], folder: Path, url: str) -> Measure:
    command = [PEER_PROGRAMS / "python", "-c", _UNDER_VCRPY, "once" if mode == "record" else "none", *client[1:]]
    return direct(mode, command, folder, url)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
