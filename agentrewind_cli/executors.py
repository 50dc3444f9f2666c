"""Where jobs run: in this process, in local processes, or on a Dask cluster."""

import contextlib
import logging
import os
import re
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

from agentrewind_cli.errors import RewindError, Say

_MOST_WORKERS = 8


class InlineExecutor(Executor):
    """Runs each job as it is submitted."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future

    def map(self, fn: Callable[..., Any], *iterables: Iterable[Any], **options: Any) -> Iterator[Any]:
        """Runs each job when its result is asked for, so that the caller can count the progress."""
        return map(fn, *iterables)


@contextlib.contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    """Yields a pool of at most `workers` processes. If one is enough or no pool is allowed, jobs run in this one."""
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


_ADDRESS = re.compile(r"dask://([^/\s]+:\d+)/?")
_CONNECT_S = 10


class Cluster(Executor):
    def __init__(self, jobs: Executor) -> None:
        self._jobs = jobs

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Any failure in the cluster is raised as a RewindError."""
        future: Future[Any] = Future()
        try:
            with warnings.catch_warnings(action="ignore"):  # Dask warns about the size of a bundle.
                self._jobs.submit(fn, *args, **kwargs).add_done_callback(partial(_settle, future))
        except Exception as error:
            future.set_exception(_lost(error))
        return future


@contextlib.contextmanager
def cluster_at(url: str, say: Say) -> Iterator[Cluster]:
    if not (found := _ADDRESS.fullmatch(url)):
        raise RewindError(f"{url!r} is not an executor.", "Write dask://HOST:PORT, with the scheduler's address.")
    try:
        import distributed
    except ImportError:
        raise RewindError("Dask is not installed.", "Install agentrewind-cli[dask].") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(found[1], timeout=_CONNECT_S, set_as_default=False)
    except Exception as error:
        raise RewindError(f"No Dask scheduler answers at {found[1]}: {error}.", "Start `dask scheduler`.") from None
    try:
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with: dask worker {found[1]}")
        yield Cluster(client.get_executor(pure=False))
    finally:
        with contextlib.suppress(Exception):
            client.close()


def _settle(future: Future[Any], job: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job.result())
        except BaseException as error:
            future.set_exception(error if isinstance(error, RewindError) else _lost(error))


def _lost(error: BaseException) -> RewindError:
    reason = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".: ")
    fix = "The scheduler and every worker must be running, with this release of agentrewind installed."
    return RewindError(f"The cluster could not finish a job ({reason}).", fix)
