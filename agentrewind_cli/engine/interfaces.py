"""What a plugin can add to the engine: a codec, a provider, a preset or a scorer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import Prompt, Reply, Request, Response

_AFTER_BLANK_LINE = lazy_pattern(r".*?(?:\r\n\r\n|\n\n|\r\r)|.+", re.DOTALL)


class Noise(Struct, frozen=True, kw_only=True):
    """What may differ between two requests that still mean the same."""

    paths: tuple[str, ...] = ()
    """JSON paths into the body, `query.NAME` or `header.NAME`: left out of the comparison."""
    text: tuple[str, ...] = ()
    """Regular expressions for text inside strings: left out of the comparison."""
    masks: tuple[str, ...] = ()
    """`uuid`, `time`, `tmp`, `cwd` or regular expressions: each recorded value binds to one live value."""

    def __add__(self, other: "Noise") -> "Noise":
        return Noise(paths=self.paths + other.paths, text=self.text + other.text, masks=self.masks + other.masks)


class Overrides(Struct, frozen=True, kw_only=True):
    """What a fork changes in a request."""

    system: str | None = None
    model: str | None = None
    tool_results: Mapping[str, str] = {}
    """New content for tool results, by call id, or by tool name where the format has no ids."""


class Codec(ABC):
    """Reads and writes one wire format. A reading may be partial, but should not raise on odd input."""

    name: str
    priority: int = 0
    """Where several codecs recognise a request, the highest wins."""
    noise: Noise = Noise()
    significant_headers: tuple[str, ...] = ()
    """Request headers that count even if their names look like noise. Their values are lists, in any order."""
    tool_call_words: tuple[str, ...] = ()
    """Every response that asks for a tool holds one of them. Optional: a replay starts sooner if none is found."""
    limit_params: tuple[str, ...] = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    """Where a prompt's `params` hold the output limit, with a dot between nested keys. The first is written."""
    temperature_params: tuple[str, ...] = ("temperature",)

    @abstractmethod
    def recognises(self, request: Request) -> bool:
        """Whether this asks a model for a turn. Called for every request, so look at the path first."""

    @abstractmethod
    def read_request(self, request: Request) -> Prompt: ...

    @abstractmethod
    def read_response(self, request: Request, response: Response) -> Reply:
        """Plain or streamed, whole or cut short, an answer or an error."""

    @abstractmethod
    def override(self, request: Request, overrides: Overrides) -> Request:
        """A copy with the overrides applied and nothing else changed."""

    @abstractmethod
    def write_reply(self, request: Request, reply: Reply) -> Response:
        """The provider's own shape of this reply, streamed if the request asks for that."""

    def write_request(self, prompt: Prompt) -> Request:
        """A request for this prompt. Its path is relative to the provider's default upstream."""
        raise NotImplementedError(f"The {self.name} codec cannot write requests.")

    def tool_choice(self, name: str) -> dict[str, Any]:
        """The `params` that make the model call this tool, where the format has any."""
        return {}

    def write_error(self, request: Request, status: int, message: str) -> Response:
        """An error that the provider's SDKs can show."""
        return error_response(status, message)

    def is_final(self, tail: bytes) -> bool:
        """Whether a stream whose last bytes these are has sent its last frame, after which clients may hang up."""
        return False

    def split(self, body: bytes, headers: Mapping[str, str]) -> list[Frame]:
        """Cut a response into frames. Override this and `join` for a binary framing."""
        return text_frames(body)

    def join(self, frames: list[Frame]) -> bytes:
        """The inverse of `split`, also after the frames' text has changed."""
        return "".join(frame.text for frame in frames).encode("utf-8", "surrogateescape")


def text_frames(body: bytes) -> list[Frame]:
    """Cut after each blank line, as server-sent events are."""
    text = body.decode("utf-8", "surrogateescape")
    if "\r" in text:
        return list(map(Frame, _AFTER_BLANK_LINE.findall(text)))
    *whole, rest = text.split("\n\n")
    frames = [Frame(each + "\n\n") for each in whole]
    return [*frames, Frame(rest)] if rest else frames


def error_response(status: int, message: str) -> Response:
    """An error whose `error.message` every provider's SDK shows."""
    error = {"type": "error", "error": {"type": "agentrewind_error", "message": message, "code": status}}
    return Response(status=status, headers={"content-type": "application/json"}, body=Body.of_json(error))


class Provider:
    """A model service. It gets one route through the gateway, `$AGENTREWIND_URL/NAME`."""

    name: str
    aliases: tuple[str, ...] = ()
    """Other names that `--provider` and `--judge-provider` accept for it."""
    default_upstream: str = ""
    url_variables: Mapping[str, str] = {}
    """The variables that point clients at it, each with the path that its value has after the upstream."""
    key_variables: tuple[str, ...] = ()
    token_variables: tuple[str, ...] = ("*AUTH_TOKEN", "*AD_TOKEN")
    """A key from a variable with such a name is sent as a bearer token, and not through `credentials`."""
    signing_variables: tuple[str, ...] = ()
    """The variables with which its clients sign requests. A replay of its traffic sets them to dummies."""
    variables: Mapping[str, str] = {}
    """These are set in every run, for example to turn off the telemetry of its clients."""
    ca_bundle_variables: tuple[str, ...] = ()
    """Its clients trust only the certificates in the file that such a variable names."""
    extra_ca_variables: tuple[str, ...] = ()
    """Its clients trust the usual certificates, and also those in the file that such a variable names."""
    hosts: tuple[str, ...] = ()
    """Its host names, in which `*` stands for any text."""
    secret_headers: tuple[str, ...] = ()
    secret_query_keys: tuple[str, ...] = ()
    codec: str = ""
    """The name of the codec that writes a new request for it."""
    model_prefixes: tuple[str, ...] = ()
    """A prompt that was stored without its request gets the format of the provider with the longest such prefix."""
    price_id: str = ""
    """Its id in the genai-prices package, if that is not its name."""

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


class Preset:
    name: str
    programs: tuple[str, ...] = ()
    """The names of its executable and of its packages."""
    arguments: tuple[str, ...] = ()
    """Put in after the program's name, in every mode. The session stores the command without them."""
    variables: Mapping[str, str] = {}
    """Set in every mode, such as to turn off update checks."""
    noise: Noise = Noise()
    """Applies to the whole of a session in which `recognises` finds the program."""

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        """What it needs of `--intercept`. A provider's own host then leads to that provider's upstream."""
        return []

    def recognises(self, request: Request) -> bool:
        """Whether the program wrote this recorded request, however it was started. Look at the body."""
        return False


class Scorer(ABC):
    """Chosen with `--scorer NAME`. It is called for one rollout at a time."""

    name: str

    @abstractmethod
    def score(self, rollout: dict[str, Any]) -> float | Mapping[str, Any]:
        """A number, higher being better, or `{"score", "reason", "metadata"}`."""
