"""Where Bedrock's traffic goes. A request that was signed for the gateway is signed again for the real host."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from agentrewind.plugin import Provider, Request, RewindError
from agentrewind_plugins.bedrock import profiles

_SCOPE = r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/\d{8}/(?P<region>[a-z0-9-]+)/(?P<service>[a-z0-9-]+)/"
_BEARER_VARIABLE = "AWS_BEARER_TOKEN_BEDROCK"
_EXPORT = 'eval "$(aws configure export-credentials --format env)"'


class Bedrock(Provider):
    name = "bedrock"
    default_upstream = "https://bedrock-runtime.amazonaws.com"
    """This host does not exist. `url` replaces it with the host of each request's region."""
    url_variables = {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "", "ANTHROPIC_BEDROCK_BASE_URL": ""}
    key_variables = (_BEARER_VARIABLE,)
    signing_variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    ca_bundle_variables = ("AWS_CA_BUNDLE",)
    hosts = ("bedrock-runtime.*.amazonaws.com", "bedrock-runtime-fips.*.amazonaws.com")
    codec = "bedrock-converse"

    def redirects(self, environ: Mapping[str, str]) -> bool:
        """The gateway must be able to sign a request again, and needs the region that only a signature names."""
        if environ.get(_BEARER_VARIABLE) or profiles.current_key(environ) is None:
            return False
        return not profiles.chooses_an_endpoint(environ)

    def url(self, upstream: str, request: Request, environ: Mapping[str, str]) -> str:
        if upstream == self.default_upstream:
            region = _region(request, environ)
            domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
            upstream = f"https://bedrock-runtime.{region}.{domain}"
        return upstream.rstrip("/") + request.path

    def prepare(self, request: Request, url: str, environ: Mapping[str, str]) -> Request:
        authorization = request.headers.get("authorization", "")
        scope = re.match(_SCOPE, authorization)
        if not scope and (authorization or "host" in request.headers):
            return request  # It has a bearer token, or a program chose to send it unsigned.
        key = profiles.key_with_id(scope["key"], environ) if scope else profiles.current_key(environ)
        if key is None:
            if request.headers.get("host") == urlsplit(url).netloc:
                return request  # It was intercepted, and so is signed for this very host.
            problem = "A Bedrock request must be signed, but its key is in neither the environment nor ~/.aws."
            other_way = ", or record with --intercept bedrock" if scope else ""
            raise RewindError(problem, f"Run {_EXPORT} first{other_way}.")
        region = scope["region"] if scope else _region(request, environ, url)
        return profiles.signed(request, url, key, region, scope["service"] if scope else "bedrock")


def _region(request: Request, environ: Mapping[str, str], url: str = "") -> str:
    scope = re.match(_SCOPE, request.headers.get("authorization", ""))
    found = scope or re.match(r"https://bedrock-runtime(?:-fips)?\.(?P<region>[a-z0-9-]+)\.amazonaws\.", url)
    region = found["region"] if found else profiles.region(environ)
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise RewindError("Nothing says in which region Bedrock is to be called.", "Set AWS_REGION.")
    return region
