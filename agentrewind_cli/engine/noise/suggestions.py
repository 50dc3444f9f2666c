"""The ignore rules that a drift report suggests. A wrong one would make a broken run pass, so few are suggested."""

import re
import time
from collections.abc import Sequence

from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import MARKER, NAMED_MASKS, Masked, Masks, are_alike
from agentrewind_cli.engine.matching.shapes import CallShape
from agentrewind_cli.engine.noise.headers import CHOOSES_THE_ANSWER
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio

_NEW_IN_EVERY_RUN = lazy_pattern(
    r"(?i)(?:\A\$|query|header)(?:\.[\w-]+)*\.[\w-]*(?:nonce|timestamp|(?:trace|span|request|run|correlation)[_.-]?id)"
)
_NAMES_A_RECORD = lazy_pattern(
    r"(?i)(?:customer|client|user|account|tenant|patient|employee|member|owner|org|organi[sz]ation|company|project"
    r"|product|invoice|payment|subscription|document|record)s?(?:[\W_]*(?:with )?(?:uu)?id)?[\W_]*\Z"
)
_CONTEXT = lazy_pattern(r"(?:[A-Za-z]{1,20}[^A-Za-z0-9]{1,6}){1,2}\Z|\A[^A-Za-z0-9]{0,6}\Z")


def sure_noise(found: Sequence[Difference], recorded: CallShape, folders: Sequence[str]) -> Noise | None:
    """Rules that cover these differences and nothing else in the request, if there are any."""
    named = Masks(Noise(masks=tuple(NAMED_MASKS)), folders)
    paths: dict[str, None] = {}
    changed: list[tuple[str, Masked]] = []
    for difference in found:
        if CHOOSES_THE_ANSWER.fullmatch(difference.path):
            return None
        if difference.change == "changed" and _NEW_IN_EVERY_RUN.fullmatch(difference.path):
            paths[difference.path] = None
        elif values := _changed_values(difference, named):
            changed += values
        else:
            return None
    whole = [jsonio.loads(part.text) for part in recorded.parts()]
    masks: dict[str, None] = {}
    for before, value in changed:
        allowed = {each.value for _, each in changed} | {each.recorded for each in found if each.path in paths}
        rules = (value.mask, _mask_in_context(before, value))
        rule = next((rule for rule in rules if rule and _hidden_by(rule, whole, folders) <= allowed), None)
        if rule is None:
            return None
        masks[rule] = None
    return Noise(paths=tuple(paths), masks=tuple(masks))


def _changed_values(difference: Difference, named: Masks) -> list[tuple[str, Masked]]:
    """The masked values that differ, each with the text before it. Empty if anything else differs too."""
    old: list[Masked] = []
    new: list[Masked] = []
    blurred = named.blur(difference.recorded, old, field := difference.path.rpartition(".")[2])
    if difference.change != "changed" or blurred != named.blur(difference.live, new, field) or len(old) != len(new):
        return []
    texts = str(blurred).split(MARKER)
    pairs = [(before, was, now) for before, was, now in zip(texts, old, new, strict=False) if was != now]
    is_sure = all(are_alike(was, now) and _is_new_in_every_run(now, before or field) for before, was, now in pairs)
    return [(before, was) for before, was, _ in pairs] if is_sure else []


def _is_new_in_every_run(value: Masked, before: str) -> bool:
    if value.mask == "uuid":  # Versions 3 and 5 are hashes of a name.
        return value.value.replace("-", "")[12] not in "35" and not _NAMES_A_RECORD.search(before[-60:])
    return value.mask != "time" or _is_the_clock(value.value)


def _is_the_clock(value: str) -> bool:
    """Whether a time was read from the clock. A time that a person chose, as for a booking, is a real change."""
    if re.search(r":\d\d:(?!00(?![.,]\d*[1-9]))\d\d|\d{10}", value):
        return True
    numbers = set(map(int, re.findall(r"\d+", value)))
    days = (time.gmtime(time.time() + hours * 3600) for hours in (-12, 0, 14))
    return any(
        {day.tm_year, day.tm_mday} <= numbers and (day.tm_mon in numbers or time.strftime("%b", day) in value)
        for day in days
    )


def _mask_in_context(before: str, value: Masked) -> str:
    """A mask that matches only values of this form that follow the same words."""
    if value.mask == "cwd" or (context := _CONTEXT.search(before[-60:])) is None:
        return ""
    if value.mask == "uuid":
        form = f"[0-9a-fA-F-]{{{len(value.value)}}}"
    else:
        form = re.sub(r"\w+", lambda _: r"\w+", re.sub(r"([.+\\])", r"\\\1", value.value))
    start = "" if any(map(str.isalpha, context[0])) else "^"
    return f"{start}{re.escape(context[0])}(?P<value>{form})"


def _hidden_by(rule: str, request: object, folders: Sequence[str]) -> set[str]:
    hidden: list[Masked] = []
    Masks(Noise(masks=(rule,)), folders).blur(request, hidden)
    return {each.value for each in hidden}
