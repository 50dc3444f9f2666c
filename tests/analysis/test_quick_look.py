import pytest

from agentrewind_cli.analysis.effects.calls import may_destroy


@pytest.mark.parametrize(
    "script",
    [
        "git branch -a && git branch --show-current",
        "git push -u origin my-feature",
        "git stash && git reset HEAD~1",
        'git commit -m "Fix it\n\nCo-Authored-By: Bot <bot@example.com>\n"',
    ],
)
def test_a_harmless_script_is_not_parsed(script):
    assert not may_destroy(script)


@pytest.mark.parametrize(
    "script",
    [
        "git branch -qD old",
        "git branch --delete --force old",
        "flag=-f; git push $flag",
        "git push origin '+main'",
        "git push origin :old",
        "git push --force-with-lease",
        'git reset --"hard"',
        "git stash drop",
        "cat <a@b.c> out",
        "REMOVE-ITEM x",
    ],
)
def test_a_risky_script_is_parsed(script):
    assert may_destroy(script)
