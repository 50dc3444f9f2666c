import pytest

from support.workshop import Workshop


@pytest.fixture
def work(cli):
    return Workshop(cli.folder)
