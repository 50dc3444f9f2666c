"""The command-line tool. Everything here is private; the public face is `agentrewind`. PYTEST_DONT_REWRITE"""

__version__ = "0.1.0"
