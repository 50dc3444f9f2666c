"""A fixture that several tests share runs outside their recordings. Its model calls must not go live unnoticed."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pytest

from agentrewind import _propagation
from agentrewind_cli.gateway.proxy.hosts import Origin, path_of
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Request

_ADVICE = (
    "Give the fixture the scope of a function, or put its calls in a block of their own: "
    "`with agentrewind.record(ID)` once, and `with agentrewind.replay(ID)` from then on."
)


@contextmanager
def watching_model_calls(config: pytest.Config) -> Iterator[None]:
    is_recording = config.getoption("rewind_record") or config.getoption("rewind_record_missing")
    _propagation.install()
    _propagation.OutsideRuns.on_post = partial(_check, is_recording=is_recording)
    try:
        yield
    finally:
        _propagation.OutsideRuns.on_post = None


def _check(url: str, *, is_recording: bool) -> None:
    if (origin := Origin.of(url)) is None or not _is_for_a_model(url, origin):
        return
    problem = f"A fixture that several tests share calls a model at {origin.name}, outside any recording."
    if not is_recording:
        # This is not an Exception, so no client retries it or swallows it.
        pytest.fail(f"{problem} The call was not sent. {_ADVICE}", pytrace=False)
    warnings.warn(pytest.PytestWarning(f"{problem} A replay will refuse the call. {_ADVICE}"), stacklevel=1)


def _is_for_a_model(url: str, origin: Origin) -> bool:
    registry = installed()
    bases = (os.environ.get(name) for provider in registry.providers.values() for name in provider.url_variables)
    if registry.provider_at(origin.host) or any(url.startswith(f"{base.rstrip('/')}/") for base in bases if base):
        return True
    return registry.codec_for(Request(method="POST", path=path_of(url))) is not None
