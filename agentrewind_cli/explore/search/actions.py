"""The candidates of a search."""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore import Amount
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct


class Candidate(JsonStruct, kw_only=True, forbid_unknown_fields=True):
    """A candidate as the user gives it. With neither a system prompt nor a model, it changes nothing."""

    id: str = ""
    label: str = ""
    system: str | None = None
    model: str | None = None
    prior: Amount | None = None
    metadata: Any = None


class ActionOverrides(JsonStruct, kw_only=True):
    system: str | None = None
    model: str | None = None


class Action(JsonStruct, kw_only=True):
    id: str
    action_key: str
    """This is the id plus a hash of the overrides, so that two versions of one candidate have different keys."""
    label: str
    overrides: ActionOverrides
    prior: float
    metadata: Any = None


def parse_candidate(text: str) -> Candidate:
    label, separator, system = text.partition("::")
    if not separator or not label.strip():
        raise RewindError(f"The candidate {text[:40]!r} has no label.", 'Write --candidate "label::system prompt".')
    return Candidate(label=label.strip(), system=system or None)


def read_candidates(document: Any, where: str) -> list[Candidate]:
    try:
        return msgspec.convert(document, list[Candidate])
    except (msgspec.ValidationError, UnicodeError) as error:
        fix = "Give a list of objects with id, label, system, model, prior and metadata."
        raise RewindError(f"{where} is not a list of candidates: {error}.", fix) from None


def actions_of(candidates: Sequence[Candidate], models: Sequence[str]) -> list[Action]:
    """If there are several models, each is tried with each candidate that has no model of its own."""
    if not candidates and len(models) < 2:
        raise RewindError("There is nothing to try.", "Give --candidate, --actions, or --model more than once.")
    swept = [each for candidate in candidates or [Candidate()] for each in _swept(candidate, models)]
    priors = [candidate.prior or 0 for candidate in swept]
    if not 0 < sum(priors) < math.inf:
        priors = [1] * len(swept)
    actions = [_action(each, number, priors[number - 1] / sum(priors)) for number, each in enumerate(swept, 1)]
    names = [action.id for action in actions]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RewindError(f"Two candidates are called {repeated[0]!r}.", "Give each its own label.")
    return actions


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower()).strip("-")


def _swept(candidate: Candidate, models: Sequence[str]) -> list[Candidate]:
    if candidate.model or not models:
        return [candidate]
    if len(models) == 1:
        return [msgspec.structs.replace(candidate, model=models[0])]
    return [
        msgspec.structs.replace(
            candidate,
            id=candidate.id and f"{candidate.id}-{slug(model)}",
            label=f"{candidate.label or candidate.id} {model}".strip(),
            model=model,
            prior=candidate.prior and candidate.prior / len(models),
        )
        for model in models
    ]


def _action(candidate: Candidate, number: int, prior: float) -> Action:
    name = candidate.id or slug(candidate.label) or f"action-{number}"
    digest = hashlib.sha256(jsonio.dumps([candidate.system, candidate.model])).hexdigest()[:10]
    return Action(
        id=name,
        action_key=f"{name}#{digest}",
        label=candidate.label or name,
        overrides=ActionOverrides(system=candidate.system, model=candidate.model),
        prior=prior,
        metadata=candidate.metadata,
    )
