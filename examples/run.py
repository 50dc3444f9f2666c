"""Records an example against a scripted provider, then replays it with that provider gone.

Usage: python examples/run.py support_agent.py
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from scripted_provider import scripted_provider

FOLDER = Path(__file__).parent
RUNNERS = {".py": sys.executable, ".sh": "sh", ".mjs": "node"}
NOT_EXAMPLES = ("run.py", "scripted_provider.py")
DUMMY_SECRETS = {
    "OPENAI_API_KEY": "not-a-real-key",
    "ANTHROPIC_API_KEY": "not-a-real-key",
    "OPENROUTER_API_KEY": "not-a-real-key",
    "BILLING_TOKEN": "bill-7f3a9c1e5d2b8046",
}


def agentrewind(*arguments: str, variables: dict[str, str]) -> None:
    print(f"\n$ agentrewind {shlex.join(arguments)}", flush=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environ = os.environ | variables | {"PATH": path}
    if status := subprocess.call([sys.executable, "-m", "agentrewind_cli", *arguments], env=environ):
        sys.exit(status)


def main() -> None:
    examples = {
        path.stem: path for path in FOLDER.iterdir() if path.suffix in RUNNERS and path.name not in NOT_EXAMPLES
    }
    if len(sys.argv) != 2 or (name := Path(sys.argv[1]).stem) not in examples:
        print(f"Name one example: {', '.join(sorted(examples))}.", file=sys.stderr)
        sys.exit(2)
    command = [RUNNERS[examples[name].suffix], os.path.relpath(examples[name])]
    with scripted_provider() as url:
        urls = {"OPENAI_BASE_URL": f"{url}/v1", "OPENROUTER_BASE_URL": f"{url}/api/v1", "ANTHROPIC_BASE_URL": url}
        agentrewind("record", "--id", name, "--force", "--", *command, variables=urls | DUMMY_SECRETS)
    agentrewind("replay", name, variables={})
    agentrewind("inspect", name, variables={})


if __name__ == "__main__":
    main()
