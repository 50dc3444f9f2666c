"""`record()` and `replay()` in process, sites and lanes, and reading sessions."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import openai
import pytest
import requests

import agentrewind
from agentrewind import DriftError, RewindError, checkpoint, lane, record, replay, site, tool
from support.agents import agent, events, stored_bytes
from support.client import ask


def say(client, text):
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])


def test_a_block_records_and_replays_and_leaves_the_environment_as_it_was(provider):
    before = dict(os.environ)
    with record("run", tags=["smoke"]) as run:
        assert (agentrewind.mode(), os.environ["OPENAI_BASE_URL"]) == ("record", run.base_url("openai"))
        answer = ask("Hi")
    with replay(run.session) as again:
        assert (agentrewind.mode(), ask("Hi")) == ("replay", answer)

    assert dict(os.environ) == before
    assert (len(provider.requests), run.report["modelCalls"], again.report["outcome"]) == (1, 1, "ok")


def test_async_blocks(provider):
    async def program(run):
        async with run, openai.AsyncOpenAI() as client, site("greet"):
            return (await say(client, "Hi")).choices[0].message.content

    assert asyncio.run(program(record("run"))) == asyncio.run(program(replay("run"))) == "answer 1"
    assert agentrewind.open_session("run").model_calls[0].site == "greet"


def test_clients_built_before_the_block_or_in_an_earlier_one_do_not_go_live(provider):
    early = openai.OpenAI()
    with record("run"):
        inner = openai.OpenAI()
        say(early, "a"), say(inner, "b")
    with replay("run"):
        assert [say(c, text).choices[0].message.content for c, text in ((early, "a"), (inner, "b"))] == [
            "answer 1",
            "answer 2",
        ]

    assert len(provider.requests) == 2


def test_drift_raises_the_report_with_the_programs_error_as_its_cause(provider):
    with record("run"), site("triage"):
        ask("Refund order 7")
    with pytest.raises(DriftError) as raised, replay("run") as run:
        say(openai.OpenAI(), "Cancel order 7")

    assert "step 0 (site triage)" in str(raised.value)
    assert "[-Refund-]{+Cancel+} order 7" in str(raised.value)
    assert isinstance(raised.value.__cause__, openai.BadRequestError)
    assert run.report["drifts"][0]["differences"][0]["path"] == "$.messages[0].content"


def test_unused_calls_are_drift_but_do_not_hide_the_programs_own_error(provider):
    with record("run"):
        ask("Hi")
    with pytest.raises(DriftError, match="without asking for"), replay("run"):
        pass
    with pytest.raises(ZeroDivisionError), replay("run"):
        ask(1 / 0)


def test_passthrough_goes_live_and_saves_a_fork(provider):
    with record("run"):
        ask("a"), ask("b")
    with replay("run", drift="passthrough") as run:
        assert (ask("a"), ask("changed")) == ("answer 1", "answer 3")

    assert [step.provenance for step in agentrewind.open_session(run.report["child"])] == ["recorded", "live"]


def test_bad_use_is_explained_and_changes_nothing(provider):
    before = dict(os.environ)
    with pytest.raises(RewindError, match="nope"), replay("nope"):
        pass
    with record("run"):
        with pytest.raises(RewindError, match="Another record"), record("inner"):
            pass
        ask("Hi")
    with pytest.raises(RewindError, match="already exists"), record("run"):
        pass

    assert (dict(os.environ), [session.id for session in agentrewind.list_sessions()]) == (before, ["run"])


def test_draws_and_variables_replay_and_secrets_are_redacted(cli, monkeypatch):
    def program():
        draws = agentrewind.uuid(), agentrewind.clock(), agentrewind.random()
        return *draws, agentrewind.env("DB_PASSWORD"), agentrewind.env("LATER", "unset")

    monkeypatch.setenv("DB_PASSWORD", "correct-horse-7")
    with record("run"):
        recorded = program()
    monkeypatch.delenv("DB_PASSWORD")
    monkeypatch.setenv("LATER", "set")
    with replay("run"):
        assert program() == recorded

    assert recorded[3:] == ("correct-horse-7", "unset")
    assert abs(recorded[1] - time.time()) < 600
    assert b"correct-horse" not in stored_bytes(cli.store)


def test_checkpointed_state_is_compared(cli):
    with record("run"):
        checkpoint("cart", {"items": {"pen", "ink"}, "total": 5})
    with replay("run"):
        checkpoint("cart", {"total": 5, "items": {"ink", "pen"}})
    with pytest.raises(DriftError, match=r"\$\.total\n +\[-5-\]\{\+6\+\}"), replay("run"):
        checkpoint("cart", {"items": {"pen", "ink"}, "total": 6})


def test_lanes_give_equal_requests_of_threads_their_own_answers(provider):
    def work(name):
        with lane(name):
            return name, ask("same"), agentrewind.uuid()

    def program(names):
        with ThreadPoolExecutor(1) as pool:
            return sorted(pool.map(work, names))

    with record("run"):
        recorded = program("abc")
    with replay("run"):
        assert program("cab") == recorded


def test_sites_stay_with_their_task_and_reach_each_http_client(cli, provider):
    @site("from ü")
    async def decorated(client):
        await say(client, "decorated")

    async def labelled(client, name):
        with site(name), lane("outer"), lane(name):
            await asyncio.sleep(0)
            await say(client, name)

    async def program():
        async with openai.AsyncOpenAI() as client:
            await asyncio.gather(labelled(client, "a"), labelled(client, "b"), decorated(client), say(client, "none"))

    with record("run") as run:
        asyncio.run(program())
        with site("sync"):
            requests.post(f"{run.base_url('openai')}/chat/completions", json={"messages": [{"content": "requests"}]})
            ask("own", headers={"X-AgentRewind-Site": "mine"})
            requests.get(provider.url + "/elsewhere")

    assert {e.request.body.json()["messages"][0]["content"]: (e.site, e.lane) for e in events(cli)} == {
        "a": ("a", "outer/a"),
        "b": ("b", "outer/b"),
        "decorated": ("from ü", "0"),
        "none": ("", "0"),
        "requests": ("sync", "0"),
        "own": ("mine", "0"),
    }
    assert not [name for request in provider.requests for name in request.headers if "agentrewind" in name]


def test_whatever_a_tool_starts_is_inside_it(cli, provider, twice):
    script = agent("print(ask('from a process'))")

    @tool
    def research(pool):
        thread = threading.Thread(target=ask, args=["from a thread"])
        thread.start()
        thread.join()
        subprocess.run(script, check=True)
        return ask("direct"), pool.submit(ask, "from a pool").result(), tool(agentrewind.uuid)()

    def program():
        with ThreadPoolExecutor(1) as pool:
            return tool(research.__wrapped__, ignore="pool")(pool), pool.submit(ask, "outside").result()

    recorded, replayed = twice(program)

    assert (replayed, len(provider.requests)) == (recorded, 5)
    assert [event.parent is not None for event in events(cli) if event.numbered] == [False, *[True] * 6, False]


def test_calls_to_an_intercepted_host_carry_their_site_and_tool(cli, provider):
    url = f"{provider.url}/v1/chat/completions"
    fetch = [sys.executable, "-c", f"import urllib.request as r; r.urlopen({url!r}, b'{{}}')"]

    def program():
        with site("hard-coded"):
            say(openai.OpenAI(base_url=f"{provider.url}/v1"), "Hi")
        tool(lambda: [requests.post(url, json={}).ok, subprocess.call(fetch)], name="fetch")()

    with record("run", intercept=provider.url):
        program()
    with replay("run"):
        program()

    assert [(e.site, e.parent) for e in events(cli)] == [("hard-coded", None), ("fetch", None), ("", 2), ("", 2)]
    assert len(provider.requests) == 3


def test_a_scrubbed_environment_does_not_leave_the_run(cli, twice):
    def program():
        with mock.patch.dict(os.environ, clear=True):
            command = [sys.executable, "-c", "import agentrewind; print(agentrewind.uuid())"]
            return agentrewind.uuid(), subprocess.check_output(command)

    recorded, replayed = twice(program)

    assert replayed == recorded


def test_a_session_reads_as_objects(provider):
    with record("run", tags=["smoke"]):
        with site("plan"):
            ask("Plan it")
        tool(lambda order: "sent", name="refund")(7)
        agentrewind.note("routed", {"to": "billing"})
    session = agentrewind.open_session()

    assert (session.id, session.meta.tags, session.usage.input_tokens) == ("run", ["smoke"], 10)
    assert [(step.step, step.kind) for step in session] == [(0, "model_call"), (1, "tool_call"), (1, "note")]
    assert (session.model_calls[0].text, session.tool_calls[0].args) == ("answer 1", {"order": 7})
    assert session.prompt(site="plan").messages[0].content == "Plan it"


def test_the_import_and_a_tool_outside_a_run_stay_light():
    source = "import sys, agentrewind; print(*sys.modules); agentrewind.tool(print)(*sys.modules)"
    imported, used = (
        set(line.split()) for line in subprocess.getoutput([f"{sys.executable} -c '{source}'"]).splitlines()
    )

    assert {name for name in imported if name.startswith("agentrewind")} == {"agentrewind"}
    assert not used & {"asyncio", "click", "msgspec", "pluggy", "http.client", "pydantic"}


def test_every_public_name_is_there_for_type_checkers_too():
    source = Path(agentrewind.__file__).with_suffix(".pyi").read_text()

    assert dir(agentrewind) == sorted([*agentrewind.__all__, "__version__"])
    assert "__version__" not in agentrewind.__all__
    for name in dir(agentrewind):
        assert getattr(agentrewind, name)
        assert f"import {name} as {name}\n" in source
