import pytest

from support.in_process import InProcess


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return InProcess(tmp_path, capfd)
