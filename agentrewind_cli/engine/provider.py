"""The provider plugin interface: where a provider's traffic goes, and how it is authorised."""

from collections.abc import Mapping

from agentrewind_cli.session.events import Request


class Provider:
    """One route through the gateway, `$AGENTREWIND_URL/NAME`."""

    name: str
    default_upstream: str = ""
    url_variables: Mapping[str, str] = {}
    """The variables that point clients at it, each with the path that its value has beyond the upstream."""
    key_variables: tuple[str, ...] = ()
    signing_variables: tuple[str, ...] = ()
    """What its clients sign requests with, if they do. A replay of its traffic gives them dummies."""
    hosts: tuple[str, ...] = ()
    """Host names, with `*` for any text."""
    secret_headers: tuple[str, ...] = ()
    codec: str = ""
    """The codec in which to write a new request for it."""

    def redirects(self, environ: Mapping[str, str]) -> bool:
        """Whether to set even the URL variables that the user has not. False if that could change the run."""
        return True

    def url(self, upstream: str, request: Request, environ: Mapping[str, str]) -> str:
        """Where a request goes. A version that both sides name is given once."""
        base, path = upstream.rstrip("/"), request.path
        version = base[base.rfind("/") :]
        if version in ("/v1", "/v1beta") and path.startswith(version + "/"):
            return base + path.removeprefix(version)
        return base + path

    def credentials(self, key: str) -> dict[str, str]:
        """The headers that carry this key."""
        return {"authorization": f"Bearer {key}"}

    def prepare(self, request: Request, url: str, environ: Mapping[str, str]) -> Request:
        """The last word on a live request before it is sent to `url`, such as signing it for that host."""
        return request
