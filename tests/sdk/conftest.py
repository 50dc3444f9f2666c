import pytest

import agentrewind


@pytest.fixture
def provider(upstream, monkeypatch):
    """The loopback provider, in this process's own environment."""
    for name, value in upstream.env.items():
        monkeypatch.setenv(name, value)
    return upstream


@pytest.fixture
def twice(cli):
    """Records a function and replays it, and gives both of its results."""

    def run(program):
        with agentrewind.record("run", force=True):
            recorded = program()
        with agentrewind.replay("run"):
            return recorded, program()

    return run
