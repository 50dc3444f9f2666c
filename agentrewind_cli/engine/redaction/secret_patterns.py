"""Patterns for secrets that have a known form or context. Each is tried only where one of its anchors occurs."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from agentrewind_cli.engine.redaction import values, vendors
from agentrewind_cli.engine.redaction.names import NameKind
from agentrewind_cli.engine.redaction.needles import as_ascii, in_each_case
from agentrewind_cli.engine.redaction.spans import SecretSpan
from agentrewind_cli.patterns import lazy_pattern

PRIVATE_KEY_RULE = "private-key"

_WORD_START = r"(?:(?<![\w-])|(?<=%[0-9A-F]{2})|(?<=\[[mK])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
"""A key begins a word, or follows a URL's escape or a terminal's colour code."""
_ARGUMENT = r"(?:\"(?P<double>[^\"\n]+)\"|'(?P<single>[^'\n]+)'|(?P<secret>[^\s\"'`\\-][^\s\"'`\\;|]*))"
_IN_COMMAND = r"(?:[^\n|;&\\]|\\\r?\n){0,300}?[ \t]"
_KEY_TITLE = r"[A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10} ?-{4,5}"
_KEY_LINE = r"[A-Za-z0-9+/]{%d,}+=*"
_KEY_GAP = r"(?:(?!----)[\s\S]){0,%d}?"
"""Line ends, with whatever a tool put before each line."""
_KEY_BODY = rf"(?:{_KEY_GAP % 120}{_KEY_LINE % 40})*+"
_YAML_REACH, _JSON_REACH = 20_000, 5000
_YAML_BOUNDS = ("\n---", "apiVersion:", "kind: ")
_SECRET_KIND = lazy_pattern(r"kind: Secret\s")
_MARGIN = r"(?:[ ]*\d+[\t→:])?"
_DATA = lazy_pattern(rf"(?m)^{_MARGIN}( *)(?:- )?(data|stringData):[ \r]*((?:\n{_MARGIN}\1 +.*)+)")
_ENTRY = lazy_pattern(r"[\w.-]+: +[\"']?([^\s\"']+)")
_BASE64 = lazy_pattern(r"[A-Za-z0-9+/]{6,}=*")
_PRIVATE_PART = lazy_pattern(r"[\"'](?:k|d|p|q|dp|dq|qi)[\"']: ?[\"']([\w-]{20,})")
_PASSWORD_FLAGS = (
    # Programs, and the flag that takes a password.
    ("mysql mariadb", r"-p"),
    ("sshpass mongo login rabbitmqadmin", r"-p ?"),
    ("redis-cli valkey-cli", r"-a "),
    ("sqlcmd osql bcp zip unzip ipmitool mosquitto_", r"-P ?"),
    ("7z 7za rar", r"-h?p"),
    ("ssh-keygen", r"-[NP] "),
    ("ldap", r"-w "),
    ("openssl", r"(?:-k |-pass\w* pass:)"),
    ("smbclient rpcclient", r"-U ?[^\s%]+%"),
    ("htpasswd", r"-\w*b\w* (?:\S+ )?\S+ (?=\S+[ \t]*(?:[\n;&|>]|$))"),
    ("rabbitmqctl", r"(?:add_user|change_password) \S+ "),
)


class SecretPattern(NamedTuple):
    """The secret is the pattern's last named group that matched, or else the whole match."""

    anchors: str
    """The texts at which the pattern is tried, separated by commas."""
    rule: str
    pattern: str
    accepts: Callable[[str], bool] = bool
    reach: int = 0
    """How far before its anchor the pattern may begin."""

    def at(self, text: str, anchor: int) -> SecretSpan | None:
        pattern = _compiled(self.pattern)
        if self.reach:
            near = pattern.finditer(text, max(0, anchor - self.reach), anchor + self.reach)
            found = next((each for each in near if each.end() > anchor), None)
        else:
            found = pattern.match(text, anchor)
        if found and self.accepts(found[group := found.lastgroup or 0]):
            return SecretSpan(*found.span(group), self.rule)
        return None


def _is_password(value: str) -> bool:
    return values.is_secret(NameKind.PASSWORD, value, is_text=True)


def _is_key(value: str) -> bool:
    return values.is_secret(NameKind.KEY, value, is_text=True, is_sure=False) or values.is_random(value)


def _is_filled_in(key: str) -> bool:
    return not key.lower().endswith("x" * 12)


def _holds_a_key(block: str) -> bool:
    """Whether a PEM block holds key data. Source code can mention the same BEGIN and END lines."""
    return any(map(values.is_random, _compiled(_KEY_LINE % 16).findall(block, 0, 2000)))


def _contexts() -> Iterator[SecretPattern]:
    """The patterns for secrets in a known context. Their anchors count in lower, upper and title case."""
    begin = rf"-{{4,5}} ?BEGIN {_KEY_TITLE}{_KEY_GAP % 200}{_KEY_LINE % 16}{_KEY_BODY}"
    ending = rf"(?:{_KEY_GAP % 240}-{{4,6}} ?END {_KEY_TITLE}|\r?\n[^\nA-Za-z]{{0,12}}{_KEY_LINE % 8}(?![^\r\n.…]))?"
    yield SecretPattern("-----begin ,---- begin ", PRIVATE_KEY_RULE, begin + ending, _holds_a_key)
    tail = rf"(?<![A-Za-z0-9+/]){_KEY_LINE % 40}{_KEY_BODY}{_KEY_GAP % 160}-{{5,6}}END {_KEY_TITLE}"
    ends = ",".join(f"-END {kind}PRIVATE" for kind in ("", "RSA ", "DSA ", "EC ", "OPENSSH ", "ENCRYPTED ", "PGP "))
    yield SecretPattern(ends, PRIVATE_KEY_RULE, tail, _holds_a_key, reach=4000)
    putty = rf"Private-Lines: \d+\s+(?P<secret>(?:\s*{_KEY_LINE % 8}(?!-))+)"
    yield SecretPattern("private-lines:", PRIVATE_KEY_RULE, putty)
    in_base64 = "LS0tLS1CRUdJTi(?:BQUklWQVRF|BSU0EgUFJJVkFUR|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU)[A-Za-z0-9+/]{16,}=*"
    yield SecretPattern("LS0tLS1CRUdJTi", PRIVATE_KEY_RULE, in_base64)
    # As in `postgres://postgres:postgres@db`, a password that repeats the user is a default.
    in_url = r"://([^\s/:@\"']{0,100}):(?!\1@|\d+[/?])(?P<secret>[^\s\"'/]{1,200}|[^\s\"'@]{1,100})@(?=[\w\[($/{])"
    yield SecretPattern("://", "url-password", in_url, _is_password)
    as_user = r"://(?P<secret>[\w.~-]{16,200})(?::|:x-oauth-basic)?@"
    yield SecretPattern("://", "url-password", as_user, values.is_random)
    go_dsn = r"\w:(?P<secret>[^\s\"':]+)@(?:tcp|unix)\("
    yield SecretPattern("@tcp(,@unix(", "url-password", go_dsn, _is_password, reach=120)
    oracle = r"(?i:sqlplus|oracle:thin:|expdp|impdp)(?: -\w+)* ?\w+/(?P<secret>[^\s\"'@]+)"
    yield SecretPattern("sqlplus,oracle:thin:,expdp,impdp", "url-password", oracle, _is_password)
    after_id = r"A[KS]IA[A-Z0-9]{16}[^\n]{0,40}?\s*(?<![\w+/])(?P<secret>[A-Za-z0-9+/]{40})(?![\w+/])"
    yield SecretPattern(
        "AKIA,ASIA", "aws-secret-key", after_id, lambda key: values.is_random(key) and not key.islower()
    )
    signed = r"(?<=[?&;, -])(?i:sig|signature|code|appid|ticket)=(?P<secret>[\w%+/=~.-]{16,})"
    yield SecretPattern("sig=,signature=,code=,appid=,ticket=", "signed-url", signed, values.is_random)
    # When the request goes through a route, its path does not hold the host.
    hook = (
        r"(?:(?:hooks\.slack\.com/\w+|/(?:services|triggers|workflows)(?=/[TE][A-Z0-9]{2,}/[A-Z0-9]{2,}/))"
        r"(?:/[A-Z0-9]+(?=/))++|/api/webhooks/\d+|/hooks/catch/\d+)/(?P<secret>[\w-]{6,})"
        r"|/IncomingWebhook/(?P<teams>[\w/-]{32,200})|/hooks/(?P<mattermost>[a-z0-9]{26})(?![\w./-])"
    )
    clues = "hooks.slack.com/,/services/T,/triggers/,/workflows/,/api/webhooks/,/hooks/,/IncomingWebhook/"
    yield SecretPattern(clues, "webhook", hook, _is_key)
    yield SecretPattern("bearer ", "bearer", r"\b(?i:bearer) (?P<secret>[\w.~+/|-]{11,}[\w~+/-]=*)", _is_key)
    basic = r"Basic (?P<secret>(?=\w*[a-z][A-Z\d])(?:[A-Za-z0-9+/]{4}){2,}(?:[\w+/]{2}==|[\w+/]{3}=)?)(?![\w+/=])"
    yield SecretPattern("basic ", "authorization", basic, lambda value: values.is_random(value, 8))
    form = r'form-data; name="[\w-]*(?i:pass\w*|secret|token|key)"\r?\n\r?\n(?P<secret>\S{6,})(?=\r?\n)'
    yield SecretPattern("form-data; ", "form-field", form, _is_password)
    sql = rf"(?i:identified (?:with \w+ )?by|password(?: for \S+ =)?) (?=['\"]){_ARGUMENT}"
    yield SecretPattern("identified ,password ',password for ", "sql-password", sql, _is_password)
    pgpass = r"(?<![\w:*./-])(?!arn:)[\w*.-]+:(?:5432|6432|5433|\*):[\w*-]+:[\w*.@-]+:(?P<secret>[^\s\"']+)"
    yield SecretPattern(":5432:,:6432:,:5433:,:*:", "password-file", pgpass, _is_password, reach=150)
    login = r"(?:login|[Aa]uth(?: ?= ?)?|[Cc]redentials?|AuthenticationToken|getConnection)\((?:[^()\n]{1,120}, ?)+"
    last = r"(?:\"(?P<double>[^\"\n]+)\"|'(?P<single>[^'\n]+)')\)"
    literal = r"\((?:[^\n;]{0,200}?[,(] ?)??b?[\"'](?P<secret>[^\s\"']{12,})[\"']"
    signers = "Fernet,jwt.sign,jwt.verify,jwt.encode,jwt.decode,createHmac,hmac.new,SecretKeySpec"
    signing = rf"(?:{_any_of(signers.replace(',', ' '))}){literal}"
    yield SecretPattern(signers, "signing-call", signing, values.is_random)
    anchors = "login(,auth(,auth=(,auth = (,credential(,credentials(,getConnection("
    yield SecretPattern(
        anchors, "login-call", login + last, lambda value: _is_password(value) and values.is_distinctive(value)
    )


def _commands() -> Iterator[SecretPattern]:
    for programs, flag in _PASSWORD_FLAGS:
        pattern = rf"(?:{'|'.join(programs.split())})\w{{0,20}}(?= ){_IN_COMMAND}{flag}(?![\d.:]+\s){_ARGUMENT}"
        anchors = (program if len(program) > 3 else f"{program} " for program in programs.split())
        yield SecretPattern(",".join(anchors), "flag", pattern, _is_password)
    user = rf"(?:curl|http){_IN_COMMAND}(?:-[uUa] ?|--(?:proxy-user|user|auth)[ =])[\"']?"
    yield SecretPattern("curl ,http ", "curl-user", user + r"[^\s:\"']*:(?P<secret>[^\s\"'\\]+)", _is_password)
    yield SecretPattern("curl ", "curl-user", user + r"(?P<secret>[\w-]+):[\s\"']", values.is_random)
    yield SecretPattern("curl ", "flag", rf"curl{_IN_COMMAND}-b [\"']?[\w.-]+=(?P<secret>[^\s;\"']+)", _is_key)
    piped = rf"(?:echo|printf)(?: -n)? [\"']?(?:\w+:(?=\S+ \| (?:sudo )?chpasswd))?{_ARGUMENT}[\"']? ?\|[^\n|]*"
    readers = "--password-stdin,sudo -S,chpasswd,--with-token,passwd --stdin"
    yield SecretPattern(readers, "flag", rf"{piped}(?:{readers.replace(',', '|')})", _is_password, reach=300)
    login = r" login (?:--?\w+ )*(?P<secret>[\w.-]+)(?!\S)"
    yield SecretPattern(" login ", "flag", login, lambda key: values.is_random(key, 24))
    secret_set = rf"secret set{_IN_COMMAND}(?:-b|--body|--value)[ =]{_ARGUMENT}"
    yield SecretPattern("secret set ", "flag", secret_set, _is_password)


def _keys() -> Iterator[SecretPattern]:
    for table, accepts in ((vendors.PREFIXED, _is_filled_in), (vendors.PREFIXED_IF_RANDOM, values.is_random)):
        for rule, (prefixes, rest) in table.items():
            start = "" if prefixes.startswith(":") else _WORD_START
            yield SecretPattern(prefixes.replace(" ", ","), rule, f"{start}(?:{_any_of(prefixes)}){rest}", accepts)
    for rule, (marks, whole) in vendors.MARKED.items():
        yield SecretPattern(marks.replace(" ", ","), rule, _WORD_START + whole % _any_of(marks), reach=120)


@cache
def by_anchor() -> dict[bytes, list[SecretPattern]]:
    table: dict[bytes, list[SecretPattern]] = {}
    for pattern in (*_keys(), *_commands()):
        for anchor in pattern.anchors.split(","):
            table.setdefault(as_ascii(anchor), []).append(pattern)
    for pattern in _contexts():
        for spelling in in_each_case(pattern.anchors.split(",")):
            table.setdefault(spelling, []).append(pattern)
    return table


def cut_key_start(text: str) -> int | None:
    """If the text ends with the beginning of a vendor's key, the position at which that key starts."""
    word = _compiled(r"[\w.-]*").match(text[:-61:-1])
    begun = word[0][::-1] if word else ""
    prefix = next((prefix for prefix in _prefixes() if begun.startswith(prefix)), None)
    return len(text) - len(begun) if prefix and len(begun) >= len(prefix) + 7 and not begun.isalpha() else None


@cache
def _prefixes() -> list[str]:
    return [prefix for prefixes, _ in vendors.PREFIXED.values() for prefix in prefixes.split() if len(prefix) > 2]


def _any_of(texts: str) -> str:
    return texts.replace(".", r"\.").replace("+", r"\+").replace(" ", "|")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _kubernetes_secret(text: str, at: int) -> Iterator[SecretSpan]:
    if not _SECRET_KIND.match(text, at):
        return
    start = max(0, at - _YAML_REACH, *(text.rfind(mark, max(0, at - _YAML_REACH), at) for mark in _YAML_BOUNDS))
    ends = (text.find(mark, at + 1, at + _YAML_REACH) for mark in _YAML_BOUNDS)
    end = min([at + _YAML_REACH, *(end for end in ends if end > at)])
    for data in _DATA.finditer(text, start, end):
        for entry in _ENTRY.finditer(text, *data.span(3)):
            is_encoded = data[2] == "data" and _BASE64.fullmatch(entry[1])
            if is_encoded or values.is_secret(NameKind.KEY, entry[1], is_text=True):
                yield SecretSpan(*entry.span(1), "kubernetes-secret")


def _web_key(text: str, at: int) -> Iterator[SecretSpan]:
    start = max(0, at - _JSON_REACH, text.rfind("{", max(0, at - _JSON_REACH), at))
    end = text.find("}", at, at + _JSON_REACH)
    yield from (SecretSpan(*part.span(1), "web-key") for part in _PRIVATE_PART.finditer(text, start, max(at, end)))


DOCUMENTS: dict[bytes, Callable[[str, int], Iterator[SecretSpan]]] = {
    b"kind: Secret": _kubernetes_secret,
    b"kty": _web_key,
}
"""By anchor, the readers of documents whose fields are secret whatever their names."""
