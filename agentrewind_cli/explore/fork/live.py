"""Decides from the user's flags where live model calls go, and sends such a call when no program runs."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.engine.interfaces import Codec, Provider
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.tuning import read_tuning, write_tuning
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.http.pool import Pool
from agentrewind_cli.gateway.loop import RealTimeLoop, sleep
from agentrewind_cli.gateway.proxy.hosts import Origin
from agentrewind_cli.gateway.routes import Route, Routes, host_of
from agentrewind_cli.gateway.source import Source, live_routes
from agentrewind_cli.installed import installed
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROUTE_ALIAS, Failure, HttpCall, ModelCall, Prompt, Request

_T = TypeVar("_T")
_CALL_LIMIT_S = 600
_STOP_POLL_S = 0.2


class LiveOptions(Struct, kw_only=True, frozen=True):
    """The flags that choose where live calls go. They name the variable that holds a key, and never the key."""

    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    app_url: str | None = None
    app_title: str | None = None
    app_categories: str | None = None
    upstreams: Mapping[str, str] = {}

    def chosen_provider(self) -> Provider | None:
        if self.provider in (None, "auto"):
            return None
        providers = installed().providers
        by_name = {alias: provider for provider in providers.values() for alias in provider.aliases} | providers
        if self.provider not in by_name:
            raise RewindError(f"There is no provider {self.provider!r}.", f"Choose from {', '.join(providers)}.")
        return by_name[self.provider]

    def route_name(self, request: Request) -> str:
        """Returns the route that this request takes."""
        provider = self.chosen_provider()
        if provider is None or request.route.partition(ROUTE_ALIAS)[0] in (provider.name, _intercepted_route(provider)):
            return request.route
        return provider.name

    def flags_for(self, request: Request) -> dict[str, str]:
        """Returns the upstreams that the options give for this request, in the form of `--upstream` flags."""
        name = self.route_name(request).partition(ROUTE_ALIAS)[0]
        return {**self.upstreams, **({name: self.base_url} if self.base_url else {})}

    def routes_for(self, source: Source, request: Request, *, is_only: bool) -> Routes:
        """`is_only` says that no other route than this request's will be used."""
        keyless = None if self.chosen_provider() else self.base_url
        return live_routes(source, self.flags_for(request), self.route_name(request) if is_only else None, keyless)

    @property
    def attribution(self) -> dict[str, str]:
        values = self.app_url, self.app_title, self.app_categories
        names = "http-referer", "x-openrouter-title", "x-openrouter-categories"
        return {name: value for name, value in zip(names, values, strict=True) if value}

    @property
    def redirects(self) -> bool:
        return bool(self.chosen_provider() or self.base_url or self.api_key_env or self.attribution)


class Target:
    """Where one request would go, and with which key."""

    def __init__(self, options: LiveOptions, request: Request, routes: Routes, source: Source, *, runs: bool = False):
        """`runs` says that a program will make the request again."""
        name, environ = options.route_name(request), routes.variables
        route = routes.find(name, is_programs_choice=runs)
        self.route = replace(route, name=name) if route else Route(name, Provider(), "")
        self.changes_provider = name != request.route
        environ = {**environ, **self.route.settings}
        variables = [options.api_key_env] if options.api_key_env else self.route.provider.key_variables
        self.key_variable = next(filter(environ.get, variables), next(iter(variables), None))
        self.key = environ.get(self.key_variable or "", "").strip()
        self.remark = ""
        """If the user has a key that is not sent, this tells them why."""
        if self.route.is_keyless and not options.api_key_env:
            fix = f"--provider {name} or --api-key-env" if name in installed().providers else "--api-key-env"
            if self.key:
                self.remark = f"{host_of(self.route.upstream)} gets no key. To send one, add {fix} NAME."
            self.key, self.key_variable = "", None
        self._options, self._source = options, source
        self._own_url = None if runs else partial(self.route.url, request, environ)

    def check_address(self) -> None:
        if not self.route.upstream:
            raise RewindError(f"Nothing says where {self.route.name!r} is.", "Give its address with --base-url URL.")

    def check(self, *, needs_key: bool) -> None:
        """`needs_key` applies only to a provider's default host, because the user's own host may need no key."""
        self.check_address()
        if self._own_url:
            self._own_url()  # This raises an error if the provider lacks a setting, such as a region.
        if self.key or not self.key_variable:
            return
        if self._options.api_key_env:
            raise RewindError("The variable that --api-key-env names is not set.", "Give its name, not the key.")
        if needs_key and self.route.is_default and not self.route.provider.signing_variables:
            problem = f"Going live needs a key, and {self.key_variable} is not set."
            raise RewindError(problem, "Set it, or name another variable with --api-key-env.")

    def destination(self, *, brings_key: bool) -> Destination:
        """`brings_key` says that a program makes the request, with its own credentials."""
        provider, options = self.route.provider, self._options
        credentials = None
        if options.api_key_env or self.changes_provider or not brings_key:
            is_token = any(fnmatchcase(self.key_variable or "", pattern) for pattern in provider.token_variables)
            credentials = (Provider() if is_token else provider).credentials(self.key) if self.key else {}
        codec = codec_of_provider(provider) if self.changes_provider else None
        screened, headers = self._source.screened, options.attribution
        route = replace(self.route, key=self.key) if options.api_key_env else self.route
        return Destination(route=route, screened=screened, headers=headers, credentials=credentials, codec=codec)


def _intercepted_route(provider: Provider) -> str | None:
    """Returns the name that the route to the provider's default host has when that host is intercepted."""
    origin = Origin.of(provider.default_upstream)
    return origin.name if origin else None


def check_host(source: Source, request: Request, options: LiveOptions) -> None:
    """If no program chooses the host, a call may go only to a host that the session or the user names."""
    base = request.route.partition(ROUTE_ALIAS)[0]
    is_named = options.chosen_provider() or options.base_url or base in {**options.upstreams, **source.config.upstreams}
    if not is_named and not (source.took(base) and source.seen_by(request.route)):
        problem = f"{source.session.id} does not say which host answered it."
        raise RewindError(problem, "Say where its prompts may go with --provider NAME or --base-url URL.")


def check_model(destination: Destination, request: Request, codec: Codec, model: str | None) -> None:
    if model is None and destination.translates(request, codec):
        problem = f"{destination.route.name} does not serve the recorded model, {codec.read_request(request).model}."
        raise RewindError(problem, "Name one of its models with --model.")


def request_of(call: ModelCall, bindings: Bindings, options: LiveOptions, *, as_sent: bool = False) -> Request:
    """Returns the call's request with its secrets put back. If a file has only the prompt, a request is written."""
    if request := (call.override if as_sent else None) or call.request:
        return bindings.request(request)
    if call.prompt is None or not call.prompt.messages:
        problem = f"The session does not hold what the model was sent at step {call.step}."
        raise RewindError(problem, "Record the program with `agentrewind record` to get that.")
    prompt = msgspec.convert(jsonio.loads(bindings.data(jsonio.dumps(call.prompt))), Prompt)
    model = prompt.model or (call.reply.model if call.reply else "")
    provider = options.chosen_provider() or _provider_of_model(model)
    codec = codec_of_provider(provider)
    # Another recorder may have stored the parameters under the names of any format.
    params = write_tuning(read_tuning(prompt.params, Codec, *installed().codecs), codec)
    return replace(codec.write_request(replace(prompt, model=model, params=params, stream=False)), route=provider.name)


def _provider_of_model(model: str) -> Provider:
    """This chooses only the format of a request. `check_host` makes sure that the user names the host."""
    providers = reversed(installed().providers.values())
    fitting = {prefix: each for each in providers for prefix in each.model_prefixes if model.startswith(prefix)}
    if not fitting:
        raise RewindError(f"No provider is known for the model {model!r}.", "Name one with --provider.")
    return fitting[max(fitting, key=len)]


def codec_of_provider(provider: Provider) -> Codec:
    """Returns the codec that writes new requests for this provider."""
    codec: Codec | None = installed().named("codec").get(provider.codec)
    if codec is None or type(codec).write_request is Codec.write_request:
        raise RewindError(f"No codec can write a new request for {provider.name}.", "Choose another provider.")
    return codec


def codec_for(request: Request) -> Codec:
    if (codec := installed().codec_for(request)) is None:
        raise RewindError(f"No codec knows the format of {request.endpoint}.", "Install the plugin that recorded it.")
    return codec


def send(call: HttpCall, codec: Codec, destination: Destination, stopped: threading.Event | None = None) -> None:
    """Sends the call, and stores the whole response in it. `stopped` ends the wait in a thread that gets no Ctrl-C."""

    async def send_and_wait() -> None:
        pool = Pool(os.environ)
        answering = asyncio.ensure_future(destination.answer(call, codec, pool, os.environ))
        try:
            async with asyncio.timeout(_CALL_LIMIT_S):
                while not answering.done() and not (stopped and stopped.is_set()):
                    await asyncio.wait([answering], timeout=_STOP_POLL_S)
            if answering.done():
                answering.result()
            else:
                call.end, call.error = "unreachable", Failure(message="interrupted")
        except TimeoutError:
            call.end = "unreachable"
            call.error = Failure(message=f"no answer in {_CALL_LIMIT_S} s")
        finally:
            answering.cancel()
            pool.close()
            await sleep(0)

    call.time = round(clock.now() * 1000, 1)
    awaited(send_and_wait(), RealTimeLoop)
    call.duration_ms = round(clock.now() * 1000 - call.time, 1)


def awaited(work: Coroutine[Any, Any, _T], new_loop: type[asyncio.AbstractEventLoop] | None = None) -> _T:
    """Runs a coroutine to its end. This also works if a loop is already running, as in a notebook."""

    def run() -> _T:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(work)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()
    return run()
