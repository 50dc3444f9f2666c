"""Copying, by the terminal and by the desktop: some terminals ignore the request, and over SSH only it works."""

import contextlib
import threading

from textual.app import App

from agentrewind_cli.views.terminal import plain


def copy(app: App[None], text: str) -> None:
    """Without control characters, which would act when pasted."""
    app.copy_to_clipboard(text := plain(text))
    if not app.is_headless:
        threading.Thread(target=_to_desktop, args=(text,), daemon=True).start()


def _to_desktop(text: str) -> None:
    import pyperclip

    with contextlib.suppress(pyperclip.PyperclipException, OSError):
        pyperclip.copy(text)
