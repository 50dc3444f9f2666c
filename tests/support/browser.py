"""Drives the terminal browser with Textual's pilot."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from agentrewind_cli.analysis.annotating import redacted
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.tui.app import Browser
from agentrewind_cli.views.tui.catalog import Catalog

_PATIENCE = 90


def piloted(test):
    @functools.wraps(test)
    def run(*args, **fixtures):
        asyncio.run(test(*args, **fixtures))

    return run


class User:
    """Presses keys and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app, self.panes = pilot, pilot.app, pilot.app.panes

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def step(self):
        return self.panes.timeline.current.row.event.step

    @property
    def rows(self):
        return self.panes.timeline.count

    @property
    def detail(self):
        return self.panes.detail.page.text

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: not self.panes.detail.is_waiting)

    async def answer(self, key, text):
        """Opens the question with `key`, and replaces what it holds."""
        await self.press(key)
        self.app.focused.value = text
        await self.press("enter")

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def until(self, is_so):
        deadline = time.monotonic() + _PATIENCE
        await self.pilot.pause(0)
        while not is_so():
            assert time.monotonic() < deadline, self.screen
            await self.pilot.pause(0.02)


@asynccontextmanager
async def browsing(path, size=(80, 24), wait=True, **options):
    find = finder(None, print)
    app = Browser(Catalog(find, find.all(str(path))[0], str(path)), redacted, **options)
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.until(lambda: not wait or user.panes.timeline.reading.is_done)
        yield user
