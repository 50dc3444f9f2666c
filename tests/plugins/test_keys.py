"""A third-party provider's key is kept as safe as a built-in one's."""

from pathlib import Path

import pytest

from support.agents import record, stored_bytes

KEY, OTHER_KEY, SEAT = "acme-Zq81LmTv40Xw", "acme-Hn27PdRk95Yc", "seat-7Gt4Wq9Lp2Xz"
PROVIDER = """
from agentrewind.plugin import *

class Acme(Provider):
    name = "acme"
    url_variables = {{"ACME_URL": ""}}
    key_variables = ("ACME_KEY",)
    {}

agentrewind_providers = hookimpl(lambda: [Acme()])
"""
IN_THE_QUERY = (
    "def url(self, upstream, request, environ): return upstream + request.path + '?k=' + environ.get('ACME_KEY', '')"
)
ASK = """
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    send(os.environ["ACME_URL"] + "/chat/completions", body, {"x-acme-seat": os.environ.get("PLACE", "")})
"""


@pytest.fixture
def acme(cli, upstream, install):
    cli.env |= {"ACME_URL": upstream.url, "ACME_KEY": KEY}
    return lambda member="": install(acme=PROVIDER.format(member))


@pytest.mark.slow
def test_a_header_that_became_secret_after_the_recording_is_not_packed(cli, acme):
    acme()
    record(cli, ASK, env={"PLACE": SEAT})
    cli("doctor", "run")
    acme("secret_headers = ('x-acme-seat',)")

    assert "header:x-acme-seat" in cli("doctor", "run", status=1).stdout
    cli("pack", "run", "run.rewind", status=1)
    assert not Path("run.rewind").exists()


@pytest.mark.slow
def test_a_secret_header_may_have_capitals(cli, acme):
    acme("secret_headers = ('X-Acme-Seat',)")
    record(cli, ASK, env={"PLACE": SEAT})

    assert SEAT.encode() not in stored_bytes(cli.store)


@pytest.mark.parametrize(("flags", "sent"), [((), ""), (("--api-key-env", "OTHER"), OTHER_KEY)])
@pytest.mark.slow
def test_a_key_in_the_query_goes_only_to_its_own_host(cli, upstream, acme, flags, sent):
    acme(IN_THE_QUERY)
    record(cli, ASK)
    assert upstream.requests[-1].path.endswith(f"?k={KEY}")

    elsewhere = upstream.url.replace("127.0.0.1", "localhost")
    cli("fork", "run", "--step", 0, "--base-url", elsewhere, *flags, env={"OTHER": OTHER_KEY})

    assert len(upstream.requests) == 2 and upstream.requests[-1].path.endswith(f"?k={sent}")


@pytest.mark.slow
def test_a_session_is_not_run_again_while_its_provider_is_broken(cli, upstream, acme):
    acme(f"default_upstream = {upstream.url!r}")
    record(cli, ASK)
    acme("import missing_module")

    assert "needs the provider acme" in cli("replay", "run", status=2).stderr
    cli("fork", "run", "--step", 0, status=2)
    assert len(upstream.requests) == 1


@pytest.mark.slow
def test_a_misspelt_attribute_or_hook_is_named(cli, install):
    source = PROVIDER.format("secret_header = ('x-acme-seat',)")
    install(acme=source + "agentrewind_preset = hookimpl(lambda: [])")

    result = cli("plugins", "check", "acme", status=1)

    assert "Did you mean `secret_headers`?" in result.stdout and "agentrewind_preset" in result.stderr
