"""What secrets look like."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from agentrewind_cli.patterns import lazy_pattern

MIN_SECRET_LENGTH = 8

_BEFORE_A_KEY = (r"<![\w-]", "<=%[0-9A-F]{2}", r"<=\[[mK]", r"<=[\[;]\dm", r"<=[\[;]\d\dm")
"""A key begins a word, or follows a URL's escape or a terminal's colour code."""
_SECRET_NAME = (
    r"(?:pass(?:wd|word|phrase)|secret|token|(?:api|access|account|private|secret|signing|encryption)[_-]?key)"
)
_ARGUMENT = r"(?=[^\s\"']*\d)(?P<secret>[^\s\"'$<{\[*-][^\s\"';&|]{5,})"
URL_PASSWORD = r"://[^\s/:@\"']*:(?P<secret>[^\s/@\"'$<{\[*][^\s/@\"']{2,})@"
AUTHORIZATION = r"(?:Basic |(?:[A-Za-z-]+ )?(?=[\w.~+/-]*\d)(?=[\w.~+/-]{16}))(?P<secret>[\w.~+/-]{8,}=*)"
_PREFIXED_KEYS: dict[str, tuple[tuple[str, ...], str]] = {
    "sk-key": (("sk-",), r"[\w-]{16,}"),
    "google-key": (("AIza",), r"[\w-]{30,}"),
    "google-token": (("ya29.",), r"[\w.-]{20,}[\w-]"),
    "aws-key-id": (("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    "github-token": (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{20,}"),
    "gitlab-token": (("glpat-",), r"[\w-]{20,}"),
    "groq-key": (("gsk_",), r"[A-Za-z0-9]{20,}"),
    "xai-key": (("xai-",), r"[A-Za-z0-9]{20,}"),
    "huggingface-token": (("hf_",), r"[A-Za-z0-9]{30,}"),
    "perplexity-key": (("pplx-",), r"[A-Za-z0-9]{20,}"),
    "slack-token": (("xoxb-", "xoxp-", "xoxa-", "xapp-"), r"[A-Za-z0-9-]{10,}"),
    "stripe-key": (("sk_live_", "sk_test_", "rk_live_", "whsec_"), r"[A-Za-z0-9]{16,}"),
    "npm-token": (("npm_",), r"[A-Za-z0-9]{36,}"),
    "pypi-token": (("pypi-Ag",), r"[\w-]{30,}"),
    "tavily-key": (("tvly-",), r"[\w-]{20,}"),
    "langsmith-key": (("lsv2_",), r"\w{30,}"),
    "jwt": (("eyJ",), r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
}


def _at_start(prefixes: Iterable[str]) -> str:
    """Each prefix comes before the look behind it, since `re` finds a literal many times faster."""
    starts = (
        f"{prefix}(?:{'|'.join(f'(?{before}{prefix})' for before in _BEFORE_A_KEY)})"
        for prefix in map(re.escape, prefixes)
    )
    return f"(?:{'|'.join(starts)})"


SHAPES: dict[str, tuple[tuple[str, ...], str]] = {
    # Rule: text that must be present for it to apply, and its pattern. A group named `secret` narrows the match.
    "provider-key": (("sk-",), r"sk-(?:ant|proj|or-v1|svcacct|admin)-[\w-]{12,}"),
    "private-key": (
        ("PRIVATE KEY",),
        r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,40}-----"
        r"(?:(?:[^-]++|(?!-----(?:BEGIN|END) )-)*+-----END [A-Z ]+-----|(?:\s+[A-Za-z0-9+/=]{16,})+)",
    ),
    "bearer": (("earer ",), r"\b[Bb]earer (?=\S*[\dA-Z]|[^\s-]{20})(?P<secret>[\w.~+/-]{15,}[\w~+/-]=*)"),
    "authorization": (("uthorization", "UTHORIZATION"), r"(?i:authorization)[\"']?[:=,] ?[\"']?" + AUTHORIZATION),
    "url-password": (("@",), URL_PASSWORD),
    "flag": (("--passw", "--token", "--api-key"), r"--(?:password|token|api-key) [\"']?" + _ARGUMENT),
    "curl-user": (("curl ",), r"\bcurl (?:[^\n|;&]{0,200} )?(?:-u|--user) [\"']?[\w.@-]+:" + _ARGUMENT),
    "form-field": (("form-data",), rf'form-data; name="[\w-]*(?i:{_SECRET_NAME})"\r\n\r\n(?P<secret>\S{{8,}})(?=\r\n)'),
    "webhook": (
        ("hooks.slack.com/", ".com/api/webhooks/"),
        r"(?:hooks\.slack\.com/services/\w+/\w+|discord(?:app)?\.com/api/webhooks/\d+)/(?P<secret>[\w-]{16,})",
    ),
    **{rule: (prefixes, _at_start(prefixes) + rest) for rule, (prefixes, rest) in _PREFIXED_KEYS.items()},
}
KEY_CUT_SHORT = _at_start(prefix for prefixes, _ in _PREFIXED_KEYS.values() for prefix in prefixes) + r"[\w-]{7,}\Z"

NAME_HINTS = tuple(map(re.compile, ("pass(?:w|phr)", "secret", "token(?![si])", "key(?![a-z_])")))
"""For lower-case text. Each begins with a literal, which `re` finds many times faster than an alternation."""
_BEFORE_A_HINT = len("encryption_")
_HARMLESS_NAME = r"(?:page|next|continuation|cursor|sync|progress|idempotency|[ebp]os|pad|unk|stop|start)[_-]?token$"
_NAME_AND_SIGN = rf"(?P<name>{_SECRET_NAME})[\"']?[ \t]*(?::|=>?)"
_PAIR = (
    rf"{_NAME_AND_SIGN}[ \t]*"
    r"(?:\"(?P<double>[^\"\n]{4,200})\"|'(?P<single>[^'\n]{4,200})'|(?P<bare>[^\s\"'`,;&<>(){}\[\]\\]{6,}+)(?![(\[]))"
)
_NOT_A_VALUE = r"[$<{%*\[]|(?:string|required|optional|password|hidden|secret|null|none|true|false)$"
_SECRET_VARIABLE = (
    r"SECRET|PASS(?:W|PHRASE)|_PWD$|CREDENTIAL|TOKEN(?![SI])|KEYS?(?![A-Z])|(?:^|_)(?:PASS|PAT|AUTH|DSN)(?:_|$)"
)
_HARMLESS_VARIABLE = r"_(?:FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|NAME|MODEL|TYPE|MODE|METHOD|HEADER|ENV)$|^GIT_CONFIG_"
_SECRET_HEADER = lazy_pattern(r"auth(?:orization)?$|cookie|secret|passw|credential|signature|token$|(?:^|[-_]|api)key$")


def is_secret_variable(name: str, value: str = "") -> bool:
    if not re.search(_SECRET_VARIABLE, name.upper()) or re.search(_HARMLESS_VARIABLE, name.upper()):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))


@lru_cache(1024)
def is_secret_header(name: str) -> bool:
    return bool(_SECRET_HEADER.search(name)) and "idempotency" not in name


def is_secret_pair(name: str, value: str, *, quoted: bool = True) -> bool:
    """Whether `value`, given under this name, is a secret rather than code, a schema or a model's token."""
    if not re.search(_SECRET_NAME + "$", name, re.I) or re.search(_HARMLESS_NAME, name, re.I):
        return False
    if re.match(_NOT_A_VALUE, value, re.I) or (not quoted and re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", value)):
        return False
    has_digit = any(map(str.isdigit, value))
    if re.search("pass(w|phr)", name, re.I):
        return len(value) >= 4 and (quoted or has_digit or (name.isupper() and not value.isupper()))
    if " " in value or not value.isascii():
        return False
    if name.lower() == "token":
        return len(value) >= 12 and has_digit
    return len(value) >= MIN_SECRET_LENGTH and (has_digit or ((quoted or name.isupper()) and not value.isupper()))


def named_secrets(text: str) -> Iterator[tuple[int, int]]:
    """Where `password=...`, `"api_key": "..."` and the like have their values."""
    for found in _pairs(text):
        before = re.search(r"[\w-]*\Z", text[max(0, found.start() - 30) : found.start()])
        group = found.lastgroup or "bare"
        value = found[group].rstrip(".") if group == "bare" else found[group]
        if is_secret_pair((before[0] if before else "") + found["name"], value, quoted=group != "bare"):
            yield found.start(group), found.start(group) + len(value)


def _pairs(text: str) -> Iterator[re.Match[str]]:
    lowered = text.replace("İ", "I").lower()  # The one letter that would grow, and shift every position.
    done = 0
    for hint in sorted(found.start() for each in NAME_HINTS for found in each.finditer(lowered)):
        name = re.compile(_NAME_AND_SIGN).search(lowered, max(done, hint - _BEFORE_A_HINT), hint + 100)
        if name and (found := re.compile(_PAIR, re.I).match(text, name.start())):
            done = found.end()
            yield found


def is_distinctive(value: str) -> bool:
    """Whether a value is safe to look for everywhere, as a word such as `changeme` is not."""
    return len(value) >= MIN_SECRET_LENGTH and " " not in value and (len(value) >= 16 or not value.isalpha())
