import threading
from itertools import count

from agentrewind_cli.store import pacing


def test_work_that_has_taken_too_long_is_put_off_and_then_asked_for_again(monkeypatch):
    clock, asked, done = iter([0, 0, 0.251, 0, *[1] * 9]), threading.Event(), count()
    monkeypatch.setattr(pacing.clock, "monotonic", lambda: next(clock))
    paced = pacing.Paced(asked.set)

    paced.run(lambda: next(done))
    paced.run(lambda: next(done))

    assert asked.wait(60) and next(done) == 1
