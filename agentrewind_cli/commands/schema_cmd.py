import click

from agentrewind_cli.commands.flags.sessions import json_option
from agentrewind_cli.store.schemas import load_schema, schema_names
from agentrewind_cli.views.terminal import print_json


@click.command("schema")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Print the JSON Schema of a file or of a command's --json output. With no NAME, list them."""
    if name is not None:
        print_json(load_schema(name.removesuffix(".json")))
    elif as_json:
        print_json(schema_names())
    else:
        print("\n".join(schema_names()))
