"""What the real agents log about a day of work agrees with what went over the wire."""

from pathlib import Path

import pytest

from support.coding_agents import AGENTS, KEY
from support.logs import Log, discover
from support.working_day import RUN_TESTS, SUB_TASK, TASK, Model, make_repository

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_the_log_has_every_token_prompt_and_failure(cli, upstream, name):
    agent = AGENTS[name]
    make_repository(cli.folder)
    cli.env[agent.key_variable] = KEY
    upstream.answer = Model(agent)
    cli("record", "--id", "run", "--no-workspace", "--", *agent.command(TASK))

    [entry] = discover(name, Path.home())
    log = Log(entry.path)

    usages = [reply.usage for reply in log.replies]
    billed = cli.json("stats", "run")["usage"]
    assert sum(usage.input_tokens for usage in usages) == billed["inputTokens"] > 0
    assert sum(usage.output_tokens for usage in usages) == billed["outputTokens"]
    assert not any(usage.is_partial for usage in usages)
    assert (log.prompts, log.skipped) == ([TASK, SUB_TASK], {})
    assert [call.outcome for call in log.calls if call.command == RUN_TESTS] == ["error", "ok"]
