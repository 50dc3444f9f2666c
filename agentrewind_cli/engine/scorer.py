"""The scorer plugin interface: how good one rollout is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any


class Scorer(ABC):
    """Chosen with `--scorer NAME`. It is called for one rollout at a time."""

    name: str

    @abstractmethod
    def score(self, rollout: dict[str, Any]) -> float | Mapping[str, Any]:
        """A number, higher being better, or `{"score", "reason", "metadata"}`. docs/guide/fix-a-step.md describes `rollout`."""
