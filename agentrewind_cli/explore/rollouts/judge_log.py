"""What a search's or a bisection's judge cost, kept beside the rollouts so that the store's totals include it."""

from collections.abc import Iterable
from pathlib import Path

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.session.events import ModelCall, Reply, Usage
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.folder import relative_folder
from agentrewind_cli.store.writer import SessionWriter


def keep_judge_calls(rollouts: Path, project: Path, model: str, spends: Iterable[Spend | None]) -> None:
    """As a session of calls that have their usage and no text."""
    if not (paid := [spend for spend in spends if spend and (spend.tokens or spend.unmetered_calls)]):
        return
    path = rollouts / f"{rollouts.name}-judge"
    rollouts.mkdir(parents=True, exist_ok=True)
    writer = SessionWriter(path, Meta(origin="fork", title="The judge's calls", cwd=relative_folder(project, path)))
    for step, spend in enumerate(paid):
        usage = Usage(
            input_tokens=spend.input_tokens,
            output_tokens=spend.output_tokens,
            cost_usd=spend.cost_usd,
            cache_read_tokens=spend.cache_read_tokens,
            cache_write_tokens=spend.cache_write_tokens,
        )
        writer.append(ModelCall(step=step, began=2 * step, ended=2 * step + 1, reply=Reply(model=model, usage=usage)))
    writer.finish()
    writer.close()
