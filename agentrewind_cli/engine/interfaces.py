"""What a plugin can add to the engine: a codec, a provider, a preset or a scorer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import Prompt, Reply, Request, Response

_AFTER_BLANK_LINE = lazy_pattern(r".*?(?:\r\n\r\n|\n\n|\r\r)|.+", re.DOTALL)


class Noise(Struct, frozen=True, kw_only=True):
    """What may differ between two requests that still mean the same."""

    paths: tuple[str, ...] = ()
    """These JSON paths into the body, `query.NAME` or `header.NAME` are left out of the comparison."""
    text: tuple[str, ...] = ()
    """Text inside strings that matches one of these regular expressions is left out of the comparison."""
    masks: tuple[str, ...] = ()
    """Each is `uuid`, `time`, `tmp`, `cwd` or a regular expression. A recorded value is paired with one new value."""
    tools: tuple[str, ...] = ()
    """The results of these tools are replaced by the recorded ones, and the files are checked. `*` is any text."""
    outputs: tuple[str, ...] = ()
    """For a program that sends results as plain messages: the `value` of each regular expression is such a result."""
    failures: tuple[str, ...] = ()
    """Each match of one of these regular expressions in such a result is a command that failed."""
    files: tuple[str, ...] = ()
    """The program's own files in a project, which are not checked. `*` is any text in a path from the workspace."""

    def __add__(self, other: "Noise") -> "Noise":
        return Noise(**{name: getattr(self, name) + getattr(other, name) for name in self.__struct_fields__})


class Overrides(Struct, frozen=True, kw_only=True):
    """What a fork changes in a request."""

    system: str | None = None
    model: str | None = None
    tool_results: Mapping[str, str] = {}
    """New content for tool results, by call id, or by tool name where the format has no ids."""
    replacements: tuple[tuple[str, str], ...] = ()
    """Pairs of an old and a new text, for all that the model reads. Ids, keys and signed reasoning stay as they are."""
    append_system: str | None = None
    """Text to add at the end of the system prompt. The rest of that stays, with its blocks and cache marks."""
    say: str | None = None
    """A user message to add."""
    say_after: int = 0
    """How many of the messages that `read_request` gives come before `say`."""


class Codec(ABC):
    """Reads and writes one wire format. For unusual input, it returns the part that it understands."""

    name: str
    priority: int = 0
    """If several codecs recognise a request, the one with the highest priority is used."""
    noise: Noise = Noise()
    significant_headers: tuple[str, ...] = ()
    """These headers are compared even if their names look like noise. Each value is a list, in any order."""
    tool_call_words: tuple[str, ...] = ()
    """Every response that asks for a tool contains one of these. A replay starts sooner if the session has none."""
    limit_params: tuple[str, ...] = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    """Where a prompt's `params` hold the output limit, with a dot between nested keys. The first is written."""
    temperature_params: tuple[str, ...] = ("temperature",)
    history_field: str = "messages"
    """The top-level list of a request that holds the conversation."""
    result_fields: tuple[str, ...] = ("content",)
    """The fields of a tool's result that say what the tool did. The first holds its output."""

    @abstractmethod
    def recognises(self, request: Request) -> bool:
        """Returns whether the request asks a model for a turn. It sees every request, so look at the path first."""

    @abstractmethod
    def read_request(self, request: Request) -> Prompt: ...

    @abstractmethod
    def read_response(self, request: Request, response: Response) -> Reply:
        """The response may be plain or streamed, complete or cut short, an answer or an error."""

    @abstractmethod
    def override(self, request: Request, overrides: Overrides) -> Request:
        """Returns a copy with the overrides applied and nothing else changed."""

    @abstractmethod
    def write_reply(self, request: Request, reply: Reply) -> Response:
        """Returns the reply in the provider's format, as a stream if the request asks for one."""

    def write_request(self, prompt: Prompt) -> Request:
        """Returns a new request, with a path that is relative to the provider's upstream."""
        raise NotImplementedError(f"The {self.name} codec cannot write requests.")

    def tool_choice(self, name: str) -> dict[str, Any]:
        """Returns the `params` that make the model call this tool, if the format has any."""
        return {}

    def respell(self, body: dict[str, Any]) -> dict[str, Any]:
        """Returns the one spelling that all bodies with this meaning share. It is compared, and never sent.

        A body comes in pieces: once without its history, and then as a few items of the history alone.
        """
        return body

    def with_key_order(self, field: str, value: Any) -> object:
        """Returns a top-level field as it is compared. Where the order of its keys counts, add them as a list."""
        return value

    def respell_endpoint(self, endpoint: str) -> str:
        return endpoint

    def tool_results_in(self, item: Any) -> list[dict[str, Any]]:
        """Returns the objects in an item of the history that `read_request` reads as tool messages, and no copies."""
        return []

    def has_tool_results(self, item: Any) -> bool:
        """Returns whether an item of the history answers a tool call."""
        return bool(self.tool_results_in(item))

    def order_tool_results(self, items: list[Any]) -> list[int]:
        """Sorts the results of parallel calls in place, and returns the index that each of them had before."""
        return []

    def write_error(self, request: Request, status: int, message: str) -> Response:
        """Returns an error that the provider's SDKs can show."""
        return error_response(status, message)

    def is_final(self, tail: bytes) -> bool:
        """Returns whether a stream that ends in these bytes has sent its last frame."""
        return False

    def split(self, body: bytes, headers: Mapping[str, str]) -> list[Frame]:
        """Cuts a response into frames. For a binary stream, override this method and `join`."""
        return text_frames(body)

    def join(self, frames: list[Frame]) -> bytes:
        """Reverses `split`, also after the text of the frames has changed."""
        return "".join(frame.text for frame in frames).encode("utf-8", "surrogateescape")


def text_frames(body: bytes) -> list[Frame]:
    """Cuts after each blank line, which is where a server-sent event ends."""
    text = body.decode("utf-8", "surrogateescape")
    if "\r" in text:
        return list(map(Frame, _AFTER_BLANK_LINE.findall(text)))
    *whole, rest = text.split("\n\n")
    frames = [Frame(each + "\n\n") for each in whole]
    return [*frames, Frame(rest)] if rest else frames


def error_response(status: int, message: str) -> Response:
    """Returns an error with `error.message`, which every provider's SDK shows."""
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
    """These are set in every run, for example to stop its clients' downloads. In a recording, the user's value wins."""
    rerun_variables: Mapping[str, str] = {}
    """These are set only in a replay or a fork, for example to turn off the tracing of its clients."""
    trace_url: str = ""
    tracing_clients: tuple[str, ...] = ()
    """The clients whose `user-agent` begins like this send traces to `trace_url`. Those are not calls to record."""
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
        """Returns whether a run also sets the URL variables that the user has not set."""
        return True

    def url(self, upstream: str, request: Request, environ: Mapping[str, str]) -> str:
        """Returns the URL of a live request. A version that both the upstream and the path have is written once."""
        base, path = upstream.rstrip("/"), request.path
        version = base[base.rfind("/") :]
        if version in ("/v1", "/v1beta") and path.startswith(version + "/"):
            return base + path.removeprefix(version)
        return base + path

    def credentials(self, key: str) -> dict[str, str]:
        """Returns the headers that carry this key."""
        return {"authorization": f"Bearer {key}"}

    def prepare(self, request: Request, url: str, environ: Mapping[str, str]) -> Request:
        """Returns the live request as it is sent to `url`, for example with a signature for that host."""
        return request


class OwnFiles(Struct, frozen=True, kw_only=True):
    """What a coding agent keeps outside a project. A re-run gets a private copy of it."""

    paths: Mapping[Path, tuple[str, ...]] = {}
    """Each file or folder that it writes, with patterns for the old logs in it, which are not copied. `*` is all."""
    variables: tuple[str, ...] = ()
    """The variables that may name one of the paths, besides HOME and those of XDG."""
    installed: tuple[str, ...] = ()
    """The names of the folders directly in `paths` that hold its programs. The copy leads to the real ones."""
    settings: tuple[Path, ...] = ()
    """These files may name the project's path. They are given to `rerun_settings`."""
    logins: tuple[Path, ...] = ()
    """These files are given to `rerun_settings` too, and are never put back to an earlier state."""
    memory: tuple[Path, ...] = ()
    """A re-run sees these small files or folders as the recording found them."""
    continued: tuple[Path, ...] | None = None
    """If the command continues a conversation: the files that may hold it. They are shown as they were, too."""
    projects: Path | None = None
    """The folder that has an entry for each project, which `project_entry` names."""


class UserInput(Struct, frozen=True, kw_only=True):
    """What an interactive program's request shows of its user, since the model last answered."""

    conversation: str = ""
    """The id of the user's own conversation. It is empty for a sub-agent."""
    position: int = 0
    """How many messages there are up to the model's last answer."""
    prompts: tuple[str, ...] = ()
    obstacle: str = ""
    """Anything else that the user did, apart from allowing a tool. It follows "you", as in "refused a tool"."""


class Preset:
    name: str
    programs: tuple[str, ...] = ()
    """The names of its executable and of its packages."""
    arguments: tuple[str, ...] = ()
    """These are inserted after the program's name in every run. The session stores the command without them."""
    variables: Mapping[str, str] = {}
    """These are set in every run of the program, for example to turn off update checks."""
    folder_flags: tuple[str, ...] = ()
    """The value of such a flag is the folder that the program works in. Its project becomes the workspace."""
    unredirected: tuple[str, ...] = ()
    """A run sets these URL variables of providers only if the user has set them. Use `intercept` in their place."""
    refusal_status: int = 400
    """A call that is refused, as after drift, gets this status. Choose one that the program does not retry."""
    noise: Noise = Noise()
    """This applies to every session in which `recognises` finds the program."""
    quit_command: str = ""
    """What a user sends to end the program at a terminal."""

    def intercept(self, arguments: Sequence[str], environ: Mapping[str, str]) -> list[str]:
        """Returns the values for `--intercept` that the program needs."""
        return []

    def recognises(self, request: Request) -> bool:
        """Returns whether the program wrote this recorded request. Look at the body."""
        return False

    def own_files(self, arguments: Sequence[str], environ: Mapping[str, str], cwd: Path) -> OwnFiles:
        """Returns what the program keeps outside the project, if it runs in `cwd`."""
        return OwnFiles()

    def project_entry(self, path: str) -> str:
        """Returns the name that the program gives a project's folder in `OwnFiles.projects`."""
        return path

    def rerun_settings(self, name: str, text: str, environ: Mapping[str, str], dummy: Callable[[str], str]) -> str:
        """Returns a settings file as a re-run gets it. `dummy` gives the value that may replace a key's variable."""
        return text

    def user_input(self, request: Request) -> UserInput | None:
        """Returns None if no user was at a terminal, or if the request is one on the side, such as for a title."""
        return None

    def pastes(self, prompt: str) -> list[str]:
        """Returns the texts to paste, one after another, for the program to send this prompt."""
        return [prompt]

    def screen_state(self, text: str) -> str:
        """Returns `waiting` if the screen takes a prompt, `asking` if Enter would allow a tool, or else nothing."""
        return ""


class Scorer(ABC):
    """The user chooses it with `--scorer NAME`. It is called for one rollout at a time."""

    name: str

    @abstractmethod
    def score(self, rollout: dict[str, Any]) -> float | Mapping[str, Any]:
        """Returns a number, where higher is better, or `{"score", "reason", "metadata"}`."""
