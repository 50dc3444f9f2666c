"""Deciding which recorded event answers a live one."""

from agentrewind_cli.engine.matching.respelling import Fingerprints

__all__ = ["Fingerprints"]
