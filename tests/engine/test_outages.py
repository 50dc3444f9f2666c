"""`record --force` and the rollouts of a search judge a failed call by the same facts."""

import pytest

from agentrewind_cli.engine.outages import is_retry, is_transient
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, ModelCall, Request, Response


def call(status=200, kind=HttpCall, path="/items?page=1", body=b"", **fields):
    request = Request(method="GET", route="shop", path=path, body=Body(body))
    return kind(request=request, response=Response(status=status), **fields)


@pytest.mark.parametrize(
    ("failed", "expected"),
    [
        (call(503), True),
        (call(429), True),
        (call(200, end="upstream-closed"), True),
        (call(409, ModelCall), True),
        (call(409), False),
        (call(404, ModelCall), False),
        (call(401), False),
        (call(200, end="client-closed"), False),
    ],
)
def test_what_a_retry_may_fix(failed, expected):
    assert is_transient(failed) == expected


def test_only_the_same_request_is_a_retry():
    later = [call(), call(path="/items?page=2"), call(body=b"other")]

    assert [is_retry(each, call(503)) for each in later] == [True, False, False]
