"""Each way to install, in a clean environment outside the checkout."""

import shutil
import subprocess

import pytest

from support.installs import INSTALLER_ENV, ROOT, interpreter

pytestmark = pytest.mark.slow


def run(*command):
    subprocess.run(list(map(str, command)), env=INSTALLER_ENV, check=True)


@pytest.mark.parametrize(("way", "version"), [("wheel", "3.13"), ("git", "3.11"), ("offline", "3.11")])
def test_an_installed_copy_runs_the_demo(cli, tmp_path_factory, version, way):
    environment, wheels = tmp_path_factory.mktemp("environment"), tmp_path_factory.mktemp("wheels")
    run(interpreter(version), "-m", "venv", environment)
    pip = [environment / "bin" / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if way == "git":
        if not (shutil.which("git") and (ROOT / ".git").exists()):
            pytest.skip("this is not a git checkout")
        run(*pip, "install", f"git+{ROOT.as_uri()}")
    elif way == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        run(*pip, "install", *wheels.iterdir())
    else:
        run(*pip, "wheel", "--wheel-dir", wheels, ROOT)
        run(*pip, "--isolated", "install", "--no-index", "--find-links", wheels, "agentrewind-cli")
    cli.executable = environment / "bin" / "arw"

    assert "account manager" in cli("demo", "--dir", "demo").stdout
    assert cli.json("verify", cwd=cli.folder / "demo")["ok"]
    for shipped in (["completion", "bash"], ["quickstart", "skill"], ["quickstart", "client", "--out", "lib"]):
        cli(*shipped)
    cli("report", "demo", "--session", "refund", "--out", "report.html")
