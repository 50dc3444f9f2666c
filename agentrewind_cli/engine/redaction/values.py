"""Whether a value is a secret, given what its name or its place says."""

import os

from agentrewind_cli.engine.redaction.names import NameKind, kind_of, words_of
from agentrewind_cli.patterns import lazy_pattern

MIN_SECRET_LENGTH = 8

_FOLLOWERS = (
    "abcdfgiklmnprstuvwxy baceijloprsuy cacehiklmorstuy dabdefgilnorstuy eabcdefgiklmnopqrstuvwxy faefilorstuy "
    "gaeghilnorsu haeiortu iabcdefglmnoprstvxz jaeouw kaeilsw labcdefilnopstuy mabdeilmopstu nacdefgiklmnopstuvy "
    "oabcdfgiklmnoprstuvwx padehiloprstuwy qu racdefgiklmnoprstuvwy sacdefghiklmnoprstuwy tabcdefhilmnoprstuwy "
    "uabcdefgilmnoprst vaeio waehinorst xceipt yeimnpst zei "
)
"""Each letter, and those that commonly follow it in English and in code."""
_COMMON_PAIRS = frozenset(group[0] + follower for group in _FOLLOWERS.split() for follower in group[1:])
_PAIR = lazy_pattern(r"(?=([a-z][a-z0-9]|[0-9][a-z]))")
_CASE_FLIP = lazy_pattern(r"[a-z][A-Z](?![a-z]{2})")
_LONG_RUN = lazy_pattern(r"[A-Za-z0-9]{12,}")
_HASH_OR_ID = lazy_pattern(
    r"(?:[a-z]+[_:-])*(?:[0-9a-fA-F-]+|[0-9A-Z]{26})|[a-z]+_[A-Za-z0-9]+|.*(?:[.:]|[0-9a-f]{32}|(?:^|/)[a-z_-]+/).*"
)
_REFERENCE = lazy_pattern(
    r"\$(?:env:)?[A-Z_][A-Z0-9_]*(?![\w$!@#])|\$(?:2[aby]|argon2\w*|apr1|[156y]|ANSIBLE_VAULT)[$;]|ENC[\[(]|\w+://|arn:"
    r"|(?:env|file|vault|secret|os\.environ)[:/]|@Microsoft|(?:pbkdf2|sha\d+)[_:$-]|(?:required|nullable|sometimes)\|"
    r"|\$\(\w+[ )]|.*(?:\$\{\w|\{\{|\*\*\*|[xX]{8}|\.\.\.|…|•|\[redacted|\\[dwsS][+*{]|\[(?:[aA]-[zZfF]|0-9))"
)
_SLOT = lazy_pattern(
    r"[<{\[(]|\$[({]|\$(?:[a-z_][A-Za-z_]*\d?|[A-Z][A-Za-z]+|\d)(?![\w$!@#])|#\{|%[(a-z]\W|%\(|%\w+%$|%[sdv]$"
    r"|[&*][A-Za-z_]+$|![A-Za-z]+$|\^.*[\[(]|.*\{\w*\}"
)
_PATH = lazy_pattern(r"(?:~|\.\.?|[A-Za-z]:)?(?:[/\\][\w.@ -]+)+[/\\]?|[\w./-]+\.(?:pem|key|json|txt|p12|ya?ml|env|py)")
_SURELY_A_PATH = lazy_pattern(r"(?:~|\.\.?)?/[\w./@-]+\.[a-z0-9]{2,5}|/(?:home|Users|tmp|var|etc|run|opt|usr|root)/\S*")
_STAND_IN_WORD = lazy_pattern(r"your\w*|x{3,}|examples?|placeholder|redacted|change(?:me|this|it)|replace\w*|here|todo")
_PLAIN_WORD = lazy_pattern(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}")
_LETTERS_AND_JOINS = lazy_pattern(r"(?:[^\W\d]|[.:/-])+[.!?:]?")
_IDENTIFIER = lazy_pattern(r"[&*!@$:]?[A-Za-z_]\w*(?:(?:\??\.|::|->)[A-Za-z_]\w*)*[?!]?")
_CALL = lazy_pattern(r"[\w.]+\(.*\)")
_ASSIGNMENT = lazy_pattern(r"[a-z_]+=")
_DOTTED_NAME = lazy_pattern(r"(?:[a-z_]+\.){3,}\w+|[\w/.-]+\.(?:[a-z]{2,4}|gz)")
_TOKEN_SIGNS = lazy_pattern(r"[\w+/=.~%:|$-]+")
_TOKEN = lazy_pattern(r"[A-Za-z0-9_+/=.~%:|$@!#*^-]+")
_TECHNICAL = lazy_pattern(
    r"(?:sha|md|utf|base|aes|rsa|[hre]s|[Uu]?int|float|[uif]|varchar|bytes|argon|oauth|pbkdf|ed|v|x)-?\d{1,5}(?:id|Array)?|AWS4-[\w-]+"
    r"|[a-z]+\?|\d+(?:\.\d+)*(?:px|em|ms|min|[smhdk%])?|[\^~>=<]+\d[\w.]*|\d{4}-\d\d-\d\d.*|#[0-9a-fA-F]{3,8}"
)
_DEFAULTS_AND_TERMS = {
    *("administrator", "always", "bcrypt", "boolean", "default", "disabled", "enabled", "encrypted", "expired"),
    *("grafana", "hashed", "hidden", "identifier", "incorrect", "inherit", "integer", "invalid", "keyword"),
    *("mariadb", "masked", "minioadmin", "missing", "mongodb", "nullable", "number", "object", "optional"),
    *("password", "passwd", "passphrase", "postgres", "postgresql", "private", "prompt", "public", "rabbitmq"),
    *("removed", "required", "secret", "sensitive", "string", "testing", "undefined", "unknown", "username"),
}
_SMALL_WORDS = {"a", "an", "and", "as", "at", "de", "for", "from", "in", "is", "of", "on", "the", "to", "with"}
_WORDS_ABOUT_PASSWORDS = {
    *("are", "be", "can", "cannot", "characters", "enter", "failed", "has", "if", "incorrect", "invalid", "key"),
    *("must", "no", "not", "optional", "or", "passe", "password", "passwords", "please", "required", "secret"),
    *("see", "set", "should", "str", "string", "that", "this", "token", "too", "use", "used", "was", "when"),
    *("will", "you", "your"),
}


def is_random(value: str, shortest: int = 16) -> bool:
    """Whether a value looks random: it has many pairs of characters that are rare in words."""
    if len(value) < shortest or " " in value or not value.isascii():
        return False
    pairs = _PAIR.findall(value[:100].lower())
    odd = sum(pair not in _COMMON_PAIRS for pair in pairs) + len(_CASE_FLIP.findall(value, 0, 100))
    return odd >= max(3.5, len(pairs) * 0.33)


def is_like_a_word(value: str) -> bool:
    pairs = _PAIR.findall(value.lower())
    return value.replace("-", "").replace("_", "").isalpha() and _COMMON_PAIRS.issuperset(pairs)


def is_token(value: str) -> bool:
    """Whether the value has no character that would end a value in a URL, a list or a sentence."""
    return _TOKEN.fullmatch(value) is not None


def is_stand_in(value: str) -> bool:
    """Whether the value is a template's slot, a reference, a path, a hash, or words like `your-key-here`."""
    if _REFERENCE.match(value) or _SURELY_A_PATH.fullmatch(value) or len(set(value.lower()) - set("-_ ")) < 2:
        return True
    asks = len(value) < 80 and any(map(_STAND_IN_WORD.fullmatch, words_of(value)))
    return bool(asks or _SLOT.match(value) or _PATH.fullmatch(value)) and not is_random(value, 10)


def is_secret(kind: NameKind, value: str, name: str = "", *, is_text: bool, is_sure: bool = True) -> bool:
    """`is_text`: the value cannot be code, as in quotes. `is_sure`: it belongs to the name, not just follows it."""
    if len(value) < 4 or is_stand_in(value) or (_TECHNICAL.fullmatch(value) and not value.isdigit()):
        return False
    if "://" in value or (not is_sure and _ASSIGNMENT.match(value)):
        return False
    if kind is not NameKind.PASSWORD and _is_dotted_name(value):
        return False
    if kind is NameKind.LIKELY and not name.isupper() and not _TOKEN_SIGNS.fullmatch(value):
        return False
    if not is_sure and value.isidentifier() and {word for word in words_of(name) if len(word) > 2} & {*words_of(value)}:
        return False  # It is only the next name in a list of names.
    if kind is NameKind.POSSIBLE:
        return is_random(value, 20) and not _HASH_OR_ID.fullmatch(value)
    if is_random(value, 12 if kind is NameKind.LIKELY else MIN_SECRET_LENGTH):
        return is_text or not _is_code(value)
    if not is_text and _is_code(value):
        return False
    if kind is NameKind.LIKELY:
        return is_sure and any(_mixes_digits(run) and len(run) >= 16 for run in _LONG_RUN.findall(value))
    if kind is NameKind.KEY:
        is_mixed = len(value) >= MIN_SECRET_LENGTH and _mixes_digits(value) and value.isascii() and " " not in value
        return (is_mixed and (is_sure or len(value) >= 16)) or (is_sure and is_text and _is_one_long_word(value))
    return _is_password(value, name, is_text, is_sure)


def is_distinctive(value: str) -> bool:
    """Whether a secret can be searched for everywhere. A plain word or a small number would match too often."""
    if value.isdigit():
        return len(value) >= MIN_SECRET_LENGTH
    if _LETTERS_AND_JOINS.fullmatch(value):
        return len(value) >= MIN_SECRET_LENGTH and (not _PLAIN_WORD.fullmatch(value) or is_random(value, 10))
    return len(value) >= 20 or (len(value) >= (10 if " " in value else 5) and not _TECHNICAL.fullmatch(value))


def is_secret_variable(name: str, value: str) -> bool:
    """Whether a variable is secret. Its value is never code or prose, so its name is trusted more than in text."""
    kind = kind_of(name.upper()) or kind_of(name)
    if kind is None or not value or name.startswith(("GIT_CONFIG_", "PWD")):
        return False
    if os.path.isabs(value) and os.path.exists(value):
        return False
    if kind in (NameKind.LIKELY, NameKind.POSSIBLE):  # Such as REPORT_KEY=reports/2024.csv.
        is_name = "://" in value or _DOTTED_NAME.fullmatch(value) or len(value) < MIN_SECRET_LENGTH
        return not is_name and (is_random(value, MIN_SECRET_LENGTH) or _is_one_run(value))
    return kind is NameKind.PASSWORD or (len(value) >= 6 and "://" not in value)


def _is_dotted_name(value: str) -> bool:
    return bool(_DOTTED_NAME.fullmatch(value)) and not any(map(is_random, value.split(".")[:-1]))


def _is_one_run(value: str) -> bool:
    return "." not in value and "/" not in value and " " not in value and (value.isalnum() or len(value) >= 16)


def _is_password(value: str, name: str, is_text: bool, is_sure: bool) -> bool:
    if value.isdigit():
        return is_sure and (is_text or len(value) >= 6)
    if " " in value:
        return is_sure and _is_passphrase(value, is_text)
    if not is_sure and _CALL.fullmatch(value):
        return False
    if not _LETTERS_AND_JOINS.fullmatch(value):
        return len(value) >= (4 if is_sure else 6) and any(map(str.isalnum, value)) and (is_sure or not kind_of(value))
    # Only letters are left. Accept `swordfish` or `my-cat-bob`, but no label, field name or well-known default.
    words = words_of(value)
    if not (is_sure and is_text and len(value) >= 6 and value.isascii()) or value.isupper() or "." in value:
        return False
    if len(words) == 1:
        return value.islower() and value not in _DEFAULTS_AND_TERMS and value not in name.lower()
    return words != words_of(name) and ("_" not in value or not kind_of(value))


def _is_passphrase(value: str, is_text: bool) -> bool:
    """Whether several words are a passphrase, and not a label, a message or a description."""
    words = [word.strip(".,:;!?()") for word in value.lower().split()]
    has_digit = any(map(str.isdigit, value))
    is_sentence = (value[0].isupper() and not has_digit) or value[-1] in ".:?"
    if is_sentence or "=" in value or not (2 if has_digit else 3) <= len(words) <= 24:
        return False
    # This is the seed phrase of a wallet.
    if len(words) >= 12 and all(word.isalpha() and len(word) >= 3 for word in words):
        return True
    small = sum(word in _SMALL_WORDS for word in words)
    return _WORDS_ABOUT_PASSWORDS.isdisjoint(words) and small <= (len(words) // 3 if is_text else 0)


def _is_code(value: str) -> bool:
    if value.endswith(("(", "[")):
        return True
    if not _IDENTIFIER.fullmatch(value) or value[-1] == "!":
        return False
    if words_of(value)[-1:] in (["key"], ["token"]) and value[-1].isalpha():
        return True
    if any(sign in value for sign in (".", "::", "->")):
        return not any(is_random(part) for part in value.split("."))
    is_numbered_name = sum(map(str.isdigit, value)) < 2 and ("_" in value or kind_of(value) is not None)
    return (is_numbered_name or not any(map(str.isdigit, value))) and not is_random(value, 10)


def _is_one_long_word(value: str) -> bool:
    return len(value) >= 16 and value.isascii() and value.isalpha() and not kind_of(value)


def _mixes_digits(value: str) -> bool:
    return any(map(str.isdigit, value)) and (any(map(str.isalpha, value)) or len(value) >= 12)
