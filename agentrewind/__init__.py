"""Record, replay, inspect and fork LLM-agent runs. See docs/reference/python.md.

Each name that `__init__.pyi` lists is imported when it is first used, so importing this package is fast.
PYTEST_DONT_REWRITE: without this word, pytest warns if a program imports this package before pytest starts.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__all__.remove("__version__")
