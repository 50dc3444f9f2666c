"""rclone's S3 server, on loopback."""

import os
import shutil

import pytest

from support.agents import record
from support.installs import program

pytestmark = pytest.mark.slow
URL = "s3://runs/nightly/run.tar.zst"


@pytest.fixture
def bucket(cli, upstream, extras, daemons, tmp_path_factory):
    """The folder behind s3://runs."""
    (folder := tmp_path_factory.mktemp("s3") / "runs").mkdir()
    serve = [program("rclone"), "serve", "s3", folder.parent, "--auth-key", "dummy,dummy-secret", "--dir-cache-time=0"]
    port = daemons.serve(lambda port: [*serve, "--addr", f"127.0.0.1:{port}"])
    cli.env |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    record(cli, "print(ask('Hi')); open('ran', 'w').close()")
    os.remove("ran")
    return folder


def test_a_bundle_goes_to_a_bucket_and_back(cli, bucket):
    cli("pack", "run", "local.tar.zst")

    assert cli.json("pack", "run", URL)["path"] == URL
    assert (bucket / "nightly" / "run.tar.zst").read_bytes() == (cli.folder / "local.tar.zst").read_bytes()
    assert cli.json("inspect", URL)[0]["text"] == "answer 1"
    assert cli("replay", URL, "--trust").stdout == "answer 1\n"
    assert [each["path"] for each in cli.json("verify", "s3://runs/nightly/", "--trust")["sessions"]] == [URL]
    cli("unpack", URL, "copy")
    assert cli.json("doctor", "copy")["ok"]


def test_nothing_is_overwritten_and_errors_are_plain(cli, bucket):
    record(cli, "ask('Bye')", id="other")
    cli("pack", "run", URL)

    assert f"{URL} already exists" in cli("pack", "other", URL, status=2).stderr
    cli("pack", "other", URL, "--force")
    assert "does not exist" in cli("inspect", "s3://runs/absent", status=2).stderr
    assert "credentials" in cli("inspect", URL, env={"AWS_SECRET_ACCESS_KEY": "wrong"}, status=2).stderr


def test_a_store_in_a_bucket_is_a_strangers(cli, bucket):
    shutil.copytree(cli.store, bucket / "store")

    assert "--trust" in cli("replay", "s3://runs/store/run", status=2).stderr
    assert not os.path.exists("ran")
    assert cli.json("verify", "s3://runs/store", "--trust")["ok"]
