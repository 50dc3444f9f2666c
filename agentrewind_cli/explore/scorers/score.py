"""What a scorer answers."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.session import jsonio


class ScoringFailed(Exception):
    """One run could not be scored. The other runs can continue."""

    def __init__(self, problem: str, judge_usage: Spend | None = None) -> None:
        super().__init__(problem)
        self.judge_usage = judge_usage


class Score(Struct, kw_only=True):
    value: float
    reason: str = ""
    metadata: Any = None
    passed: bool | None = None
    """A scorer sets this if it decides by itself what passes."""
    judge_usage: Spend | None = None

    @staticmethod
    def of(answer: object, scorer: str) -> "Score":
        """Converts a scorer's answer, which is a number or an object with `score`."""
        fields = answer if isinstance(answer, Mapping) else {"score": answer}
        value = fields.get("score")
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ScoringFailed(f"{scorer} gave {answer!r:.80}, not a finite number or {{score, reason}}.")
        try:
            metadata = jsonio.loads(jsonio.dumps(fields.get("metadata")))
        except (TypeError, ValueError):
            raise ScoringFailed(f"The metadata that {scorer} gave is not JSON.") from None
        return Score(value=float(value), reason=str(fields.get("reason") or ""), metadata=metadata)
