"""Installs the peers once, and this checkout anew, each as its users would have it."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv-benchmarks"
AGENTREWIND = FOLDER / "ours" / "bin" / "agentrewind"
PEER_PROGRAMS = FOLDER / "peers" / "bin"
NODE_PROGRAMS = FOLDER / "node_modules" / ".bin"
PYTHON_PEERS = ("timefork==0.3.3", "vcrpy==9.4.2")
NODE_PEERS = ("@copilotkit/aimock@1.44", "ccusage@20.0.24")


def install() -> None:
    _pip("ours", "--constraint", ROOT / "constraints.txt", ROOT)
    if not (PEER_PROGRAMS / "timefork").exists():
        _pip("peers", *PYTHON_PEERS)
    if not (NODE_PROGRAMS / "ccusage").exists():
        _run("npm", "install", "--prefix", FOLDER, "--no-audit", "--no-fund", "--no-package-lock", *NODE_PEERS)


def langchain_python() -> Path:
    if not any(FOLDER.glob("langchain/lib/*/site-packages/langchain_openai")):
        _pip("langchain", "langchain", "langchain-openai")
    return FOLDER / "langchain" / "bin" / "python"


def _pip(name: str, *arguments: object) -> None:
    if not (python := FOLDER / name / "bin" / "python").exists():
        _run(sys.executable, "-m", "venv", FOLDER / name)
    _run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
