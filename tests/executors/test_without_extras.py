from importlib.util import find_spec

import pytest

from support.agents import record


@pytest.mark.skipif(bool(find_spec("distributed") or find_spec("s3fs")), reason="an extra is installed")
def test_a_missing_extra_is_named(cli, upstream):
    record(cli, "ask('Hi')")

    assert "agentrewind-cli[s3]" in cli("pack", "run", "s3://runs/run.tar.zst", status=2).stderr
    assert "agentrewind-cli[dask]" in cli("verify", "--executor", "dask://127.0.0.1:1", status=2).stderr
