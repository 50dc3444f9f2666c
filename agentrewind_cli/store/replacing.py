"""The one way in which a session takes another's place: whole, usable, and with what the user added to the old one."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentrewind_cli.engine.outages import KEY_REFUSED, is_retry, is_transient, status_of
from agentrewind_cli.engine.reading import call_error, read_reply
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event, HttpCall, ModelCall
from agentrewind_cli.store.folder import Store, amend_meta, is_session
from agentrewind_cli.store.reader import StoredSession


class Unusable(RewindError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path.name} was not replaced, because {reason}", "To replace it anyway, remove it first.")
        self.reason = reason


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A free path in the folder for a draft, which no command lists and git ignores. It is removed afterwards."""
    draft = folder / f".new-{os.urandom(8).hex()}"
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def put_in_place(
    draft: Path, path: Path, *, objection: str = "", interrupted: bool = False, always_judge: bool = False
) -> None:
    """Moves a finished draft to `path`, or raises Unusable and changes nothing.

    Only the draft's run knows the `objection`, and whether a signal `interrupted` it. Anything may replace a failed
    attempt, unless `always_judge` is set.
    """
    if draft == path:
        return
    if not is_session(path):
        draft.rename(path)
        return
    from agentrewind_cli.store.annotations import annotations_path, copy_annotations

    old, new = readable(path), StoredSession(draft)
    is_judged = always_judge or not is_failed_attempt(path)
    if is_judged and (reason := objection or _obstacle(old, new, interrupted)):
        raise Unusable(path, reason)
    if old:
        if set(old.meta.tags) - set(new.meta.tags):
            amend_meta(draft, tags=list(dict.fromkeys([*old.meta.tags, *new.meta.tags])))
        copy_annotations(old, new)
    _swap(draft, path)
    if old and (notes := annotations_path(old)).exists():
        # A copy of a session has its uid, and so shares its annotations.
        others = filter(None, map(readable, Store(path.parent).session_paths()))
        if all(annotations_path(other) != notes for other in others):
            notes.unlink()


def set_aside(attempt: Path, path: Path) -> Path | None:
    """Keeps a run that did not replace the session at `path`, as `.failed-NAME`. None if it is not worth keeping."""
    session = readable(attempt)
    if session is None or session.meta.stopped_by or _got_nowhere(session):
        shutil.rmtree(attempt, ignore_errors=True)
        return None
    shutil.rmtree(kept := path.with_name(f".failed-{path.name}"), ignore_errors=True)
    return attempt.rename(kept)


def is_failed_attempt(path: Path) -> bool:
    """Whether it is a recording that failed before its first answer. A new one may replace it without --force."""
    session = readable(path)
    return session is not None and session.meta.origin == "record" and _got_nowhere(session)


def readable(path: Path) -> StoredSession | None:
    try:
        return StoredSession(path)
    except (RewindError, OSError):
        return None


def _got_nowhere(session: StoredSession) -> bool:
    """Whether it has no step, or failed because it had no key or no network."""
    has_failed = session.meta.exit_status != 0
    try:
        return all(has_failed and _is_shut_out(event) for event in session.stream() if event.numbered)
    except RewindError:
        return False


def _is_shut_out(event: Event) -> bool:
    if not isinstance(event, HttpCall):
        return False
    return event.end == "unreachable" or status_of(event) in KEY_REFUSED


def _obstacle(old: StoredSession | None, new: StoredSession, interrupted: bool) -> str:
    steps, status = _steps(new), new.meta.exit_status
    if not new.meta.finished:
        return "the new recording is unfinished."
    # A fork, an import or a bundle may be meant to show a failure.
    if new.meta.foreign or new.meta.origin not in ("record", "promoted"):
        return "" if steps else "the new session has no step."
    if old and status not in (0, None, old.meta.exit_status):
        return f"the new run exited with {status}."
    if not steps:
        return "the new run made no call."
    before = _steps(old) if old else []
    if len(steps) < len(before) and not (old and old.meta.stopped_by):
        if interrupted:
            return "the new run was stopped before its end."
        if status:  # A crash may well have the status with which the old run chose to end.
            return f"the new run exited with {status} after fewer steps."
    # A program may swallow the error of a missing key or of an outage, and that is no recording to keep.
    if _ends_in_an_error(steps) and not _ends_in_an_error(before):
        return "the new run's last model call failed."
    if (lost := _lost_call(steps)) and not _lost_call(before):
        return f"the new run's call at step {lost.step} failed, and no retry of it succeeded."
    return ""


def _steps(session: StoredSession) -> list[Event]:
    try:
        return [event for event in session.events() if event.numbered]
    except RewindError:
        return []


def _ends_in_an_error(steps: Sequence[Event]) -> bool:
    responses = [event.response for event in steps if isinstance(event, ModelCall)]
    return any(response is None or response.status >= 400 for response in responses[-1:])


def _lost_call(steps: Sequence[Event]) -> HttpCall | None:
    def is_lost(call: HttpCall) -> bool:
        return is_transient(call) or status_of(call) in KEY_REFUSED or is_false_success(call)

    calls = [event for event in steps if isinstance(event, HttpCall)]
    for index, call in enumerate(calls):
        retries = (later for later in calls[index + 1 :] if is_retry(later, call))
        if is_lost(call) and all(map(is_lost, retries)):
            return call
    return None


def _swap(draft: Path, path: Path) -> None:
    aside = path.with_name(f".replaced-{path.name}-{os.urandom(4).hex()}")
    try:
        path.rename(aside)
        draft.rename(path)
    finally:
        if os.path.lexists(path):
            shutil.rmtree(aside, ignore_errors=True)
        else:
            aside.rename(path)


def is_false_success(call: HttpCall) -> bool:
    """Routers and sign-in pages send a model's client an error, or no answer at all, with the status 200."""
    if call.end != "complete" or call.response is None or call.response.status >= 300:
        return False
    return bool(call_error(call, read_reply(call, installed())))
