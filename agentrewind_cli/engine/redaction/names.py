"""What a name says about its value."""

from enum import Enum
from functools import lru_cache

from agentrewind_cli.patterns import lazy_pattern


class NameKind(Enum):
    PASSWORD = "A person may have chosen it, so it can be short or made of words."
    KEY = "A machine made it."
    LIKELY = "It is secret if it looks random."
    POSSIBLE = "It is secret if it looks random, and not like a hash or an id."
    COOKIES = "A list of names and values."


KEYWORDS = (
    *("pass", "pwd", "pw", "secret", "token", "_tok", "tkn", "key", "auth", "cred", "cookie", "bearer", "salt"),
    *("pepper", "psk", "_pat", "sessid", "sessionid", "NET_SessionId", "_session", ".sid", "mnemonic", "phrase"),
    *("csrf", "xsrf", "jwt", "_pin", "hmac"),
)
"""Every name that suggests a secret holds one of these."""

_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = lazy_pattern(
    r"\w*(?:passwords?|passwd|passphrase|passcode|passwort|pwd)|pw|psk|mnemonic"
    r"|(?:db|pg|ssh|key|store|require|admin|root|user|smtp|ftp|mysql|sql|mail|proxy|bind|src|dest|wifi)(?:pass|pw)"
    r"|(?:masterauth|pass)"
)
_KEY_QUALIFIERS = {
    *("api", "access", "account", "admin", "aes", "app", "application", "auth", "client", "consumer", "crypto"),
    *("decryption", "deploy", "developer", "enc", "encrypt", "encryption", "fernet", "hmac", "ingest", "jwt"),
    *("licence", "license", "master", "priv", "private", "role", "secret", "service", "shared", "preshared"),
    *("sign", "signing", "ssh", "subscription", "unseal", "webhook", "write"),
}
_HARMLESS_KEYS = {
    *("cache", "column", "dedup", "dedupe", "dict", "entry", "field", "file", "foreign", "group", "hash", "host"),
    *("idempotency", "idempotence", "idempotent", "index", "issue", "item", "lock", "lookup", "map", "message"),
    *("next", "node", "object", "partition", "project", "pub", "public", "publishable", "query", "range", "record"),
    *("recv", "content", "row", "s", "shard", "site", "sort", "start", "state", "storage", "thread", "translation"),
    *("unique", "evaluated", "websocket", "socket", "metadata", "tag", "event", "task", "job", "run", "blob"),
}
_HARMLESS_TOKENS = {
    *("bos", "cancel", "cancellation", "change", "cls", "continuation", "continue", "cursor", "delta", "design"),
    *("end", "eos", "idempotency", "mask", "next", "pad", "page", "pagination", "paging", "prev", "previous"),
    *("progress", "request", "resume", "sep", "skip", "special", "start", "starting", "stop", "sync", "unk"),
    *("forward", "backward", "sequence"),
}
_ABOUT_A_SECRET = {
    *("address", "alphabet", "characters", "chars", "charset", "hasher", "hashers", "validator", "validators"),
    *("algorithm", "alias", "arn", "at", "audience", "budget", "checksum", "class", "code", "column", "command"),
    *("count", "date", "description", "digest", "dir", "directory", "domain", "email", "enabled", "encoding"),
    *("endpoint", "env", "error", "expiration", "expire", "expires", "expiry", "field", "file", "filename"),
    *("fingerprint", "format", "hash", "help", "helper", "hint", "host", "id", "identifier", "ids", "index"),
    *("input", "issuer", "label", "len", "length", "lifetime", "limit", "location", "manager", "max", "message"),
    *("method", "min", "mode", "model", "msg", "name", "names", "namespace", "param", "path", "pattern", "pub"),
    *("placeholder", "policy", "port", "prefix", "prompt", "provider", "public", "rate", "ref", "regex", "region"),
    *("required", "rounds", "scheme", "scope", "selector", "sha", "sid", "size", "sock", "source", "status"),
    *("strategy", "suffix", "template", "time", "timeout", "title", "ttl", "type", "uri", "url", "usage", "user"),
    *("username", "uuid", "var", "variable", "vault", "version"),
}
_SAME_SECRET = {
    *("again", "b", "backup", "base", "confirm", "confirmation", "current", "data", "default", "dev"),
    *("development", "hex", "live", "local", "new", "old", "plain", "plaintext", "primary", "prod", "production"),
    *("qa", "raw", "ro", "rw", "secondary", "stage", "staging", "str", "string", "test", "text", "v", "value"),
}
_NOT_A_PASS = frozenset(("first", "second", "single", "multi", "one", "two", "render", "forward", "backward", "proxy"))
_SESSION_COOKIE = lazy_pattern(r"\w*SESS(?:ION)?ID|sessionid|ASP\.NET_SessionId|[\w-]+\.sid|\w+_session")
_SECRET_HEADER = lazy_pattern(r"auth(?:orization)?$|cookie|secret|passw|credential|signature|token$|(?:^|[-_]|api)key$")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name.replace("OAuth", "Oauth"))]


@lru_cache(4096)
def kind_of(name: str) -> NameKind | None:
    """The kind of secret that a name suggests. Its last keyword decides, unless a word like `url` follows it."""
    if _SESSION_COOKIE.fullmatch(name):
        return NameKind.LIKELY
    words = words_of(name)
    if words[-2:] == ["secret", "id"]:  # In HashiCorp Vault, this is the secret half of a login.
        return NameKind.LIKELY
    for index in reversed(range(len(words))):
        if words[index] in _ABOUT_A_SECRET:
            return None
        if words[index] in ("key", "keys", "token") and _is_harmless(words[index], words[:index], name):
            return None
        if kind := _kind_of_word(words[index], words[:index], name):
            if _SAME_SECRET.issuperset(words[index + 1 :]) or kind is NameKind.POSSIBLE:
                return kind
            return NameKind.POSSIBLE if kind is NameKind.LIKELY and not name.isupper() else NameKind.LIKELY
    return None


@lru_cache(1024)
def is_secret_header(name: str) -> bool:
    words = words_of(name)
    is_harmless = words[-1:] in (["key"], ["token"]) and _is_harmless(words[-1], words[:-1], name)
    return bool(_SECRET_HEADER.search(name)) and not is_harmless and not name.startswith("access-control-")


def _is_harmless(word: str, before: list[str], name: str) -> bool:
    if before[-2:] == ["public", "key"]:  # The public key token of a .NET assembly is not secret.
        return True
    harmless = _HARMLESS_TOKENS if word == "token" else _HARMLESS_KEYS
    return bool(before) and before[-1] in harmless and "secret" not in before and "STORAGE_KEY" not in name


def _kind_of_word(word: str, before: list[str], name: str) -> NameKind | None:
    previous = before[-1] if before else ""
    if _PASSWORD.fullmatch(word) or (word == "phrase" and previous in ("pass", "seed", "recovery", "secret")):
        is_harmless = name in ("OLDPWD", "NOPASSWD") or (word == "pass" and previous in _NOT_A_PASS)
        return None if is_harmless and name != "PROXY_PASS" else NameKind.PASSWORD
    if word.endswith("secret") or (word == "pin" and name.isupper() and before):
        return NameKind.PASSWORD
    if word in ("tok", "tkn"):
        return NameKind.LIKELY
    if word.endswith("token"):
        return NameKind.KEY if before or word != "token" or name.isupper() else NameKind.LIKELY
    if word.endswith(("key", "keys")):
        glued = word.rpartition("key")[0]
        if (glued or previous) in _KEY_QUALIFIERS or glued.endswith("api"):
            return NameKind.PASSWORD if "secret" in (glued, previous) else NameKind.KEY
        if glued or (word == "keys" and not name.isupper()):
            return None
        return NameKind.LIKELY if before or name.isupper() else NameKind.POSSIBLE
    if word in ("cookie", "cookies"):
        return NameKind.COOKIES
    if word in ("credential", "credentials", "creds", "authorization") or (word in ("pat", "auth") and name.isupper()):
        return NameKind.KEY
    if word in ("auth", "bearer", "salt", "pepper", "csrf", "xsrf", "jwt", "hmac", "secrets", "pat"):
        return NameKind.LIKELY
    return None
