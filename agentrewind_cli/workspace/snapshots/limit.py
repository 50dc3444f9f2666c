"""The size limit of the snapshot store."""

import os
import re
from itertools import accumulate

from agentrewind_cli.errors import RewindError
from agentrewind_cli.workspace.snapshots.database import SnapshotStore
from agentrewind_cli.workspace.snapshots.holds import held_among

LIMIT_VARIABLE = "AGENTREWIND_SNAPSHOT_LIMIT"
_DEFAULT_LIMIT = 5 << 30
_SLACK = 0.2
"""This share of the limit is freed beyond what is necessary, so that the next recording does not have to trim again."""


def size_limit() -> int:
    if not (text := os.environ.get(LIMIT_VARIABLE, "").strip()):
        return _DEFAULT_LIMIT
    if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.upper())):
        raise RewindError(f"{LIMIT_VARIABLE} is {text!r}, which is not a size.", "Write it like 500M or 20G.")
    return int(float(found[1]) * 1024 ** ["", *"KMGT"].index(found[2]))


def trim(store: SnapshotStore, limit: int) -> bool:
    """Drops the whole snapshots of the sessions that were used least recently. Returns whether the store now fits."""
    if (size := store.size()) <= limit:
        return True
    last = store.query("SELECT needed, size FROM last_trim").fetchone()
    if last and last[0] > limit and size < last[1] + limit * _SLACK:  # Another trim would free next to nothing.
        return False
    from agentrewind_cli.workspace.snapshots.sweeping import Survey

    with store.writing(alone=True):
        if store.size() <= limit:  # Another recording has trimmed it meanwhile.
            return True
        uids = store.uids()
        held = held_among(uids)
        others = [uid for uid in uids if uid not in held]
        survey = Survey(store)
        survey.add_group(others, only_needed=True)
        survey.add_group(held)
        for uid in others:
            survey.add_group([uid])
        totals = list(accumulate(survey.sizes()))
        fitting = sum(total <= limit * (1 - _SLACK) for total in totals[2:-1])
        for uid in others[fitting:]:
            store.query("DELETE FROM kept WHERE uid = ? AND NOT is_needed", uid)
        survey.sweep(2 + fitting)
        store.query("INSERT INTO last_trim VALUES (?, ?)", totals[0], store.size())
    return store.size() <= limit
