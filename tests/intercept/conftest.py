import pytest

from support.network import Network


@pytest.fixture
def network(cli, tmp_path_factory):
    """Whatever `cli` or its program sends to another host ends at `network.upstream`, on loopback."""
    network = Network(tmp_path_factory.mktemp("network"))
    cli.env |= network.env
    yield network
    network.stop()
