"""Keeps the listings of a folder up to date. Where the system reports changes, only those places are listed again."""

import contextlib
import os
import stat
from collections.abc import Collection

from agentrewind_cli import clock
from agentrewind_cli.workspace.listing import MODE, Walker, stamp_of
from agentrewind_cli.workspace.snapshots.watcher import Touched, Watcher


class Lookout:
    def __init__(self, root: str, left_out: Collection[str], *, watches: bool = True) -> None:
        self.root = root
        self.walker = Walker(root, left_out)
        self.watcher = Watcher(is_wanted=watches)
        self.walker.before_listing = self.watcher.watch
        self.listed_at = 0

    def look(self, *, everywhere: bool = False) -> set[str]:
        """Lists what may have changed, and returns the folders whose listings may be new."""
        touched, self.listed_at = self.watcher.take(), clock.now_ns()
        if touched is None or everywhere or not self.walker.listings:
            self.walker.walk(self.root)
            return set(self.walker.listings)
        return self._look_at(touched)

    def _look_at(self, touched: Touched) -> set[str]:
        walker, listed = self.walker, set()

        def before_listing(folder: str) -> None:
            listed.add(folder)
            self.watcher.watch(folder)

        walker.before_listing = before_listing
        try:
            for folder in sorted(touched.folders | touched.renewed):
                is_renewed = folder in touched.renewed
                if folder in walker.listings and (is_renewed or folder not in listed):
                    walker.walk(folder, deep=is_renewed)
        finally:
            walker.before_listing = self.watcher.watch
        for folder in list(listed):
            while folder != self.root:  # A folder's own stamp and id are in its parent's listing.
                parent, name = os.path.split(folder)
                with contextlib.suppress(OSError):
                    if stat.S_ISDIR((stamp := stamp_of(os.lstat(folder)))[MODE]) and name in walker.listings.get(
                        parent, ()
                    ):
                        walker.listings[parent][name] = stamp
                listed.add(folder := parent)
        return listed
