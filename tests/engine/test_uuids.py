"""A UUID that the program keeps to itself may be a credential."""

import uuid
from pathlib import Path

import pytest

from support.agents import node_agent, record, replay_report, stored_bytes


def forget_vault(cli):
    (cli.store / "run" / "vault.enc").unlink()


def test_one_that_is_never_sent_is_whole_only_in_the_vault(cli, upstream, in_place):
    source = """
        import agentrewind, uuid
        drawn = [uuid.uuid4() for _ in range(20)] + [agentrewind.uuid()]
        open("drawn", "w").write(" ".join(map(str, drawn)))
        ask(str(sorted(range(21), key=lambda index: str(drawn[index]))))
    """
    assert "secret" not in record(cli, source).stderr
    drawn = Path("drawn").read_text().split()
    assert not any(each[9:18].encode() in stored_bytes(cli.store) for each in drawn)

    assert "Without the vault" not in cli("replay", "run").stderr
    assert Path("drawn").read_text().split() == drawn

    forget_vault(cli)
    assert "made-up digits in 20 UUIDs" in cli("replay", "run", "--", "true", status=3).stderr
    assert "made-up digits" not in cli("replay", "run").stderr
    stand_ins = Path("drawn").read_text().split()
    assert [each[:8] for each in stand_ins] == [each[:8] for each in drawn] and set(stand_ins).isdisjoint(drawn)
    assert {uuid.UUID(each).version for each in stand_ins} == {4}


@pytest.mark.slow
def test_the_digits_that_are_sent_or_printed_replay_without_the_vault(cli, upstream):
    source = """
        import base64
        from uuid import uuid4
        ask(f"{uuid4()} {uuid4().hex.upper()} {uuid4().int} {base64.urlsafe_b64encode(uuid4().bytes)}")
        print(uuid4(), str(uuid4())[-12:])
        ask((cut := uuid4().hex)[:12])
        open("cut", "w").write(cut)
    """
    recorded = record(cli, source).stdout
    assert Path("cut").read_text()[-12:].encode() not in stored_bytes(cli.store)
    forget_vault(cli)

    assert replay_report(cli).stdout == recorded


@pytest.mark.slow
@pytest.mark.parametrize("has_vault", [True, False])
def test_one_that_is_sent_as_a_credential_stays_hidden(cli, upstream, has_vault):
    source = """
        const token = require("crypto").randomUUID();
        require("fs").writeFileSync("token", token);
        ask(`It is ${token}`).then(() => ask("Hi", { authorization: `Bearer ${token}` }));
    """
    cli("record", "--id", "run", "--", *node_agent(source))
    assert Path("token").read_text()[9:].encode() not in stored_bytes(cli.store)
    has_vault or forget_vault(cli)

    assert replay_report(cli).report["served"] == 2
