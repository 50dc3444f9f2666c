"""What `doctor` says about this machine, and what happens if a sandbox does not start."""

import sys
from pathlib import Path

import pytest

from agentrewind_cli.program.sandbox import probe
from support.fixtures.isolation import with_bwrap


def test_doctor_names_the_level_even_without_a_store(cli, level):
    assert cli.json("doctor", status=2)["isolation"]["level"] == level


@pytest.mark.slow
def test_doctor_says_how_to_get_a_sandbox(cli):
    cli("record", "--id", "run", "--", "true")
    without = {"PATH": Path(sys.executable).parent}

    assert "`copy`: bubblewrap is not installed" in cli("doctor", env=without).stdout
    assert "apt install bubblewrap" in cli.json("doctor", "run", env=without)["isolation"]["reason"]


@pytest.mark.parametrize(
    ("script", "machine", "reason"),
    [
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "apparmor", "AppArmor"),
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "container", "seccomp=unconfined"),
        ("echo 'bwrap: odd' >&2; exit 1", "container", "(bwrap: odd)"),
        ("exec sleep 60", "slow", "did not finish"),
    ],
)
def test_the_reason_fits_the_machine(cli, monkeypatch, script, machine, reason):
    with_bwrap(cli, cli.folder, script)
    (cli.folder / machine).write_text("1\n")
    monkeypatch.setenv("PATH", cli.env["PATH"])
    monkeypatch.setattr(probe, "_APPARMOR_SETTING", "apparmor")
    monkeypatch.setattr(probe, "_CONTAINER_MARKS", ["container"])
    if machine == "slow":
        monkeypatch.setattr(probe, "_TIME_LIMIT_S", 0.05)

    assert reason in probe.why_no_sandbox() and not probe.has_overlays()


@pytest.mark.slow
def test_a_sandbox_that_fails_runs_nothing(cli, in_sandbox, tmp_path_factory):
    cli("record", "--id", "run", "--", "echo", "ran")
    failing = 'case "$*" in *first_process*) echo "bwrap: no room" >&2; exit 1 ;; esac\nexec {bwrap} "$@"'
    with_bwrap(cli, tmp_path_factory.mktemp("failing"), failing)

    result = cli("replay", "run", "--isolation", "sandbox", status=2)

    assert "The sandbox did not start: bwrap: no room." in result.stderr and result.stdout == ""
