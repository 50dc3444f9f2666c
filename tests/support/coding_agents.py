"""The real coding agents: how to install and start each one, and how a model spells a call of its tools."""

import json

from support.installs import node_packages, python_with
from support.upstream import in_wire_format
from support.working_day import LAST_WORDS

KEY = "sk-test-0123456789abcdefghijklmn"


class Agent:
    package: str
    program: str
    flags: tuple[str, ...]
    """The task follows them."""
    key_variable: str
    folder_pattern: str
    """Where a prompt names the working folder."""
    settings = {}
    """The files that it needs in the home folder."""
    hand_back = ()
    """The calls with which a sub-agent must end."""
    last_calls = ()
    """The calls with which the agent itself must end."""

    def command(self, task, *flags):
        programs = python_with(self.package).parent if "==" in self.package else node_packages(self.package) / ".bin"
        return [programs / self.program, *self.flags[:-1], *flags, self.flags[-1], task]

    def move_into(self, home):
        for name, text in self.settings.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)

    def answer(self, request, reply):
        return reply


class ClaudeCode(Agent):
    package, program, key_variable = "@anthropic-ai/claude-code@2.1.358", "claude", "ANTHROPIC_API_KEY"
    flags = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash", "--print")
    folder_pattern = r"[Ww]orking directory: (\S+)"

    def shell(self, command):
        return "Bash", {"command": command}

    def read(self, path):
        return "Read", {"file_path": path}

    def edit(self, path, old, new):
        return "Edit", {"file_path": path, "old_string": old, "new_string": new}

    def write(self, path, text):
        return "Write", {"file_path": path, "content": text}

    def delegate(self, task):
        return [("Agent", {"description": "Summary", "prompt": task, "run_in_background": False})]


class Codex(Agent):
    """Its default model calls every other tool from JavaScript."""

    package, program, key_variable = "@openai/codex@0.177.3", "codex", "CODEX_API_KEY"
    flags = ("exec", "--sandbox", "danger-full-access", "--skip-git-repo-check")
    folder_pattern = r"<cwd>(.+?)</cwd>"

    def shell(self, command):
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}));"

    def read(self, path):
        return self.shell(f"cat {path}")

    def edit(self, path, old, new):
        return self._patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}\n")

    def write(self, path, text):
        return self._patch(f"*** Add File: {path}\n+{text}")

    def delegate(self, task):
        spawn = {"task_name": "summary", "message": task, "fork_turns": "none"}
        return [("spawn_agent", spawn), ("wait_agent", {"timeout_ms": 120_000})]

    def _patch(self, body):
        patch = json.dumps(f"*** Begin Patch\n{body}*** End Patch")
        return "exec", f"const patch = {patch};\ntext(await tools.apply_patch(patch));"

    def answer(self, request, reply):
        """The tools for sub-agents are in a namespace, which a Reply cannot express."""
        answer = in_wire_format(request, reply)
        for name in b'"name":"spawn_agent"', b'"name":"wait_agent"':
            answer.body = [frame.replace(name, b'"namespace":"collaboration",' + name) for frame in answer.body]
        return answer


class GeminiCli(Agent):
    package, program, key_variable = "@google/gemini-cli@0.72.0", "gemini", "GEMINI_API_KEY"
    flags = ("--yolo", "--skip-trust", "--model", "gemini-2.5-pro", "--prompt")
    folder_pattern = r"Workspace Directories:\*\*\s+- (\S+)"
    settings = {".gemini/settings.json": '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
    hand_back = (("complete_task", {"result": {"response": "The summary is written."}}),)

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": path}

    def edit(self, path, old, new):
        return "replace", {"file_path": path, "instruction": "Fix it.", "old_string": old, "new_string": new}

    def write(self, path, text):
        return "write_file", {"file_path": path, "content": text}

    def delegate(self, task):
        return [("invoke_agent", {"agent_name": "generalist", "prompt": task})]

    def answer(self, request, reply):
        """Google's API gives a call no id, so the agent makes one from the clock."""
        reply.tool_calls[0].id = ""
        return reply


class OpenCode(Agent):
    package, program, key_variable = "opencode-ai@1.19.5", "opencode", "ANTHROPIC_API_KEY"
    flags = ("run", "--model=anthropic/claude-sonnet-4-5")
    folder_pattern = r"Working directory: (\S+)"

    def shell(self, command):
        return "bash", {"command": command}

    def read(self, path):
        return "read", {"filePath": path}

    def edit(self, path, old, new):
        return "edit", {"filePath": path, "oldString": old, "newString": new}

    def write(self, path, text):
        return "write", {"filePath": path, "content": text}

    def delegate(self, task):
        return [("task", {"description": "Summary", "prompt": task, "subagent_type": "general"})]


class MiniSweAgent(Agent):
    """It has only a shell, and no sub-agents."""

    package, program, key_variable = "mini-swe-agent==2.4.6", "mini", "OPENAI_API_KEY"
    flags = ("--yolo", "--exit-immediately", "--model", "openai/gpt-4o", "--task")
    folder_pattern = r"(\.)"
    settings = {".config/mini-swe-agent/.env": "MSWEA_CONFIGURED=true\nMSWEA_COST_TRACKING=ignore_errors\n"}
    last_calls = (("bash", {"command": f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo '{LAST_WORDS}'"}),)

    def shell(self, command):
        return "bash", {"command": command}

    def read(self, path):
        return self.shell(f"cat {path}")

    def edit(self, path, old, new):
        return self.shell(f"grep -q '{old}' {path} && sed -i 's/{old}/{new}/' {path}")

    def write(self, path, text):
        return self.shell(f"printf '{text}' > {path}")

    def delegate(self, task):
        return [self.shell("echo Done. > SUMMARY.md")]


class Aider(Agent):
    package, program, key_variable = "aider-chat==0.86.2", "aider", "OPENAI_API_KEY"
    flags = ("--yes-always", "--no-pretty", "--model", "gpt-4o", "--message")


AGENTS = {"claude": ClaudeCode(), "codex": Codex(), "gemini": GeminiCli(), "opencode": OpenCode()}
