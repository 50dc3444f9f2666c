"""A test may freeze the clock of the process that the gateway runs in."""

import json
import os
import subprocess
import sys
import threading
import time
from datetime import datetime

import pytest

from support.agents import agent, events, meta
from support.installs import python_with

PROGRAM = """
    import contextlib, urllib.request
    from concurrent.futures import ThreadPoolExecutor, as_completed
    from unittest import mock
    mode, freezer, place, libraries = sys.argv[1:]
    sys.path.append(libraries)

    @contextlib.contextmanager
    def mocked():
        with mock.patch("time.time", return_value=1e9), mock.patch("time.time_ns", return_value=10**18):
            with mock.patch("time.monotonic", return_value=1), mock.patch("time.perf_counter", return_value=1):
                with mock.patch("time.sleep") as sleep, mock.patch("asyncio.sleep") as async_sleep:
                    yield
        assert not sleep.called and not async_sleep.called

    def frozen(here):
        if here != place:
            return contextlib.nullcontext()
        if freezer == "freezegun":
            return __import__("freezegun").freeze_time("2001-09-09 01:46:40")
        return __import__("time_machine").travel(1e9, tick=False) if freezer == "time-machine" else mocked()

    with frozen("around"):
        import agentrewind
        options = {"intercept": ["secure.example.test"], "upstreams": {"secure.example.test": os.environ["UPSTREAM"]}}
        run = agentrewind.record("run", **options) if mode == "record" else agentrewind.replay("run", speed=4)
        with run, frozen("inside"), ThreadPoolExecutor() as pool:
            order = [each.result() for each in as_completed([pool.submit(ask, name) for name in ("slow", "quick")])]
            status = urllib.request.urlopen("https://secure.example.test/status").status
            print(json.dumps([order, status, time.time()]))
"""
CASES = [
    ("mock", "around"),
    pytest.param("mock", "inside", marks=pytest.mark.slow),
    *(
        pytest.param(freezer, place, marks=pytest.mark.slow)
        for freezer in ("freezegun", "time-machine")
        for place in ("around", "inside")
    ),
]


@pytest.mark.parametrize(("freezer", "place"), CASES)
def test_timers_certificates_and_timestamps_use_the_real_clock(cli, upstream, freezer, place):
    both = threading.Barrier(2)

    def answer(request):
        if request.method == "GET":
            return "fine"
        name = request.body.json()["messages"][0]["content"]
        both.wait()
        time.sleep(0.3 if name == "slow" else 0.05)
        return name

    upstream.answer = answer
    libraries = ""
    if freezer != "mock":
        version = "python{}.{}".format(*sys.version_info)
        libraries = python_with("time-machine", "freezegun").parents[1] / "lib" / version / "site-packages"
    environ = {**os.environ, **cli.env, "UPSTREAM": upstream.url}
    began = time.time()

    for mode in ("record", "replay"):
        command = [*agent(PROGRAM), mode, freezer, place, libraries]
        result = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        assert json.loads(result.stdout) == [["quick", "slow"], 200, 1e9]

    calls = [event for event in events(cli) if event.numbered]
    assert len(calls) == len(upstream.requests) == 3 and max(call.duration_ms for call in calls) >= 300
    times = [datetime.fromisoformat(meta(cli)["createdAt"]).timestamp(), *(call.time / 1000 for call in calls)]
    assert began <= min(times) and max(times) <= time.time()
