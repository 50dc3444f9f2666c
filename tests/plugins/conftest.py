import pytest


@pytest.fixture
def install(cli):
    """Installs modules, given as source by name, as the plugins of a distribution called acme."""

    def install(**modules):
        site = cli.folder / "site"
        (info := site / "acme-1.dist-info").mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[agentrewind]\n" + "".join(f"{name} = {name}\n" for name in modules))
        for name, source in modules.items():
            (site / f"{name}.py").write_text(source)
        cli.env |= {"PYTHONPATH": site, "PYTHONDONTWRITEBYTECODE": "1"}
        return info

    return install
