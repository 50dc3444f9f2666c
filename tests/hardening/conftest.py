import pytest

from support.in_process import InProcess


@pytest.fixture
def arw(cli, capfd):
    return InProcess(cli.folder, capfd)
