"""The HTML file. It holds the data as JSON, and its security policy allows only its own style and script."""

import base64
import hashlib
import html
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.views.report.document import Document
from agentrewind_cli.views.terminal import one_line

_STYLES = ("theme", "frame", "steps", "views")
_SCRIPTS = (
    *("dom", "texts", "format", "parts", "list", "flow", "lanes", "steps"),
    *("conversation", "tools", "usage", "hints", "compare", "search", "header", "keys", "app"),
)
_SIGNATURE = b'<meta name="generator" content="agentrewind report">'


class Reported(JsonStruct, kw_only=True):
    """`sessions` has every session in the file, the rollouts of its searches included."""

    path: str
    bytes: int
    sessions: list[str]
    searches: list[str]


def page_of(document: Document) -> bytes:
    style = "".join(_asset(f"{name}.css") for name in _STYLES)
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    named = document.runs[: 2 if document.view == "compare" else 1]
    title = html.escape(one_line(" and ".join(run.id for run in named)))
    # With no `<` in it, no text can end the element that holds the data.
    data = jsonio.dumps(msgspec.to_builtins(document)).decode().replace("<", "\\u003c")
    page = Template(_asset("page.html")).substitute(policy=policy, title=title, style=style, script=script, data=data)
    return page.encode("utf-8", "backslashreplace")


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(300)


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
