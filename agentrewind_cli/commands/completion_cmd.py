import contextlib
from collections.abc import Sequence
from itertools import islice
from os.path import expanduser

import click

from agentrewind_cli.commands.table import ALIASES, SUMMARIES, load_command
from agentrewind_cli.errors import RewindError
from agentrewind_cli.resources import data_folder

SCRIPTS = {"bash": "agentrewind.bash", "zsh": "_agentrewind", "fish": "agentrewind.fish"}
_MOST_EVENTS = 20_000


@click.command("completion")
@click.argument("shell", type=click.Choice(list(SCRIPTS)))
@click.argument("words", nargs=-1, metavar="")
@click.option("--values", type=click.Choice(["sessions", "sites", "checkpoints", "breaks"]), hidden=True)
def command(shell: str, words: tuple[str, ...], values: str | None) -> None:
    """Print the script that completes commands, flags, session ids and sites.

    \b
    bash, in ~/.bashrc:                eval "$(agentrewind completion bash)"
    zsh, in ~/.zshrc after compinit:   eval "$(agentrewind completion zsh)"
    fish, in config.fish:              agentrewind completion fish | source
    """
    if values is None:
        if words:
            raise click.UsageError(f"Got an unexpected extra argument ({words[0]}).")
        print((data_folder("completions") / SCRIPTS[shell]).read_text("utf-8"), end="")
        return
    # The completion scripts pass --values and the words typed so far. After an error, nothing is completed.
    with contextlib.suppress(RewindError, OSError, click.ClickException):
        for value in dict.fromkeys(_values(values, words)):
            if value and value.isprintable():
                print(value)


def _values(kind: str, words: Sequence[str]) -> list[str]:
    from agentrewind_cli.session.events import Checkpoint
    from agentrewind_cli.store.folder import Store
    from agentrewind_cli.store.selectors import LATEST, SessionFinder

    if kind == "sessions":
        names = [path.name for path in Store.find(_store_in(words)).session_paths()]
        return [*names, LATEST] if names else []
    # Use no loaders and no URL, because pressing Tab must not scan logs or reach the network.
    selector = _selector_in(words)
    events = () if "://" in selector else SessionFinder(Store.find(_store_in(words))).one(selector or LATEST).events()
    steps = [event for event in islice(events, _MOST_EVENTS) if event.numbered]
    if kind == "breaks":
        from agentrewind_cli.explore.debug.stops import boundaries, names_of

        return [name for event in boundaries(steps) for name in names_of(event)]
    if kind == "checkpoints":
        return [event.name for event in steps if isinstance(event, Checkpoint)]
    return [event.site for event in steps]


def _store_in(words: Sequence[str]) -> str | None:
    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--store=") else [word])]
    return expanduser(parts[parts.index("--store") + 1]) if "--store" in parts[:-1] else None


def _selector_in(words: Sequence[str]) -> str:
    name = ALIASES.get(words[0], words[0]) if words else ""
    if name not in SUMMARIES:
        return name  # This is the shorthand `agentrewind FILE`.
    typed = list(words[1 : -1 if words[-1].startswith("-") else None])  # The last flag has no value yet.
    context = load_command(name).make_context(name, typed, resilient_parsing=True, ignore_unknown_options=True)
    selector = context.params.get("selector")
    return selector if isinstance(selector, str) else ""
