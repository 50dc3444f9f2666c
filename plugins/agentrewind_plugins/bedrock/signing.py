"""AWS Signature Version 4. botocore has it too, but is a large install for one function."""

import hmac
import re
import time
from hashlib import sha256
from urllib.parse import quote, unquote, urlsplit

from msgspec.structs import replace

from agentrewind.plugin import Request
from agentrewind_plugins.bedrock.profiles import Key

_ALGORITHM = "AWS4-HMAC-SHA256"


def signed(request: Request, url: str, key: Key, region: str, service: str) -> Request:
    """Returns the request with a signature for `url` in place of any that it had."""
    target, now = urlsplit(url), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    body_hash = sha256(request.body.data).hexdigest()
    headers = request.headers | {"host": target.netloc.rpartition("@")[2], "x-amz-date": now}
    if key.token:
        headers["x-amz-security-token"] = key.token
    if "x-amz-content-sha256" in headers:
        headers["x-amz-content-sha256"] = body_hash
    names = sorted(filter(re.compile(r"host$|content-type$|x-amz-|x-amzn-bedrock-").match, headers))
    canonical = (
        request.method,
        quote(target.path or "/"),  # It is escaped already, and AWS signs it escaped twice.
        _canonical_query(target.query),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
        ";".join(names),
        body_hash,
    )
    scope = (now[:8], region, service, "aws4_request")
    digest = sha256("\n".join(canonical).encode("utf-8", "surrogateescape")).hexdigest()
    signature = f"AWS4{key.secret}".encode()
    for text in (*scope, "\n".join((_ALGORITHM, now, "/".join(scope), digest))):
        signature = hmac.digest(signature, text.encode(), "sha256")
    fields = f"Credential={'/'.join((key.id, *scope))}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    return replace(request, headers=headers | {"authorization": f"{_ALGORITHM} {fields}"})


def _canonical_query(query: str) -> str:
    fields = (field.partition("=")[::2] for field in query.split("&") if field)
    escaped = sorted((quote(unquote(name), safe=""), quote(unquote(value), safe="")) for name, value in fields)
    return "&".join(f"{name}={value}" for name, value in escaped)
