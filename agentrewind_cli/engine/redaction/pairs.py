"""Finds the value after a name that suggests a secret, in settings, code, markup, commands, tables and prose."""

import re
from collections.abc import Iterable, Iterator

from agentrewind_cli.engine.redaction import values
from agentrewind_cli.engine.redaction.names import NameKind, kind_of
from agentrewind_cli.engine.redaction.spans import SecretSpan
from agentrewind_cli.patterns import lazy_pattern

RULE = "named-value"
_NAME_SIGNS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_LONGEST_NAME = 80
_NAME_END = lazy_pattern(r"[\w.-]{0,60}+(?=[\"'`\]):=>?|<*(, \t\r\n\[])", re.ASCII)
_NEW_LINE = r"[ \t]*\r?\n[ \t]*(?:(?:[\w./-]{1,99}[-:])?\d+(?:[\t→:|]|-(?=\s))|\+)?[ \t]*"
"""A line break, with the line number or diff mark that may follow it."""
_LINKS = {
    # Each pattern matches the text between a name and its value. The first that leads to a secret is used.
    "field": (
        rf"[\"']?(?:(?:: ?\{{|,)?(?:{_NEW_LINE}|[ \t]*)[\"']?\w+[\"']?"
        rf"[ \t]*[:=][ \t]*[\"']?[\w ]{{0,30}}+[\"']?){{0,2}}?"
        rf"(?:: ?\{{|[,:])?(?:{_NEW_LINE}|[ \t]*)[\"']?[\w:]{{0,9}}[Vv]alue[\"']?[ \t]*[:=][ \t]*"
        rf"|\"[ \t]*\{{[^{{}}]{{0,200}}?\bdefault[ \t]*=[ \t]*"
    ),
    "element": rf"(?:</\w+>(?:{_NEW_LINE})?<(?:string|value)|\"?(?: [\w:-]+=\"[^\"<>\n]*\")*)>(?:<!\[CDATA\[)?",
    "sign": (
        r"[\"'`]?[\])]?(?:\[\d*\]|\*\*| \([\w ]{1,20}\)| \d+| \{ get;[\w ;]*\}|(?: is \w+)? for (?:user )?[\w@.'-]+)?"
        r"(?:[ \t]*:[ \t]*[&A-Za-z][\w.&'\[\]<>|? ]{0,30}?(?= ?=[ \"'])| string| As String)?"
        r"[ \t]*(?::[=-](?! )|:=|=>|\?=|\|\|=?|\?\?=?|<-|[=!]={1,2}(?=[ \t]*[\"'])|=|:(?![:/?+])|or(?= [\"']))(?:\*\*)?"
        rf"[ \t]*(?:&\w+ )?(?:(?:[>|][-+]?|[(\\])?(?P<below>(?:{_NEW_LINE}){{1,2}}(?:- )?))?"
        r"(?P<call>\[\s*(?=[\"'])|(?:(?:new )?[\w:.\[\]]{1,30}\(\s*(?:default ?= ?)?"
        r"|ConvertTo-SecureString )(?=b?[\"'])|)"
    ),
    "argument": r"(?:[\"'],\s{0,80}(?:default ?[=:] ?)?|(?:[\"'\]]+\)\.(?:fill|type|send_?[kK]eys))?\()(?=[\"'])",
    "word": r"(?:[\"'`*]*(?: (?:for|of|to) [\w@.'\"-]+(?: [\w@.'\"-]+){0,2}?)? (?:is|was|to)(?: now)?:?| \|)?[ \t]+",
    "sentence": r",?(?: [a-z]+,?){1,7}:? [\"'`]?(?=[\w+/=-]{24})",
}
_LINK_PATTERNS = {name: lazy_pattern(source) for name, source in _LINKS.items()}
_QUOTED = lazy_pattern(r"""(?:[bruLN@]|f)?(?:"{3}|(["'`]))((?:(?!\1)[^\\\n]|\\.){1,8192}+)(?:\1|$)""")
_BARE = lazy_pattern(r"(?:(?![&;,][A-Za-z_][\w .-]{0,30}=|&amp;|</|<br)[^\s\"'`\\\x00-\x1f\udc80-\udcff]){1,8192}+")
_VALUE_FIELD = lazy_pattern(r"alue[\"']? *[:=]|default *=")
_SHORT_WORD = lazy_pattern(r"[A-Za-z_.]{0,11}+[\s,;()\]]")
_UNBROKEN = lazy_pattern(r"[^\s\"'&;,\\]{500,}")
_LIST = lazy_pattern(r"\[\s*$|- $")
_NEXT_ITEM = lazy_pattern(rf"[\"']?(?:,\s*[\"']|{_NEW_LINE}- [\"']?)([^\s\"']+)")
_VALUE_BEFORE = lazy_pattern(r'(?:"value": ?|setValue\()"([^"\n]+)",\s*(?:"(?:name|key)"|forHTTPHeaderField): ?"\Z')
_IN_BRACES = lazy_pattern(r"(?<=[dD]=)\{([^{}\s]+)\};")
_CALL = lazy_pattern(r"[A-Za-z_$][\w.$:?>-]*[(\[<{]")
_PHRASE = lazy_pattern(r"[A-Za-z0-9]+(?: [A-Za-z0-9]+){2,23}(?=[ \t]*(?:\r?\n|\Z| #))")
_TEXT_TYPE = lazy_pattern(r"(?i:default|secret|str|from|byte|some|secure|\[\s*$)")
_SCHEME = lazy_pattern(
    r"(?i:bearer|basic|token|bot|api-?key|key|oauth|ssws|splunk|geniekey|[a-z-]+-(?:key|\w*token)) +"
)
_COOKIE = lazy_pattern(r"(?:^|[; ])([\w.-]+)=\"?([^\s;\"'\\]+)")
_COOKIES = lazy_pattern(r"(?:(?!ookie:? )[^\r\n'\\]){1,8192}")
_SECRET_COOKIE_NAME = lazy_pattern(r"(?i:sess|sid$|auth|token|login|remember)")
_LONGEST_LINE = 2000
_TABLE_HEAD = lazy_pattern(r"[\w \"|,\t.-]+\r?")
_SQL_VALUES = lazy_pattern(r"[\w `\",]*\)\s*(?i:values)")
_SQL_ROW = lazy_pattern(r"\s*,?\s*\(((?:'[^'\n]*'|[^()'\n]|\(\))*)\)")
_SQL_ITEM = lazy_pattern(r"'[^']*'|[^,\s][^,]*")


def after_names(text: str, keywords: Iterable[int]) -> Iterator[SecretSpan]:
    """The secrets that follow names. `keywords` are the sorted positions of the KEYWORDS in the text."""
    done = 0
    for at in keywords:
        if at < done or not (rest := _NAME_END.match(text, at)):
            continue
        done = end = rest.end()
        before = text[max(0, at - _LONGEST_NAME) : at]
        start = at - len(before) + len(before.rstrip(_NAME_SIGNS))
        name = text[start:end]
        if name.endswith(("key", "Key")) and text[start - 1 : start] == " " and name.isalpha():
            word = text[max(0, start - 16) : start - 1].rpartition(" ")[2]
            if word[:1].isupper() or kind_of(f"{word} key") is not NameKind.LIKELY:  # As in `Stripe key` and `api key`.
                name = f"{word} {name}"
        if kind := kind_of(name):
            for span in _value_after(text, start, end, name, kind):
                done = span.end if span.start - end < _LONGEST_NAME and "\n" not in text[end : span.start] else done
                yield span
            if done == end and (run := _UNBROKEN.match(text, end)):  # Skip it, or it is read again for each name in it.
                done = run.end()


def in_field(name: str, value: str) -> list[SecretSpan]:
    """The secrets in a field's value. A name that ends with a comma is only the previous item of a list."""
    kind = kind_of(name)
    return _secrets_in(value, 0, name, kind, is_text=True, is_sure=not name.endswith(",")) if kind else []


def _value_after(text: str, start: int, end: int, name: str, kind: NameKind) -> list[SecretSpan]:
    ahead = text[start - 1 : start]
    if kind is NameKind.POSSIBLE and (ahead in ("?", "&") or name.startswith("--")):
        kind = NameKind.LIKELY
    for form, pattern in _LINK_PATTERNS.items():
        if form == "field" and not _VALUE_FIELD.search(text, end, end + 260):
            continue
        link = pattern.match(text, end)
        if link and (spans := _linked(text, form, link, name, kind, ahead)):
            return spans + list(_further_items(text, spans[-1].end, name, kind) if _LIST.search(link[0]) else ())
    if kind in (NameKind.PASSWORD, NameKind.KEY) and (cells := list(_column_below(text, start, end))):
        return [span for at, cell in cells for span in _secrets_in(cell, at, name, kind, is_text=False, is_sure=False)]
    if ahead == '"' and (before := _VALUE_BEFORE.search(text, max(0, start - 300), start)):
        return _secrets_in(before[1], before.start(1), name, kind, is_text=True, is_sure=True)
    return []


def _further_items(text: str, at: int, name: str, kind: NameKind) -> Iterator[SecretSpan]:
    while item := _NEXT_ITEM.match(text, at):
        at = item.end()
        yield from _secrets_in(item[1], item.start(1), name, kind, is_text=True, is_sure=False)


def _linked(text: str, form: str, link: re.Match[str], name: str, kind: NameKind, ahead: str) -> list[SecretSpan]:
    at, is_flag = link.end(), name.startswith("-")
    if form == "element":
        value = text[at : at + 8192].partition("<")[0].removesuffix("]]>")
        is_element = (ahead in ("<", ">", '"', ":") and text.startswith("<", at + len(value))) or "CDATA" in link[0]
        at += len(value) - len(value.lstrip())
        return _secrets_in(value.strip(), at, name, kind, is_text=True, is_sure=True) if is_element else []
    if form == "word" and (name.lower() in ("pass", "pw") or ("|" in link[0] and "." in name)):
        return []  # A verb, or a template's filter.
    if link[0] == ":" and ahead == ":":  # Parts of one name, as in an ARN.
        return []
    if name in ("PWD", "PASS") and (link[0] != "=" or text.startswith("/", at)):  # A folder, or a test's verdict.
        return []
    if form == "sentence":
        kind = NameKind.POSSIBLE
    is_sure = form in ("field", "sign") or (form == "word" and is_flag)
    if form == "sign" and link["call"] and not _TEXT_TYPE.search(link["call"]):
        kind = kind if kind is NameKind.POSSIBLE else NameKind.LIKELY
        is_sure = False
    if braced := _IN_BRACES.match(text, at):  # ODBC's quotes.
        return _secrets_in(braced[1], at + 1, name, NameKind.KEY, is_text=False, is_sure=True)
    if quoted := _QUOTED.match(text, at):
        is_sure |= form == "word" and link[0].endswith(" is ") and " " in quoted[2]
        return _secrets_in(quoted[2], quoted.start(2), name, kind, is_text=True, is_sure=is_sure)
    if (form == "sign" and link["call"]) or form == "argument":
        return []
    if kind is NameKind.COOKIES:
        found = _COOKIES.match(text, at)
        return _secrets_in(found[0], at, name, kind, is_text=True, is_sure=is_sure) if found else []
    if scheme := _SCHEME.match(text, at) if kind is not NameKind.PASSWORD else None:
        at = scheme.end()
    if (kind is not NameKind.PASSWORD and _SHORT_WORD.match(text, at)) or not (bare := _BARE.match(text, at)):
        return []
    if _CALL.match(text, at) and not _is_setting(link[0], name) and not _is_generated(bare[0]):
        return []
    value = _without_punctuation(bare[0])
    if form == "sign" and link["below"]:
        is_sure = link[0].partition("\n")[0].rstrip("-+ \r").endswith((">", "|"))
        if value.endswith(":") or "=" in value.rstrip("=") or bare[0].endswith(":"):
            return []
    ends_line = text[bare.end() : bare.end() + 1] in "\r\n" and value == bare[0]
    is_text = _is_setting(link[0], name) or form == "field" or (link[0] == ": " and name.isupper() and ends_line)
    spans = _secrets_in(value, at, name, kind, is_text=is_text, is_sure=is_sure)
    phrase = _PHRASE.match(text, at) if kind is NameKind.PASSWORD and form != "word" and is_sure else None
    if phrase and value.isalpha() and values.is_secret(kind, phrase[0], name, is_text=False):
        return [SecretSpan(*phrase.span(), RULE)]
    return spans


def _is_generated(value: str) -> bool:
    """Whether a password manager may have made the value. Such a value can look like a function call."""
    return values.is_random(value, 12) and any(sign in value for sign in "!@#%^&")


def _is_setting(link: str, name: str) -> bool:
    """Whether this cannot be code, like `DB_PASSWORD=word` and `--password=word`. `password=word` can be."""
    return link == "=" and (name.isupper() or name.startswith("-"))


def _without_punctuation(value: str) -> str:
    """The value without the punctuation that ends the sentence or the expression around it."""
    while True:
        last = value[-1:]
        opening = {")": "(", "]": "[", "}": "{", ">": "<"}.get(last)
        if not last or not (last in ".,;:" or (opening and opening not in value)):
            return value
        value = value[:-1]


def _secrets_in(value: str, at: int, name: str, kind: NameKind, *, is_text: bool, is_sure: bool) -> list[SecretSpan]:
    if kind is NameKind.COOKIES and "=" in value.rstrip("="):
        cookies = (cookie for cookie in _COOKIE.finditer(value) if _is_secret_cookie(cookie[1], cookie[2]))
        return [SecretSpan(at + cookie.start(2), at + cookie.end(2), RULE) for cookie in cookies]
    if kind is not NameKind.PASSWORD and (scheme := _SCHEME.match(value)):
        value, at = value[scheme.end() :], at + scheme.end()
    kind = NameKind.LIKELY if kind is NameKind.COOKIES else kind
    is_found = values.is_secret(kind, value, name, is_text=is_text, is_sure=is_sure)
    return [SecretSpan(at, at + len(value), RULE)] if is_found else []


def _is_secret_cookie(name: str, value: str) -> bool:
    return values.is_secret(NameKind.KEY if _SECRET_COOKIE_NAME.search(name) else NameKind.LIKELY, value, is_text=True)


def _column_below(text: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The cells below the column name at `start:end`, with their positions: in CSV, Markdown, SQL or its output."""
    if not text[max(0, start - 30) : start].rstrip(' "`').endswith(("|", ",", "\t", "(", "\n")) and start:
        return
    line_start = max(text.rfind("\n", max(0, start - _LONGEST_LINE), start) + 1, start - _LONGEST_LINE)
    before = text[line_start:start]
    line_end = text.find("\n", end, end + _LONGEST_LINE)
    if keyword := _SQL_VALUES.match(text, end, end + _LONGEST_LINE):
        yield from _inserted_cells(text, keyword.end(), before.rpartition("(")[2].count(","))
    elif line_end > 0 and _TABLE_HEAD.fullmatch(text, line_start, line_end):
        head = text[line_start:line_end]
        # A comma with a space after it separates the arguments of a call, not columns.
        if sign := next((sign for sign in "|\t," if sign in head.strip().rstrip(",") and ", " not in head), None):
            yield from _table_cells(text, line_end + 1, sign, before.count(sign), head.count(sign))


def _inserted_cells(text: str, at: int, column: int) -> Iterator[tuple[int, str]]:
    while row := _SQL_ROW.match(text, at):
        at = row.end()
        for item in list(_SQL_ITEM.finditer(text, *row.span(1)))[column : column + 1]:
            if item[0].startswith("'"):
                yield item.start() + 1, item[0][1:-1]


def _table_cells(text: str, at: int, sign: str, column: int, signs: int) -> Iterator[tuple[int, str]]:
    while at < len(text):
        end = text.find("\n", at, at + _LONGEST_LINE) + 1 or min(len(text), at + _LONGEST_LINE)
        line = text[at:end]
        if line.count(sign) == signs:
            cells = line.split(sign)
            cell = cells[column].strip().strip('"`')
            yield at + sum(len(each) + 1 for each in cells[:column]) + cells[column].find(cell), cell
        elif re.search(r"\w", line) or not line.strip():
            return
        at = end
