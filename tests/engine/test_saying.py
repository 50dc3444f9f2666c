"""Which later requests get the message that a fork added, and where."""

import pytest

from agentrewind.plugin import Prompt, PromptMessage, Reply
from agentrewind_cli.engine.saying import end_of_gap, same_gap

ROLES = {"s": "system", "u": "user", "a": "assistant"}


def prompt(text, **params):
    """Each word is a message, whose first letter is its role."""
    return Prompt(messages=[PromptMessage(role=ROLES[word[0]], content=word) for word in text.split()], params=params)


def place(step, later):
    gap = same_gap(step, Reply(text="a-new"), later)
    return None if gap is None else end_of_gap(later, gap)


@pytest.mark.parametrize(
    ("step", "later", "after"),
    [
        pytest.param("s u1 a1 u2", "s u1 a1 u2", 4, id="a retry"),
        pytest.param("s u1 a1 u2", "s u1 a1 u2 a-new u2 a1 u2", 4, id="turns that repeat"),
        pytest.param("s u1", "s u1 a-shortened u2", 2, id="an answer that the program edited"),
        pytest.param("s-noon u1", "s-one u1 a-new u2", 2, id="a clock in the system prompt"),
        pytest.param("s u1 a1 u2", "s-other u1 a1 u2 a-edited u3", 4, id="a handover"),
        pytest.param("s u1 a1 u2", "s u2 a-new u3", 2, id="a trimmed history"),
        pytest.param("s u-files a-ok u1+reminder", "s u-edited a-ok u1 a-new u2", 4, id="a rewritten history"),
        pytest.param("s u1 s-reminder", "s u1 s-reminder a-new u2", 2, id="a system message at the end"),
        pytest.param("s u1 a-prefill", "s u1 a-prefill", 2, id="the start of an answer"),
        pytest.param("s u1", "s-title u1", None, id="a title"),
        pytest.param("s u1 a1 u2", "s-title u1 a1 u2", None, id="a title with the history"),
        pytest.param("s u1", "s-critic u1 a-other u2", None, id="another agent with the same task"),
        pytest.param("s u-context u1", "s u-context u2 a-new u3", None, id="a sub-agent with the same answer"),
        pytest.param("s u1 a1 u2", "s u1", None, id="an earlier turn"),
        pytest.param("s u1 a1 u2", "s u-summary", None, id="a summary"),
    ],
)
def test_the_place(step, later, after):
    assert place(prompt(step), prompt(later)) == after


def test_a_history_that_the_provider_keeps_has_the_message_already():
    assert place(prompt("u1", previous_response_id="r1"), prompt("u1", previous_response_id="r2")) is None
