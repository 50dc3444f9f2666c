"""The version is here because `__init__.pyi` can name only modules of this package."""

from agentrewind_cli import __version__ as __version__
