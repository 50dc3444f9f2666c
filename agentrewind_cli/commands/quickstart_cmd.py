import os
from pathlib import Path

import click

from agentrewind_cli.commands.starters import Starter, javascript_client, skill
from agentrewind_cli.commands.starters.agent import MANAGERS, PROVIDERS, SUFFIXES, language_of, provider_agent
from agentrewind_cli.commands.starters.plugin import PLUGIN_KINDS, plugin_package
from agentrewind_cli.errors import RewindError
from agentrewind_cli.views.terminal import plain, say

_OTHER_KINDS = {"client": javascript_client, "skill": skill}
"""These starters are not agents. They need no option except --out."""


@click.command("quickstart")
@click.argument("kind", type=click.Choice([*PROVIDERS, *_OTHER_KINDS, "plugin"]), default="openai", metavar="[KIND]")
@click.option("--kind", "plugin_kind", type=click.Choice(PLUGIN_KINDS), help="The kind of plugin.  [default: codec]")
@click.option("--lang", type=click.Choice(list(SUFFIXES)), help="[default: by the extension of --out, else python]")
@click.option(
    "--format", "form", type=click.Choice(["markdown", "ts"]), help="Print a Markdown page. `ts` means --lang ts."
)
@click.option("--manager", type=click.Choice(list(MANAGERS)), default="npm", help="The tool that installs the SDK.")
@click.option("--out", type=click.Path(path_type=Path), metavar="PATH", help="Write it here instead of printing it.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
def command(
    kind: str, plugin_kind: str | None, lang: str | None, form: str | None, manager: str, out: Path | None, force: bool
) -> None:
    """Print a starter that runs as written.

    \b
    KIND is one of:
      openai, openai-compatible, openrouter, anthropic, gemini
                 An agent that needs only that provider's SDK.  [default: openai]
      client     The JavaScript client. With --out FOLDER, its types too.
      plugin     A package with a codec or a loader, and its tests. Needs --out FOLDER.
      skill      A SKILL.md that teaches a coding agent to use agentrewind.
    """
    if plugin_kind and kind != "plugin":
        raise RewindError("--kind is for plugins.", f"Run `agentrewind quickstart plugin --kind {plugin_kind}`.")
    if kind in (*_OTHER_KINDS, "plugin"):
        if lang or form:
            raise RewindError(f"quickstart {kind} has only one form.", "Leave out --lang and --format.")
        starter = plugin_package(plugin_kind or "codec", out) if kind == "plugin" else _OTHER_KINDS[kind](out)
    elif form == "markdown":
        language = lang or "python"
        starter = _as_page(provider_agent(kind, language, None, manager), language, out)
    elif lang and form and lang != form:
        raise RewindError(f"--lang {lang} and --format {form} ask for different languages.", "Give one of them.")
    else:
        starter = provider_agent(kind, lang or form or language_of(out) or "python", out, manager)
    if out is None:
        print(next(iter(starter.files.values())), end="")
    else:
        _write(starter, force=force)


def _as_page(starter: Starter, language: str, out: Path | None) -> Starter:
    [(path, code)] = starter.files.items()
    steps = "\n".join(starter.next_steps)
    page = f"Save this as `{path}`:\n\n```{language}\n{code}```\n\nThen:\n\n```sh\n{steps}\n```\n"
    return Starter({out or Path(): f"# agentrewind quickstart\n\n{page}"}, [])


def _write(starter: Starter, *, force: bool) -> None:
    for path in starter.files:
        if path.is_dir():
            raise RewindError(f"{path} is a folder.", "Give --out the name of a file.")
        if path.parent.is_file():
            raise RewindError(f"{path.parent} is not a folder.", "Choose another --out.")
        if os.path.lexists(path) and not force:
            raise RewindError(f"{path} already exists.", "Choose another --out, or pass --force.")
    for path, text in starter.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "surrogateescape", newline="\n")
        if text.startswith("#!"):
            path.chmod(path.stat().st_mode | 0o100)
    heading = " Next:" if starter.next_steps else ""
    say(f"Wrote {', '.join(map(str, starter.files))}.{heading}")
    for step in starter.next_steps:
        click.echo(f"  {plain(step)}", err=True)
