"""A race has the winner in a replay that it had in the recording."""

import json
import os
import subprocess
import threading
import time

import pytest

import agentrewind
from agentrewind_cli.program import activity
from support.agents import agent, events, record
from support.races import KINDS, close_finishes, load, racer
from support.upstream import stream


def named(request):
    return request.body.json()["messages"][0]["content"]


def record_a_race(cli, upstream, kind):
    upstream.answer = close_finishes()
    return cli("record", "--id", "run", "--", *racer(kind)).stdout


@pytest.mark.parametrize("kind", ["threads", "cancelled streams"])
@pytest.mark.slow
def test_answers_that_come_close_together_keep_their_order(cli, upstream, kind):
    recorded = record_a_race(cli, upstream, kind)

    assert cli("replay", "run").stdout == recorded


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_race_has_its_winner_under_load(cli, upstream, kind):
    with load(2):
        recorded = record_a_race(cli, upstream, kind)
        replays = [cli("replay", "run", *flags) for flags in ([], ["--isolation=copy"])]

    assert [each.stdout for each in replays] == [recorded] * 2
    assert not any("no longer" in each.stderr for each in replays)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["threads", "busy thread", "cancelled streams"])
def test_a_race_in_a_block_has_its_winner_under_load(cli, upstream, kind):
    upstream.answer, command = close_finishes(), racer(kind, in_a_block=True)

    with load(2):
        recorded, replayed = (
            subprocess.check_output([*command, mode], env=os.environ | cli.env) for mode in ("record", "replay")
        )

    assert replayed == recorded


@pytest.mark.slow
def test_a_fork_keeps_the_order_of_first_chunks_for_its_own_replay(cli, upstream):
    recorded = record_a_race(cli, upstream, "first chunks")
    cli("fork", "run", "--step", "6", "--id", "child")

    assert cli("replay", "child").stdout == cli("replay", "run", "--speed", "2").stdout == recorded


def second_after_the_first(cli):
    """An `answer` that holds back `second` until the program has noted `first`."""

    def answer(request):
        while named(request) == "second" and not (cli.folder / "first").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        return named(request)

    return answer


SLOW_WINNER = """
    import threading
    order = []
    def work():
        began = time.thread_time()
        while time.thread_time() < began + 0.4:
            pass
    def call(name):
        ask(name)
        if name == "first":
            {handling}
        order.append(name)
        open(name, "w").close()
    threads = [threading.Thread(target=call, args=[name]) for name in ("second", "first")]
    [each.start() for each in threads], [each.join() for each in threads]
    print(order)
"""


@pytest.mark.parametrize("handling", [pytest.param("work()", marks=pytest.mark.slow), "time.sleep(0.03)"])
def test_the_next_answer_waits_while_the_program_handles_the_winner(cli, upstream, handling):
    upstream.answer = second_after_the_first(cli)

    assert record(cli, SLOW_WINNER.format(handling=handling)).stdout == "['first', 'second']\n"
    assert cli("replay", "run").stdout == "['first', 'second']\n"


def test_the_winner_waits_until_the_loser_has_been_asked_for(cli, upstream):
    hedged = """
        from concurrent.futures import ThreadPoolExecutor, wait
        pool = ThreadPoolExecutor()
        if not wait([first := pool.submit(ask, "first")], timeout=0.2).done:
            pool.submit(ask, "second")
            print("hedged")
        open(first.result(), "w").close()
    """
    both, later = threading.Barrier(2), second_after_the_first(cli)
    upstream.answer = lambda request: (both.wait(), later(request))[1]

    assert record(cli, hedged).stdout == cli("replay", "run").stdout == "hedged\n"


@pytest.mark.slow
def test_a_chunk_may_start_a_call_that_ends_before_its_stream(cli, upstream):
    source = """
        for line in chat("stream", stream=True):
            if b"now" in line:
                print(ask("first"))
                open("first", "w").close()
    """

    def frames():
        for word in ("wait", "now"):
            yield b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": word}}]}).encode()
            time.sleep(0.05)
        while not (cli.folder / "first").exists():
            time.sleep(0.01)
        yield b"data: [DONE]\n\n"

    upstream.answer = lambda request: stream(frames()) if named(request) == "stream" else named(request)
    record(cli, source)
    replayed = cli("replay", "run")

    assert replayed.stdout == "first\n" and "no longer" not in replayed.stderr


@pytest.mark.slow
def test_a_program_that_never_rests_is_not_waited_for(cli, upstream):
    source = """
        import subprocess, threading
        from concurrent.futures import ThreadPoolExecutor
        def churn():
            while True:
                subprocess.run([sys.executable, "-S", "-c", "sum(range(10**6))"])
        threading.Thread(target=churn, daemon=True).start()
        print(list(ThreadPoolExecutor(6).map(ask, "abcdef")))
    """
    upstream.answer = close_finishes()

    assert record(cli, source).stdout == cli("replay", "run").stdout == f"{list('abcdef')}\n"


def test_pauses_keep_the_order_where_the_program_cannot_be_seen(cli, upstream, monkeypatch):
    monkeypatch.setattr(activity, "_read", lambda path: "")
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)
    upstream.answer, command = second_after_the_first(cli), agent(SLOW_WINNER.format(handling="pass"))

    with agentrewind.record("run"):
        recorded = subprocess.check_output(command)
    with agentrewind.replay("run"):
        assert subprocess.check_output(command) == recorded == b"['first', 'second']\n"


def test_calls_in_a_row_store_no_ticks_of_openings(cli, upstream):
    record(cli, "[chat(name, stream=True).read() for name in 'ab']")

    assert [(event.began, event.ended, event.extra.get("opened")) for event in events(cli) if event.numbered] == [
        (0, 1, None),
        (2, 3, None),
    ]
