"""Follows the prompts that were typed while Claude Code was busy.

Most are logged again when they are sent, as a user record or as an attachment. But in many versions, the queue's own
records are the only trace of a prompt that was handed to the model in the middle of a turn.
"""

from collections import deque
from dataclasses import dataclass

_KEPT = 200


@dataclass(eq=False)
class Queued:
    text: str
    time: float | None
    is_shown: bool = False


class PromptQueue:
    def __init__(self) -> None:
        self.first_time: float | None = None
        self._waiting: deque[Queued] = deque(maxlen=_KEPT)
        self._absorbed: list[Queued] = []
        self._shown_early: deque[str] = deque(maxlen=_KEPT)

    def apply(self, operation: str, text: str, reason: str, time: float | None) -> None:
        text = text.strip()
        if operation == "enqueue":
            self.first_time = self.first_time or time
            self._waiting.append(Queued(text, time))
            return
        # A record that names no prompt means the oldest.
        found = next((each for each in self._waiting if text in ("", each.text)), None)
        if operation == "popAll" and not text:
            self._waiting.clear()
        elif found:
            self._waiting.remove(found)
        is_absorbed = operation == "remove" and (not reason or reason.startswith("absorbed"))
        if is_absorbed and not (found and found.is_shown):
            self._absorbed.append(found or Queued(text, time))

    def arrived(self, text: str, is_attachment: bool) -> bool:
        """Notes that a prompt was logged in the conversation. Returns whether it is yet to be shown."""
        text = text.strip()
        pending = [each for each in (*self._absorbed, *self._waiting) if each.text and not each.is_shown]
        same = (each for each in pending if each.text == text)
        # Claude Code adds to a prompt that has an image, and wraps one that comes from elsewhere.
        wrapped = (each for each in pending if is_attachment and each.text in text)
        if found := next(same, None) or next(wrapped, None):
            found.is_shown = True
        elif is_attachment and text in self._shown_early:
            self._shown_early.remove(text)
            return False
        return True

    def absorbed(self) -> list[Queued]:
        """Returns the prompts that the model has got, and that no other record has shown."""
        if not self._absorbed:
            return []
        found, self._absorbed = [each for each in self._absorbed if not each.is_shown], []
        self._shown_early.extend(each.text for each in found)
        return found

    def unsent(self) -> list[Queued]:
        return [each for each in self._waiting if not each.is_shown]
