from pathlib import Path

import click
from msgspec import Struct

from agentrewind_cli.analysis.diff.ignore_rules import learn_noise
from agentrewind_cli.commands.flags.sessions import json_option, open_selected, store_option
from agentrewind_cli.config.file import CONFIG_FILE, add_ignore_rules, find_config, load_config
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.shapes import Shapes
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.views.terminal import count_of, print_json, print_table, say

_NAMED = 5


class IgnoreRules(Struct):
    """`unexplained` are the paths at which the recordings given to --learn differ in more than noise."""

    file: str
    paths: list[str]
    masks: list[str]
    tools: list[str]
    unexplained: list[str]


@click.command("ignore")
@click.option("--path", "paths", metavar="JSONPATH", multiple=True, help="Leave this field out of the comparison.")
@click.option(
    "--mask",
    "masks",
    metavar="uuid|time|tmp|cwd|REGEX",
    multiple=True,
    help="Let such values change. The replayed answers then use the new values.",
)
@click.option(
    "--tool",
    "tools",
    metavar="NAME",
    multiple=True,
    help="Let this tool's output change. Its success and the files that it leaves are checked instead.",
)
@click.option("--learn", nargs=2, metavar="A B", help="Add the rules that explain how two recordings differ.")
@store_option
@json_option
def command(
    paths: tuple[str, ...],
    masks: tuple[str, ...],
    tools: tuple[str, ...],
    learn: tuple[str, str] | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Declare noise that should not count as drift, in agentrewind.toml. With no option, list the rules."""
    if "" in masks:
        raise RewindError("A mask is empty.", "Give uuid, time, tmp, cwd or a regular expression.")
    if not all(map(str.strip, tools)):
        raise RewindError("A tool's name is empty.", "Give the name that `agentrewind inspect` shows.")
    file, rules = find_config() or Path.cwd() / CONFIG_FILE, load_config().ignore
    noise, unexplained = Noise(paths=paths, masks=masks, tools=tools), []
    Shapes(installed(), noise)  # Refuses a bad rule before it is saved.
    if learn:
        first, second = (open_selected(selector, store) for selector in learn)
        proposal = learn_noise(first, second, rules.noise + noise, installed())
        noise += proposal.noise
        unexplained = list(dict.fromkeys(difference.path for difference in proposal.unexplained))
    added = len({*noise.paths} - {*rules.paths}) + len({*noise.masks} - {*rules.masks})
    added += len({*tools} - {*rules.tools})
    if added:
        rules = add_ignore_rules(file, noise)
    if paths or masks or tools or learn:
        say(f"Added {count_of(added, 'rule')} to {file}." if added else "There is no new rule to add.")
    if unexplained:
        fields = count_of(len(unexplained), "field")
        say(f"Left alone, because it does not look like noise: {fields}, such as {', '.join(unexplained[:_NAMED])}.")
    if as_json:
        print_json(IgnoreRules(str(file), rules.paths, rules.masks, rules.tools, unexplained))
    else:
        kinds = {"path": rules.paths, "mask": rules.masks, "tool": rules.tools}
        print_table(["kind", "rule"], [(kind, rule) for kind, of_kind in kinds.items() for rule in of_kind])
