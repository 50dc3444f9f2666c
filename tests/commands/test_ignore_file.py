"""`ignore` adds to agentrewind.toml, and loses nothing that is in it."""

import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FILES = {
    "table": '# a\n[ignore] # b\n# c\npaths = [\n  "$.a", # d\n  # e\n] # f\n\n# g\n[record]\nenv = ["A"] # h\n',
    "dotted": '# a\nignore.paths = ["$.a"] # b\nrecord.entropy = true # c\n\n# d\n[replay]\nallow_hosts = []',
    "apart": 'ignore.paths = ["$.a"] # a\nrecord.entropy = true # b\nignore.masks = [] # c\n',
    "inline": '# a\nignore = { paths = ["$.a"] } # b\n',
    "quoted": "[ 'ignore' ]\r\n# a\r\npaths = ['$.a'] # b\r\n",
    "in a string": "# a\n[redaction]\npatterns = ['''\n[ignore]\n''']\n[ignore]\npaths = ['$.a'] # b",
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_comments_and_other_settings_stay(cli, text):
    file = Path("team.toml")
    file.write_bytes(text.encode())
    file.chmod(0o600)
    Path("agentrewind.toml").symlink_to(file)

    cli("ignore", "--path", "$.b", "--mask", r'id-\d+"')

    new = file.read_bytes().decode()
    assert tomllib.loads(new) == tomllib.loads(text) | {"ignore": {"paths": ["$.a", "$.b"], "masks": [r'id-\d+"']}}
    assert [part[:2] for part in new.split("#")[1:]] == [part[:2] for part in text.split("#")[1:]]
    assert ("\r\n" in new, file.stat().st_mode & 0o777) == ("\r\n" in text, 0o600)
