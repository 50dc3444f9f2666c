"""What a session says about itself: `meta.json`."""

import time
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import field

from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import Workspace

FORMAT = "agentrewind-session"
FORMAT_VERSION = 1
UUID_RULE = "uuid"
RANDOM_RULE = "random"
SHORT_PATHS = "short-paths"
"""This is in `requires` if the stored command or its folder has `~` or a relative path for an absolute one."""
LOCAL_SERVERS = "local-servers"
"""This is in `requires` if a local server was captured. A release that does not know that would call it live."""
NOTICES = "notices"
"""This is in `requires` if a note holds a tool's notice. A release that does not know that would never send it."""
FORK_EDITS = "fork-edits"
"""This is in `requires` if a fork edited text. A release that does not know that would drop it from later forks."""


def iso_time(unix_ms: float) -> str:
    """Returns the time in UTC with milliseconds. Such times can be sorted as text."""
    seconds, milliseconds = divmod(int(unix_ms), 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{milliseconds:03}Z"


def unix_ms(iso: str) -> int | None:
    """A time without a zone is UTC, so that a file reads the same on every machine."""
    try:
        moment = datetime.fromisoformat(iso)
    except ValueError:
        return None
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


class Parent(JsonStruct, kw_only=True):
    id: str
    uid: str
    step: int


class Redaction(JsonStruct, kw_only=True):
    enabled: bool = True
    by_pattern: dict[str, int] = {}
    """The number of different secrets that each rule found."""
    variables: dict[str, int] = {}
    """The number of the secret that each environment variable held."""
    loose: dict[str, int] = {}
    """For each secret that is short or holds white space, by its number: how many words it has."""
    patterns: list[str] = []
    """A checksum of each pattern that --redact gave."""

    @property
    def total(self) -> int:
        """How many different numbers the session's placeholders use."""
        return sum(self.by_pattern.values())

    @property
    def secrets(self) -> int:
        """How many secrets there are. Hidden UUIDs share one number and hidden random draws another. Neither counts."""
        return self.total - self.by_pattern.get(UUID_RULE, 0) - self.by_pattern.get(RANDOM_RULE, 0)


class Capture(JsonStruct, kw_only=True):
    """The settings that a replay needs in addition to the automatic draws, for the program to behave the same."""

    hash_seed: int
    time_zone: str = ""


class Meta(JsonStruct, kw_only=True):
    uid: str = ""
    created_at: str = ""
    origin: str = "record"
    """`record`, `fork`, `promoted`, `import`, or `log` for a file that a loader reads in place."""
    tags: list[str] = []
    requires: list[str] = []
    writer: str = ""
    parent: Parent | None = None

    command: list[str] = []
    command_paths: list[tuple[int, int, int]] = []
    """Where the command has `~` or a relative path for an absolute one: the argument's index, the start and the end."""
    home: str = ""
    """The user's home folder. It is stored only if the traffic or the output names that folder too."""
    cwd: str = ""
    """The command's folder, relative to the store or to `~`."""
    exit_status: int | None = None
    finished: bool = False
    replayable: bool = False
    foreign: bool = False
    """The session is untrusted, or was forked from an untrusted one. Its command runs only with `--trust`."""

    env: dict[str, str | None] = {}
    secret_variables: list[str] = []
    """Names of the secret variables that the program read or sent."""
    env_files: list[str] = []
    """The .env files that the program loaded, relative to its folder or to `~`."""
    stdin: str | None = None
    stdout: str | None = None
    """These two are the names of the blobs that hold the program's input and output."""
    stdout_truncated: bool = False
    stdout_is_file: bool = False
    """The program's stdout was a regular file."""
    terminal: tuple[int, int] | None = None
    """The rows and columns of the terminal that the output went to."""
    typed_before: int | None = None
    """The first step before which the program read from the user's terminal. What it read is not kept."""
    entropy: Capture | None = None
    """This is None if automatic draws were not captured."""
    workspace: Workspace | None = None
    """This is None if the run took no snapshots."""
    upstreams: dict[str, str] = {}
    keyless: list[str] = []
    """The routes whose upstreams did not get the user's own key."""
    seen_by: dict[str, str] = {}
    """For each route that a fork sent to another host: the host that saw its secrets, or empty if that is unknown."""
    intercept: list[str] = []
    seal: str = ""
    """This proves that this user, on this machine, chose the upstreams."""
    redaction: Redaction = field(default_factory=Redaction)
    events_hash: str = ""

    source: str = ""
    """The name of the loader that read the session."""
    title: str = ""
    project: str = ""
    """The absolute folder in which the agent worked. A recording has it only if its traffic names it too."""
    extra: dict[str, Any] = {}

    @property
    def stopped_by(self) -> str:
        """The signal from outside that ended the program, if one did."""
        return {129: "SIGHUP", 130: "Ctrl-C", 137: "SIGKILL", 143: "SIGTERM"}.get(self.exit_status or 0, "")


def sessions_before(meta: Meta) -> str:
    """The run saw the sessions that were created before this time. It is empty if the run took no snapshots."""
    return (meta.workspace.sessions_before or meta.created_at) if meta.workspace else ""


ADOPT_KEY = "adopt"
"""The key of the adoptions in `meta.extra`."""


class Adoption(JsonStruct, kw_only=True):
    step: int
    """The first call that has the change."""
    what: str
    """What has changed: `system prompt` or `model`."""
    old: str
    new: str


def adoptions_of(meta: Meta) -> list[Adoption]:
    try:
        return msgspec.convert(meta.extra.get(ADOPT_KEY, []), list[Adoption])
    except msgspec.ValidationError:
        return []
