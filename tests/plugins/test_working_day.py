"""Real coding agents do a day of work, which is then replayed, searched and rolled back."""

import pytest

from support.coding_agents import AGENTS, KEY
from support.working_day import LAST_WORDS, TASK, Model, git, make_repository

pytestmark = pytest.mark.slow


def record_the_day(cli, upstream, home, agent):
    agent.move_into(home)
    make_repository(cli.folder)
    upstream.answer = Model(agent)
    cli.env[agent.key_variable] = KEY

    recorded = cli("record", "--id", "run", "--", *agent.command(TASK))

    assert LAST_WORDS in recorded.stdout and (cli.folder / "SUMMARY.md").exists()
    assert git(cli.folder, "log", "--format=%s").splitlines() == ['Revert "Reword"', "Reword", "Start"]


@pytest.mark.parametrize("name", AGENTS)
def test_the_day(cli, network, upstream, home, name):
    record_the_day(cli, upstream, home, AGENTS[name])
