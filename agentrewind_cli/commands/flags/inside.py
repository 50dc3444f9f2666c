"""Helpers for the commands that a program calls inside a run. Those start often, so this imports little."""

import json
from typing import Any
from urllib.parse import quote

import click

from agentrewind_cli.errors import RewindError

lane_option = click.option("--lane", default="", metavar="NAME", help="Name this line of concurrent work.")


def lane_headers(lane: str) -> dict[str, str]:
    return {"x-agentrewind-lane": quote(lane, errors="replace")} if lane else {}


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RewindError(f"{what} is not JSON: {error}.", """Give one JSON value, such as '{"total": 5}'.""") from None
