"""A small agent for each provider and language, made from the templates in agents/."""

import shlex
from pathlib import Path
from string import Template
from typing import NamedTuple

from agentrewind_cli.commands.starters import FOLDER, Starter


class Service(NamedTuple):
    api: str
    prefix: str
    """The names of the provider's variables begin with this."""
    model: str
    base_url: str = ""
    """This is empty if only the user knows the address."""


class Sdk(NamedTuple):
    python: str
    npm: str
    export: str
    """What the npm package exports, written as in a destructuring, such as `default: OpenAI`."""


PROVIDERS = {
    "openai": Service("openai", "OPENAI", "gpt-4o-mini", "https://api.openai.com/v1"),
    "openai-compatible": Service("openai", "COMPATIBLE", "llama3.2"),
    "openrouter": Service("openai", "OPENROUTER", "openai/gpt-4o-mini", "https://openrouter.ai/api/v1"),
    "anthropic": Service("anthropic", "ANTHROPIC", "claude-haiku-4-5", "https://api.anthropic.com"),
    "gemini": Service("gemini", "GEMINI", "gemini-2.5-flash", "https://generativelanguage.googleapis.com"),
}
SUFFIXES = {"python": (".py",), "js": (".mjs", ".js", ".cjs"), "ts": (".ts", ".mts", ".cts"), "shell": (".sh", ".bash")}
MANAGERS = {"npm": "npm install", "pnpm": "pnpm add", "yarn": "yarn add", "bun": "bun add"}

_SDKS = {
    "openai": Sdk("openai", "openai", "default: OpenAI"),
    "anthropic": Sdk("anthropic", "@anthropic-ai/sdk", "default: Anthropic"),
    "gemini": Sdk("google-genai", "@google/genai", "GoogleGenAI"),
}
_RUNNERS = {"python": "python", "js": "node", "ts": "npx tsx", "shell": "sh"}


class _Template(Template):
    delimiter = "@@"  # All three languages have their own uses for `$` and braces.


def language_of(out: Path | None) -> str | None:
    return next((name for name, suffixes in SUFFIXES.items() if out and out.suffix.lower() in suffixes), None)


def provider_agent(provider: str, language: str, out: Path | None, manager: str) -> Starter:
    service = PROVIDERS[provider]
    path = out or Path("agent" + SUFFIXES[language][0])
    steps = _steps(service, language, path, manager)
    comment = "//" if language in ("js", "ts") else "#"
    template = FOLDER / "agents" / f"{service.api}.{'js' if language == 'ts' else language}.txt"
    text = _Template(template.read_text("utf-8")).substitute(
        service._asdict(),
        **_settings(service, language),
        **_imports(_SDKS[service.api], language, path),
        steps="\n".join(f"{comment}   {line}" for step in steps for line in step.splitlines()),
        string=": string" if language == "ts" else "",
    )
    return Starter({path: text}, steps)


def _steps(service: Service, language: str, path: Path, manager: str) -> list[str]:
    sdk = _SDKS[service.api]
    install = {
        "python": [f"pip install {sdk.python}"],
        "js": [f"{MANAGERS[manager]} {sdk.npm}"],
        "ts": [f"{MANAGERS[manager]} {sdk.npm} tsx"],
        "shell": [],
    }[language]
    address = f"{service.prefix}_BASE_URL=http://localhost:11434/v1 {service.prefix}_MODEL={service.model} "
    return [
        *install,
        f"export {'' if service.base_url else address}{service.prefix}_API_KEY=...",
        f"agentrewind record --id first -- {_RUNNERS[language]} {shlex.quote(str(path))}",
        "agentrewind replay first",
        "agentrewind inspect first",
        'agentrewind fork first --site reply --system "Answer in French."',
    ]


def _settings(service: Service, language: str) -> dict[str, str]:
    """Returns code for the address and the key. The user's own host has no default address, and may need no key."""
    url, key = f"{service.prefix}_BASE_URL", f"{service.prefix}_API_KEY"
    optional, required = {
        "python": ('os.environ.get("{}", "{}")', 'os.environ["{}"]'),
        "shell": ("${{{}:-{}}}", "${{{}:?is not set}}"),
    }.get(language, ('process.env.{} ?? "{}"', 'required("{}")'))
    if service.base_url:
        return {"url": optional.format(url, service.base_url), "key": required.format(key)}
    return {"url": required.format(url), "key": optional.format(key, "unused")}


def _imports(sdk: Sdk, language: str, path: Path) -> dict[str, str]:
    """A .js file gets `await import()`, because it depends on package.json whether it may have an import statement."""
    if language == "js" and path.suffix != ".mjs":
        return {"statement": "", "expression": f'  const {{ {sdk.export} }} = await import("{sdk.npm}");\n'}
    name = sdk.export.removeprefix("default: ") if sdk.export.startswith("default: ") else f"{{ {sdk.export} }}"
    return {"statement": f'import {name} from "{sdk.npm}";\n\n', "expression": ""}
