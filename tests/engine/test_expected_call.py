"""Which recorded call a drift report compares a request with."""

from msgspec.structs import replace

from agentrewind_cli.engine.fork import Fork, ForkPoint
from agentrewind_cli.engine.fork_changes import ForkChange
from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import Rules
from support.engine import decisions, matcher_of, table, tool
from support.sessions import chat, user

TURNS = ["where is my parcel", "it left the depot", "when will it come", "on Monday morning", "can I change that"]


def turn(length, *more, **fields):
    return chat([user(text) for text in (*TURNS[:length], *more)], "", **fields)


def conversation(**fields):
    return [turn(length, **fields) for length in (1, 3, 5)]


LENGTHENED = turn(5, TURNS[0])


@table(
    ("recorded", "ask", "step"),
    {
        "plain calls": (conversation(), LENGTHENED, 0),
        "calls with one site": (conversation(site="agent"), replace(LENGTHENED, site="agent"), 0),
        "each call in a new lane": ([turn(n, lane=str(n)) for n in (1, 3, 5)], replace(LENGTHENED, lane="1"), 0),
        "a tool that the state made needless": ([tool("index"), *conversation()], LENGTHENED, 1),
        "another lane's conversation": ([[turn(0, "hi"), turn(1, lane="1")], turn(5, lane="1")], LENGTHENED, 1),
    },
)
def test_a_request_that_old_state_lengthened_is_compared_with_the_next_call(recorded, ask, step):
    assert decisions(Strict(matcher_of(recorded), Rules()), [ask]) == [f"mismatch at {step}"]


def test_also_in_the_prefix_of_a_fork():
    matcher = matcher_of([*conversation(), "last"])
    fork = Fork(matcher, Rules(), ForkPoint(matcher.events[3]), [ForkChange(step=3)])

    assert decisions(fork, [LENGTHENED]) == ["mismatch at 0"]
