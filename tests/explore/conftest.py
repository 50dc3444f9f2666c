import pytest

from support.in_process import InProcess


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """These tests start many programs, so the command itself runs in this process."""
    monkeypatch.chdir(tmp_path)
    return InProcess(tmp_path, capfd)
