"""Turns an HTTP request into a call, and carries out the policy's decision about it."""

from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, error_response
from agentrewind_cli.engine.noise.headers import with_noise
from agentrewind_cli.engine.policies import GoLive, Refuse, Serve
from agentrewind_cli.engine.redaction.credentials import credentials_in, without_keys
from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.dummies import note_sent_variables, possible_credentials, without_dummies
from agentrewind_cli.gateway.http.encoding import decompressed
from agentrewind_cli.gateway.http.server_connection import CLOSES, UNFRAMED, Incoming, Responder
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.proxy.hosts import Origin, is_listed
from agentrewind_cli.gateway.routes import Route
from agentrewind_cli.gateway.rpc_playback import RpcPlayback
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, ModelCall, Request
from agentrewind_cli.session.meta import LOCAL_SERVERS

if TYPE_CHECKING:
    from agentrewind_cli.gateway.http.pool import DirectLine
    from agentrewind_cli.gateway.relay import Upstreams

# Some clients retry if an error message has a status number or a word like "timeout", so these have neither.
DRIFT_MESSAGE = "agentrewind: drift. This request is not in the recording; the report at the end of the run says why."
LIMIT_MESSAGE = "agentrewind: this run has spent all that it was allowed."


class Calls:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._playback = RpcPlayback(run)
        self._withheld = run.plan.withheld_credentials
        self._candidates = possible_credentials(run.plan.routes.variables if run.plan.routes else {}, run.plan.registry)
        self.upstreams: Upstreams | None = None
        if run.plan.may_go_live:
            from agentrewind_cli.gateway import relay

            self.upstreams = relay.Upstreams(run)
            run.plan.policy.is_allowed = partial(_leads_to_allowed_host, run.plan)

    async def handle(
        self,
        to: str | Origin,
        path: str,
        call_site: CallSite,
        incoming: Incoming,
        responder: Responder,
        line: "DirectLine | None" = None,
    ) -> None:
        """`to` is a route's name, or an intercepted or captured origin. `line` leads to a captured one."""
        if "websocket" in incoming.headers.get("upgrade", "").lower():
            self._run.turn_away("A WebSocket was refused, because only plain HTTP is recorded.")
            return responder.send(error_response(426, "agentrewind does not record WebSockets. Use plain HTTP."))
        run = self._run
        call, codec = self.call_for(to if isinstance(to, str) else to.name, path, incoming)
        if run.plan.recorder and isinstance(to, Origin) and not is_listed(to, run.plan.intercept):
            run.plan.recorder.require(LOCAL_SERVERS)
        note_sent_variables(call, self._candidates, run.plan.registry)
        received = call.request
        decision = await run.decide(call_site.label(call))
        if isinstance(decision, Refuse):
            status = run.plan.preset.refusal_status if run.plan.preset else 400
            refuse(responder, LIMIT_MESSAGE if decision.at_limit else DRIFT_MESSAGE, call.request, codec, status)
        elif isinstance(decision, Serve):
            if CLOSES in decision.event.extra:
                call.extra = {**call.extra, CLOSES: decision.event.extra[CLOSES]}
                responder.close_afterwards(is_framed=decision.event.extra[CLOSES] != UNFRAMED)
            run.begin(call)
            await self._playback.play(call, cast(HttpCall, decision.event), codec, responder)
        else:
            call.override = decision.override
            if call.request and call.request is not received:  # It has the recorded results of ignored tools now.
                incoming = _as_sent(incoming, call.request)
            await self._go_live(call, to, decision, codec, incoming, responder, line)

    def call_for(self, route: str, path: str, incoming: Incoming) -> tuple[HttpCall, Codec | None]:
        registry, request = self._run.plan.registry, decompressed(_request(route, path, incoming))
        codec = registry.codec_for(request)
        # Credentials can tell two calls apart, so a dummy counts as the value that it replaces.
        noise = with_noise(without_dummies(request, self._withheld), codec, registry).noise
        request = replace(request, noise=(noise or {}) | (request.noise or {}))
        return (ModelCall if codec else HttpCall)(request=request, codec=codec.name if codec else ""), codec

    def _route(self, request: Request, to: str | Origin, decision: GoLive) -> Route | None:
        plan = self._run.plan
        if decision.redirect and plan.destination and plan.destination.takes(request):
            is_own = plan.routes and plan.destination.credentials is None
            return self._for_keys(plan.destination.route, request) if is_own else plan.destination.route
        if plan.routes and isinstance(to, Origin) and request.route == to.name:
            return plan.routes.for_origin(to)
        if plan.routes is None or (route := plan.routes.table.get(request.route)) is None:
            return None
        return self._for_keys(route, request)

    def _for_keys(self, route: Route, request: Request) -> Route:
        routes = self._run.plan.routes
        return routes.for_keys(route, {key for key, _ in credentials_in(request, ())}) if routes else route

    async def _go_live(
        self,
        call: HttpCall,
        to: str | Origin,
        decision: GoLive,
        codec: Codec | None,
        incoming: Incoming,
        responder: Responder,
        line: "DirectLine | None",
    ) -> None:
        plan, request = self._run.plan, cast(Request, decision.override or call.request)
        self._run.observe()
        if self._run.observer and (codec or line is None):
            self._run.observer.see_a_call()
        route, destination = self._route(request, to, decision), plan.destination if decision.redirect else None
        if self.upstreams is None or route is None or not route.upstream:
            problem = f"The route {request.route!r} leads nowhere. Add --upstream {request.route or 'NAME'}=URL."
            self._run.say_once(problem)
            return refuse(responder, f"agentrewind: {problem}", request, codec)
        if plan.recorder and not route.is_default:
            plan.recorder.keep_upstream(route.name, route.upstream, is_keyless=route.is_keyless)
        if destination and (codec is None or route is not destination.route):
            destination = None
        if destination and codec and destination.translates(request, codec):
            return await self.upstreams.translate(call, destination, codec, responder)
        # On a route that the recording never took, the program sends only what it chose to send today.
        if plan.source and (destination or plan.source.took(request.route)):
            request = plan.source.screened(request, route)
        if route.is_keyless:
            request = without_keys(request, plan.registry.secret_headers)
        if destination and codec:
            request = destination.outgoing(request, codec)
        is_direct = isinstance(to, Origin) and route.upstream == to.url
        await self.upstreams.relay(call, request, route, codec, incoming, responder, line if is_direct else None)


def refuse(
    responder: Responder, message: str, request: Request | None = None, codec: Codec | None = None, status: int = 400
) -> None:
    """The usual status is 400, which no SDK retries."""
    response = codec.write_error(request, status, message) if codec and request else error_response(status, message)
    response.headers["x-should-retry"] = "false"
    responder.send(response)


def _leads_to_allowed_host(plan: Plan, name: str) -> bool:
    route = plan.routes.table.get(name) if plan.routes else None
    return plan.allows(route.upstream if route else f"https://{name}")


def _as_sent(incoming: Incoming, request: Request) -> Incoming:
    return replace(incoming, header_list=list(request.headers.items()), body=request.body.data)


def _request(route: str, path: str, incoming: Incoming) -> Request:
    headers = {name: value for name, value in incoming.headers.items() if not name.startswith("x-agentrewind-")}
    return Request(method=incoming.method, route=route, path=path, headers=headers, body=Body(incoming.body))
