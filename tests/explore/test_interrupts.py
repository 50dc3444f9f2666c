"""Ctrl-C ends a command at once, spends nothing more, and replaces nothing."""

import signal
import threading

import pytest

from support.agents import agent, record, stored_bytes
from support.upstream import prompt_of

pytestmark = [pytest.mark.in_process, pytest.mark.slow]

GRACEFUL = """
    try:
        ask(os.environ.get("TEXT", "Hi"))
        ask("Bye")
    except KeyboardInterrupt:
        pass
"""


@pytest.fixture
def interrupt(cli, upstream):
    """Sends Ctrl-C while the provider holds a request, which it answers only once the command has ended."""

    def run(*words, holds, **options):
        held, ended = threading.Event(), threading.Event()

        def answer(request):
            if holds(prompt_of(request)):
                held.set()
                ended.wait(120)
            return "Hello"

        upstream.answer = answer
        process = cli.start(*words, **options)
        try:
            assert held.wait(60)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        finally:
            ended.set()
            process.kill()
        return process.returncode

    return run


def test_an_update_is_given_up_though_the_program_ends_well(cli, upstream, interrupt):
    for name in "ab":
        cli("record", "--id", name, "--", *agent(GRACEFUL))
    before = stored_bytes(cli.store)

    status = interrupt("verify", "--update", env={"TEXT": "New"}, holds=lambda it: it.messages[0].content == "Bye")

    assert (status, len(upstream.requests), stored_bytes(cli.store)) == (130, 6, before)


def test_compare_does_not_wait_for_the_provider(cli, interrupt):
    record(cli, "ask('Hi')")

    assert interrupt("compare", holds=lambda asked: True) == 130


def test_a_search_does_not_wait_for_the_judge(cli, interrupt):
    record(cli, "ask('Hi')")

    assert interrupt("search", "--candidate", "a::A", "--judge", "Be kind.", holds=lambda asked: asked.tools) == 130
