"""A coding agent's day of work: a repository to work in, and a scripted model that tells the agent what to do."""

import re
import subprocess
import sys

from agentrewind.plugin import Reply, ToolRequest
from support.upstream import prompt_of

TASK = "Make the tests pass"
SUB_TASK = "Write the summary file"
LAST_WORDS = "The day is over."
RUN_TESTS = f"{sys.executable} -m pytest -q test_calc.py"
BUG, FIX, WRONG_FIX, OTHER_FIX = "return a - b", "return (a + b)", "return abs(a * b)", "return sum((a, b))"
"""They differ in length, because Python keeps the bytecode of a file that has the same size and second."""
COMMITTED = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    "calc.py": f"def add(a, b):\n    {BUG}\n",
    "test_calc.py": (
        "import os\n\nfrom calc import add\n\n\n"
        "def test_add():\n    assert add(2, 3) == 5 and 'BROKEN_MACHINE' not in os.environ\n"
    ),
    "README.md": "A draft of a calculator.\n",
}


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True, text=True).stdout


def make_repository(folder):
    """It has a failing test, an uncommitted line and an untracked file."""
    for name, text in COMMITTED.items():
        (folder / name).write_text(text)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Tester")
    git(folder, "config", "user.email", "tester@example.test")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    leave_unfinished_work(folder)


def leave_unfinished_work(folder):
    (folder / "README.md").write_text(COMMITTED["README.md"] + "An uncommitted line.\n")
    (folder / "scratch.txt").write_text("Only here.\n")


class Model:
    """An `answer` for an Upstream. Like a real model, it knows only what the request says.

    Its edit is `fix`, unless the user says "Try `CODE`".
    """

    def __init__(self, agent, fix=FIX):
        self.agent = agent
        self.fix = fix

    def __call__(self, request):
        prompt = prompt_of(request)
        if not prompt.tools:
            return "A day of work"
        texts = [message.content for message in prompt.messages]
        is_sub_agent = not any(TASK in text for text in texts)
        folder = re.search(self.agent.folder_pattern, "\n".join(texts))[1]
        turns = self._sub_task() if is_sub_agent else self._day(folder, "\n".join(texts))
        done = sum(bool(message.tool_calls) for message in prompt.messages)
        if done >= len(turns):
            return "The summary is written." if is_sub_agent else LAST_WORDS
        name, args = turns[done]()
        call = ToolRequest(id=f"call_{'sub' if is_sub_agent else 'main'}_{done}", name=name, args=args)
        return self.agent.answer(request, Reply(tool_calls=[call]))

    def _day(self, folder, history):
        agent, advice = self.agent, re.search(r"Try `(return .+?)`", history)
        return [
            lambda: agent.shell("ls -la"),
            lambda: agent.shell(RUN_TESTS),
            lambda: agent.read(f"{folder}/calc.py"),
            lambda: agent.edit(f"{folder}/calc.py", f"    {BUG}", f"    {advice[1] if advice else self.fix}"),
            lambda: agent.write(f"{folder}/CHANGES.md", "Fixed the sum.\n"),
            lambda: agent.shell("sed -i s/draft/sketch/ README.md"),
            lambda: agent.shell("rm scratch.txt"),
            lambda: agent.shell("git commit -m Reword README.md"),
            lambda: agent.shell("git revert --no-edit " + re.search(r"\[main (\w+)\] Reword", history)[1]),
            *(lambda call=call: call for call in agent.delegate(SUB_TASK)),
            lambda: agent.shell(RUN_TESTS),
            *(lambda call=call: call for call in agent.last_calls),
        ]

    def _sub_task(self):
        calls = [self.agent.shell("echo Done. > SUMMARY.md && git log --oneline"), *self.agent.hand_back]
        return [lambda call=call: call for call in calls]
