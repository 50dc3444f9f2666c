"""The candidates of a search."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore import Amount, shared_fields
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct


class Candidate(JsonStruct, kw_only=True, forbid_unknown_fields=True):
    """A candidate as the user gives it. With no override, it changes nothing."""

    id: str = ""
    label: str = ""
    system: str | None = None
    model: str | None = None
    append_system: str | None = None
    replace: list[tuple[str, str]] = []
    say: str | None = None
    prior: Amount | None = None
    metadata: Any = None


class ActionOverrides(JsonStruct, kw_only=True):
    system: str | None = None
    model: str | None = None
    append_system: str | None = None
    replace: list[tuple[str, str]] = []
    say: str | None = None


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


def edit_candidates(
    appended: Sequence[str], replaced: Sequence[tuple[str, str]], said: Sequence[str]
) -> list[Candidate]:
    """Returns one candidate for each `--append-system`, `--replace` and `--say`."""
    return [
        *(
            Candidate(id=f"append-{n}", label=f"append: {text}", append_system=text)
            for n, text in enumerate(appended, 1)
        ),
        *(
            Candidate(id=f"replace-{n}", label=f"replace: {old} with {new}", replace=[(old, new)])
            for n, (old, new) in enumerate(replaced, 1)
        ),
        *(Candidate(id=f"say-{n}", label=f"say: {text}", say=text) for n, text in enumerate(said, 1)),
    ]


def pairs_in(given: Any) -> Any:
    """Replacements may be given as one pair, as a list of pairs, or as a mapping from OLD to NEW."""
    if isinstance(given, Mapping):
        return list(given.items())
    return [given] if isinstance(given, list | tuple) and given and isinstance(given[0], str) else given


def read_candidates(document: Any, where: str) -> list[Candidate]:
    if isinstance(document, list | tuple):
        document = [_in_one_spelling(each) if isinstance(each, Mapping) else each for each in document]
    try:
        return msgspec.convert(document, list[Candidate])
    except (msgspec.ValidationError, UnicodeError) as error:
        fix = "Give a list of objects with id, label, system, model, appendSystem, replace, say, prior and metadata."
        raise RewindError(f"{where} is not a list of candidates: {error}.", fix) from None


def actions_of(candidates: Sequence[Candidate], models: Sequence[str]) -> list[Action]:
    """If there are several models, each is tried with each candidate that has no model of its own."""
    if not candidates and len(models) < 2:
        raise RewindError(
            "There is nothing to try.",
            "Give --candidate, --append-system, --replace, --say, --actions, or --model more than once.",
        )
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


def _in_one_spelling(candidate: Mapping[str, Any]) -> dict[str, Any]:
    fields = {"appendSystem" if key == "append_system" else key: value for key, value in candidate.items()}
    return fields | ({"replace": pairs_in(fields["replace"])} if "replace" in fields else {})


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
    edits = [candidate.append_system, candidate.replace, candidate.say]
    hashed = [candidate.system, candidate.model, *(edits if any(edits) else ())]
    digest = hashlib.sha256(jsonio.dumps(hashed)).hexdigest()[:10]
    return Action(
        id=name,
        action_key=f"{name}#{digest}",
        label=candidate.label or name,
        overrides=ActionOverrides(**shared_fields(candidate, ActionOverrides)),
        prior=prior,
        metadata=candidate.metadata,
    )
