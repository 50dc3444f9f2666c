"""Run by every Python that a recorded program starts, so its syntax suits them all, 2.7 included."""

import os
import sys


def _start_capture():
    # type: () -> None
    if sys.version_info >= (3, 9) and sys.implementation.name == "cpython":
        for part in ("guard", "entropy"):
            if os.environ.get("AGENTREWIND_" + part.upper()):
                __import__("_agentrewind_" + part).install(__import__("_agentrewind_imports").patch_on_import)
        for part in ("base_urls", "variables"):
            if os.environ.get("AGENTREWIND_" + part.upper()):
                __import__("_agentrewind_" + part).install()
        for part in ("writes", "mirror"):
            if os.environ.get("AGENTREWIND_" + part.upper()):
                __import__("_agentrewind_files." + part, fromlist=["install"]).install()


def _step_aside():
    # type: () -> None
    """Leave `sys.path` as it would have been, and run the sitecustomize that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


try:
    _start_capture()
finally:
    _step_aside()
