import pytest

from support.workshop import Workshop


@pytest.fixture
def work(cli, monkeypatch):
    """The test and its commands run in the project, as a user would."""
    workshop = Workshop(cli.folder)
    cli.folder = workshop.root
    monkeypatch.chdir(workshop.root)
    return workshop
