"""Where jobs run."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

_MOST_WORKERS = 8


class InlineExecutor(Executor):
    """Runs each job as it is submitted."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextlib.contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    """Up to that many processes; this one, if one is enough or the system allows no others."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    executor: Executor = InlineExecutor()
    if (workers := min(workers, cores, _MOST_WORKERS)) > 1:
        from concurrent.futures import ProcessPoolExecutor

        with contextlib.suppress(OSError, NotImplementedError):
            # Ctrl-C reaches the workers too, and must end them without a traceback.
            executor = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
