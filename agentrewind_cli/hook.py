"""What a coding agent's hook runs: `python -m agentrewind_cli.hook AGENT MOMENT [FIELD=KEY...]`.

Users' settings hold this command, so its name and its arguments must keep working. It runs twice for each tool call, so
it imports neither click nor a plugin. It prints nothing and exits with 0, whatever happens.
"""

import gc
import os
import sys

RERUN_VARIABLE = "AGENTREWIND_RERUN"


def main() -> None:
    gc.disable()
    # msgspec does without this package, whose import would take a tenth of the time.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    from agentrewind_cli import clock

    fired = clock.now_ns()
    payload = sys.stdin.buffer.read()
    from agentrewind_cli.workspace.hooks.marking import mark

    # A replay inside the user's own process has no scratch copy, and only the guard's variable shows it.
    is_rerun = os.environ.get(RERUN_VARIABLE) or os.environ.get("AGENTREWIND_GUARD", "").endswith(" sealed")
    if payload and not is_rerun:
        agent, moment, *keys = sys.argv[1:]
        mark(agent, moment, dict(key.split("=", 1) for key in keys), payload, fired)


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        if os.environ.get("AGENTREWIND_DEBUG"):
            raise
    os._exit(0)
