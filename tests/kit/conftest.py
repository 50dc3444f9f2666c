import pytest

from support.in_process import InProcess


@pytest.fixture
def here(tmp_path, monkeypatch, capfd):
    """As `cli`, in the test's own process."""
    monkeypatch.chdir(tmp_path)
    return InProcess(tmp_path, capfd)
