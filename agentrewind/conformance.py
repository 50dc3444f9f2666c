"""The checks of `agentrewind plugins check`, for a plugin's own tests. See docs/reference/plugins.md.

@pytest.mark.parametrize("check", checks(MyCodec()), ids=str)
def test_conformance(check):
    check()
"""

from agentrewind_cli.analysis.conformance.check import Check
from agentrewind_cli.analysis.conformance.suite import checks

__all__ = ["Check", "checks"]
