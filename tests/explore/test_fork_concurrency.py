"""The prefix is every call that finished before the step began. Calls that overlapped it are served if they match."""

import threading

import pytest

from support.agents import events, record
from support.forks import fork
from support.upstream import prompt_of

pytestmark = pytest.mark.in_process

FAN_OUT = """
    from concurrent.futures import ThreadPoolExecutor
    plan = ask("plan")
    def part(name):
        return ask(name + os.environ.get(name.upper(), ""), headers={"x-agentrewind-site": name})
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(part, ["a", "b", "c"]))
    print(ask(" ".join(parts)))
"""
TWO_THREADS = """
    import threading
    def early():
        time.sleep(float(os.environ.get("DELAY", 0)))
        ask("early" + os.environ.get("SUFFIX", ""))
    (thread := threading.Thread(target=early)).start()
    if "DELAY" not in os.environ:
        thread.join()
    print(ask("late"))
"""


def asked(upstream):
    return [prompt_of(request).messages[-1].content for request in upstream.requests]


@pytest.fixture
def fan_out(cli, upstream):
    together = threading.Barrier(3)

    def answer(request):
        if len(text := prompt_of(request).messages[-1].content) == 1:
            together.wait(30)
        return f"old-{text}"

    upstream.answer = answer
    record(cli, FAN_OUT)
    upstream.requests.clear()
    upstream.answer = lambda request: "new"


@pytest.mark.parametrize("site", ["a", "b", "c"])
def test_only_the_step_and_what_follows_go_live(cli, upstream, fan_out, site):
    fork(cli, "--site", site)

    assert asked(upstream) == [site, " ".join("new" if name == site else f"old-{name}" for name in "abc")]
    cli("replay", "child")


def test_changed_calls_beside_the_step_go_live_and_the_edit_still_finds_the_step(cli, upstream, fan_out):
    fork(cli, "--site", "b", "--reply", "edited", env={"A": "!", "B": "!"})

    assert asked(upstream) == ["a!", "new edited old-c"]


def test_a_step_that_comes_early_waits_for_the_prefix(cli, upstream):
    record(cli, TWO_THREADS)
    fork(cli, "--step", 1, env={"DELAY": 0.3})

    assert [(event.step, event.provenance) for event in events(cli, "child") if event.numbered] == [
        (0, "recorded"),
        (1, "live"),
    ]


@pytest.mark.slow
def test_a_waiting_step_is_never_sent_if_the_prefix_then_drifts(cli, upstream):
    record(cli, TWO_THREADS)
    report = fork(cli, "--step", 1, env={"DELAY": 0.3, "SUFFIX": "!"}, status=3)

    assert (report["divergedAtStep"], report["drifts"][0]["kind"]) == (0, "mismatch")
    assert len(upstream.requests) == 2
