"""Passes the current site, lane and tool on to HTTP requests, threads and subprocesses, for the gateway.

The hooks are installed only in a run. They do not change traffic that does not belong to the run.
"""

import contextlib
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from agentrewind._scope import OUTERMOST, CallContext, InProcess, about, current, run_url
from agentrewind_cli.program.client.connection import GatewayError, environment_inside

Hook = Callable[..., Any]

_lock = threading.RLock()
_hooked: set[str] = set()


class OutsideRuns:
    on_post: Callable[[str], None] | None = None
    """This is told the URL of each POST that is sent while there is no run. It may raise."""


def install() -> None:
    """Installs each hook once, so that later calls are fast."""
    for module, hooks in _HOOKS.items():
        # A tool may import its HTTP client later, so import them all now. Only aiohttp is too slow for that.
        if module not in _hooked and (module != "aiohttp" or module in sys.modules):
            with _lock:
                if module not in _hooked:
                    _hook_module(module, hooks)
                    _hooked.add(module)


def _hook_module(module: str, hooks: Mapping[str, Hook]) -> None:
    for name, hook in hooks.items():
        owner_name, _, method = name.partition(".")
        with contextlib.suppress(ImportError, AttributeError):
            if isinstance(owner := getattr(import_module(module), owner_name), type):  # A test may have mocked it.
                setattr(owner, method, _wrapped(hook, getattr(owner, method)))


def _wrapped(hook: Hook, original: Hook) -> Hook:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return hook(original, self, *args, **kwargs)

    async def method_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await hook(original, self, *args, **kwargs)

    return functools.wraps(original)(method_async if inspect.iscoroutinefunction(original) else method)


def _headers_for(target: str) -> dict[str, str]:
    """Returns no headers unless the request goes to the gateway, directly or through its proxy."""
    headers = current.get().headers()
    if not headers or not (url := run_url()):
        return {}
    return headers if f"/{url.rpartition('/')[2]}/" in target or _is_intercepted(target, url) else {}


def _is_intercepted(target: str, url: str) -> bool:
    try:
        patterns = about(url)["intercept"]
    except GatewayError:
        return False
    if not patterns:
        return False
    from agentrewind_cli.gateway.proxy.hosts import Origin, is_listed

    return (origin := Origin.of(target)) is not None and is_listed(origin, patterns)


def _redirected(url: str) -> str | None:
    for old, new in InProcess.redirects.items():
        if url.startswith(old + "/") and not _is_intercepted(url, InProcess.url):
            return new + url.removeprefix(old)
    return None


def _announce(method: str, url: str) -> None:
    if OutsideRuns.on_post and method.upper() == "POST" and not run_url():
        OutsideRuns.on_post(url)


def _httpx_send(original: Hook, client: Any, /, request: Any, *args: Any, **kwargs: Any) -> Any:
    _announce(request.method, str(request.url))
    if url := _redirected(str(request.url)):
        request.url = type(request.url)(url)
        request.headers["host"] = request.url.netloc.decode()
    for name, value in _headers_for(str(request.url)).items():
        request.headers.setdefault(name, value)
    return original(client, request, *args, **kwargs)


def _aiohttp_request(original: Hook, session: Any, /, method: str, url: Any, *args: Any, **kwargs: Any) -> Any:
    _announce(method, f"{getattr(session, '_base_url', None) or ''}{url}")
    if (moved := _redirected(str(url))) and not getattr(session, "_base_url", None):
        url = moved
    if added := _headers_for(f"{getattr(session, '_base_url', None) or ''}{url}"):
        kwargs["headers"] = headers = import_module("multidict").CIMultiDict(kwargs.get("headers") or {})
        for name, value in added.items():
            headers.setdefault(name, value)
    return original(session, method, url, *args, **kwargs)


def _put_request(original: Hook, connection: Any, /, method: str, url: str, *args: Any, **kwargs: Any) -> None:
    original(connection, method, url, *args, **kwargs)
    tunnel = getattr(connection, "_tunnel_host", None)
    origin = f"https://{tunnel}:{connection._tunnel_port}" if tunnel else ""
    if OutsideRuns.on_post:
        scheme = "https" if connection.default_port == 443 else "http"
        server = origin or f"{scheme}://{connection.host}:{connection.port}"
        _announce(method, server.removesuffix(f":{connection.default_port}") + url if url.startswith("/") else url)
    connection._agentrewind_headers = _headers_for(origin + (url or ""))


def _put_header(original: Hook, connection: Any, /, header: str | bytes, *values: Any) -> None:
    """A header that the program sets itself replaces ours."""
    getattr(connection, "_agentrewind_headers", {}).pop(os.fsdecode(header).lower(), None)
    original(connection, header, *values)


def _end_headers(original: Hook, connection: Any, /, *args: Any, **kwargs: Any) -> None:
    for name, value in vars(connection).pop("_agentrewind_headers", {}).items():
        connection.putheader(name, value)
    original(connection, *args, **kwargs)


def _in_context(context: CallContext, function: Hook, /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(context)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)


def _start_thread(original: Hook, thread: Any, /) -> None:
    if (context := current.get()) is not OUTERMOST:
        thread.run = functools.partial(_in_context, context, thread.run)
    original(thread)


def _submit(original: Hook, pool: Any, function: Hook, /, *args: Any, **kwargs: Any) -> Any:
    """A pool reuses its threads, so the context belongs to each job and not to a thread."""
    job = functools.partial(_in_context, current.get(), function)
    return _in_context(OUTERMOST, original, pool, job, *args, **kwargs)


def _start_process(original: Hook, process: Any, /, *args: Any, **kwargs: Any) -> None:
    inner_url, environ = current.get().inner_url, kwargs.get("env")
    if inner_url and len(args) <= _POSITIONAL_BEFORE_ENV:
        given = os.environ if environ is None else environ
        decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        kwargs["env"] = environment_inside(decoded, run_url(), inner_url)
    original(process, *args, **kwargs)


_POSITIONAL_BEFORE_ENV = 10
_HTTPX: dict[str, Hook] = {"Client.send": _httpx_send, "AsyncClient.send": _httpx_send}
_HOOKS: dict[str, dict[str, Hook]] = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "aiohttp": {"ClientSession._request": _aiohttp_request},
    "http.client": {
        "HTTPConnection.putrequest": _put_request,
        "HTTPConnection.putheader": _put_header,
        "HTTPConnection.endheaders": _end_headers,
    },
    "threading": {"Thread.start": _start_thread},
    "concurrent.futures": {"ThreadPoolExecutor.submit": _submit},
    "subprocess": {"Popen.__init__": _start_process},
}
