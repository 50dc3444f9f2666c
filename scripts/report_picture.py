"""Writes docs/images/report.png: the HTML report of an invented run. It needs Chromium on the PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from agentrewind_cli.session.events import Event, Failure, FileChange, Message, ModelCall, Reply, ToolCall, Usage
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.writer import SessionWriter

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"
START = 1_767_261_600_000
TASK = "Fix the rounding of partial refunds"
DIFF = """\
@@ -41,4 +41,5 @@
 def refund(order, share):
-    cents = int(order.cents * share)
+    exact = order.cents * Decimal(share)
+    cents = exact.quantize(1, ROUND_HALF_EVEN)
     return Refund(order.id, cents)
"""


def model(text: str, tokens: int) -> ModelCall:
    usage = Usage(input_tokens=tokens, output_tokens=tokens // 40)
    return ModelCall(reply=Reply(text=text, model="gpt-4o", usage=usage))


def shell(command: str, result: str, **fields: Any) -> ToolCall:
    return ToolCall(name="bash", args={"command": command}, result=result, **fields)


def story() -> list[tuple[float, float, str, Event]]:
    """Each event with its start and its length in seconds, and its lane."""
    change = FileChange(path="billing/refunds.py", action="edit", diff=DIFF)
    return [
        (0, 0, "0", Message(role="user", text=f"{TASK}.")),
        (0.2, 2.4, "0", model("I will run the tests and look for other callers.", 3100)),
        (2.7, 5.8, "0", shell("pytest tests/test_refunds.py", "1 failed", error=Failure(message="1 failed"))),
        (2.9, 1.9, "research", model("Searching for callers of refund().", 1800)),
        (4.9, 1.1, "research", shell("grep -rn 'refund(' billing", "billing/api.py:88")),
        (6.1, 3.3, "research", model("Only billing/api.py calls it.", 2300)),
        (9.5, 3.6, "0", model("int() drops the half cent. I will round instead.", 5200)),
        (13.2, 0.3, "0", ToolCall(name="edit", changes=[change], result="Edited billing/refunds.py.")),
        (13.6, 1.7, "0", model("The cached fixtures hold the old amounts.", 5900)),
        (15.4, 0.4, "0", shell("rm -r tests/cache", "")),
        (15.9, 5.2, "0", shell("pytest", "48 passed")),
        (21.2, 2.6, "0", model("Refunds now round to the nearest cent. All 48 tests pass.", 6400)),
    ]


def write_session(path: Path) -> None:
    writer = SessionWriter(path, Meta(title=TASK))
    for step, (start, seconds, lane, event) in enumerate(story()):
        event.step, event.began, event.ended, event.lane = step, 2 * step, 2 * step + 1, lane
        event.time, event.duration_ms = START + 1000 * start, 1000 * seconds or None
        writer.append(event)
    writer.finish()


def main() -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        sys.exit("Install Chromium first.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        env = {"HOME": folder, "PATH": os.defpath}
        write_session(Path(folder, "refunds"))
        command = [sys.executable, "-m", "agentrewind_cli", "report", "./refunds", "--out", "report.html"]
        subprocess.run(command, cwd=folder, env=env, check=True)
        browser = playwright.chromium.launch(executable_path=chromium, env=dict(env))
        page = browser.new_page(viewport={"width": 1180, "height": 590})
        page.goto(f"{Path(folder, 'report.html').as_uri()}#step=7")
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
