"""The gateway's side of automatic draws. The shims in shims/ are the program's side.

A draw must cost microseconds, and Node cannot wait for a socket, so they meet in a private folder and not over HTTP:

    drawn       The shims append a line for each draw: source, key, strand, provenance and the JSON value, with tabs
                between. A library's source begins with `library-`. The file is read before each event begins, so a
                step is never on disk without the draws behind it.
    variables   The shims append what observed_variables.py asks for, as three fields that each end in a NUL.
    clock       In a re-run: when the recorded run began and when this one did, in Unix milliseconds, and then 1 if this
                one cannot go live, else 0. Spaces separate them.
    forked      Exists from a fork's step on. A recorded reading is then not served if time would go backwards.
    recorded.*  For each key: the place of its first value in `taken`, its values, and their positions by strand.
    taken       A byte for each recorded value, set by the process that uses it.
"""

import contextlib
import marshal
import os
import shutil
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli import clock
from agentrewind_cli.engine.redaction.uuids import UUID
from agentrewind_cli.errors import Say
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.program.environment import Variables, with_node_shim, with_python_shims
from agentrewind_cli.program.observed_variables import NAMES_VARIABLE
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.draw_batches import Batcher
from agentrewind_cli.session.events import Entropy
from agentrewind_cli.session.meta import Capture

FOLDER_VARIABLE = "AGENTREWIND_ENTROPY"

_OF_A_LIBRARY = "library-"
_ZONE = lazy_pattern(r"[A-Za-z<][\w+\-<>,:/.]*")
_LARGEST_HASH_SEED = 2**32 - 1

_Index = dict[str, tuple[int, list[Any], dict[str, list[int]]]]


def capture_for(environ: Mapping[str, str]) -> Capture:
    """The settings to record with the draws. Python orders a set of strings by a seed, which must be fixed."""
    seed = environ.get("PYTHONHASHSEED", "")
    return Capture(hash_seed=int(seed) if seed.isdecimal() else 1, time_zone=_time_zone(environ))


class RecordedDraws(msgspec.Struct):
    """What a re-run takes from its session."""

    draws: list[Entropy]
    created_ms: int | None
    is_offline: bool

    def clock_text(self) -> str:
        """A fork was created after the readings that it took from its parent, so its clock starts at those."""
        now = clock.now() * 1000
        firsts = (first for draw in self.draws if draw.source == "clock" for first in draw.value[:1])
        start = min([self.created_ms or now, *(first for first in firsts if _is_usable("clock", first))])
        return f"{start:.3f} {now:.3f} {self.is_offline:d}"


class DrawFolder:
    """The folder of one run. The shims are served the `recorded` draws. With `logs`, they report every draw."""

    def __init__(self, capture: Capture, recorded: RecordedDraws | None, environ: Mapping[str, str], *, logs: bool):
        self._capture = capture
        self._folder = Path(os.path.abspath(environ.get("TMPDIR") or environ.get("TEMP") or "/tmp"))
        self._folder /= f"agentrewind-draws-{os.urandom(8).hex()}"
        self._folder.mkdir(0o700)
        self._unfinished = b""
        self._batcher = Batcher()
        self._log = (self._folder / "drawn").open("x+b", buffering=0) if logs else None
        self._reads = (self._folder / "variables").open("x+b", buffering=0) if logs else None
        self._serves = recorded is not None
        if recorded is None:
            return
        (self._folder / "clock").write_text(recorded.clock_text())
        if index := _index(recorded.draws):
            (self._folder / "recorded.json").write_bytes(jsonio.dumps(index))
            (self._folder / "recorded.marshal").write_bytes(marshal.dumps(index, 4))  # Python reads it with no import.
            (self._folder / "taken").write_bytes(bytes(sum(len(values) for _, values, _ in index.values())))

    def variables(self, environ: Mapping[str, str], watched: Iterable[str]) -> Variables:
        capture = self._capture
        variables: Variables = {NAMES_VARIABLE: " ".join([*watched, "-"]) if self._reads else None}
        if 0 <= capture.hash_seed <= _LARGEST_HASH_SEED:
            variables["PYTHONHASHSEED"] = str(capture.hash_seed)
        zone = capture.time_zone
        if self._serves and _ZONE.fullmatch(zone) and ".." not in zone and zone != _time_zone(environ):
            variables["TZ"] = zone
        return variables | {
            FOLDER_VARIABLE: str(self._folder),
            "PYTHONPATH": with_python_shims(environ),
            "NODE_OPTIONS": with_node_shim(environ, "entropy.cjs"),
        }

    def take_draws(self, say: Say) -> list[Entropy]:
        """The draws reported since the last call: an event for each of the program's keys, then the libraries'."""
        if self._log is None or not (data := self._log.read()):
            return []
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        own: list[Entropy] = []
        of_libraries: list[Entropy] = []
        for (source, key), report in _by_key(lines).items():
            if "spent" in report.provenances:
                say(f"Too many draws to record them all: {key.partition('#')[0]}. The rest will not replay.")
            if values := _values(report.texts):
                draw = Entropy(
                    source=source.removeprefix(_OF_A_LIBRARY),
                    key=key,
                    value=values,
                    automatic=True,
                    provenance="live" if "live" in report.provenances else "recorded",
                    extra={"strands": [[strand, len(list(run))] for strand, run in groupby(report.strands)]},
                )
                (of_libraries if source.startswith(_OF_A_LIBRARY) else own).append(draw)
        return own + self._batcher.batches(of_libraries)

    def note_fork(self) -> None:
        with contextlib.suppress(OSError):  # The program may have removed the folder.
            (self._folder / "forked").touch()

    def take_reports(self) -> list[list[str]]:
        fields = os.fsdecode(self._reads.read()).split("\0") if self._reads else []
        return [fields[start : start + 3] for start in range(0, len(fields) - 3, 3)]

    def close(self) -> None:
        for file in filter(None, (self._log, self._reads)):
            file.close()
        shutil.rmtree(self._folder, ignore_errors=True)


class _KeyReport(msgspec.Struct):
    texts: list[bytes] = []
    strands: list[str] = []
    provenances: set[str] = set()


def _by_key(lines: list[bytes]) -> dict[tuple[str, str], _KeyReport]:
    """What was drawn, by source and key, in the order of drawing. Most lines differ only in the value."""
    reports: dict[tuple[str, str], _KeyReport] = {}
    known: dict[bytes, tuple[_KeyReport, str]] = {}
    for line in lines:
        head, _, value = line.rpartition(b"\t")
        if head not in known:
            if head.count(b"\t") != 3:
                continue
            source, key, strand, provenance = head.decode(errors="replace").split("\t")
            report = reports.setdefault((source, key), _KeyReport())
            report.provenances.add(provenance)
            if provenance == "spent":
                continue
            known[head] = report, strand
        report, strand = known[head]
        report.texts.append(value)
        report.strands.append(strand)
    return reports


def _values(texts: list[bytes]) -> list[Any]:
    try:
        return msgspec.json.decode(b"[%b]" % b",".join(texts), type=list[Any])
    except msgspec.DecodeError:  # A full disk tore a line.
        return []


def _index(recorded: Iterable[Entropy]) -> _Index:
    by_key: dict[str, list[tuple[Any, str]]] = {}
    for event in recorded:
        draws = zip(event.value, _strands(event, len(event.value)), strict=False)
        by_key.setdefault(event.key, []).extend(draw for draw in draws if _is_usable(event.source, draw[0]))
    index: _Index = {}
    first = 0
    for key, pairs in by_key.items():
        if pairs:
            index[key] = (first, [value for value, _ in pairs], _queues([strand for _, strand in pairs]))
            first += len(pairs)
    return index


def _strands(event: Entropy, count: int) -> list[str]:
    """The strand of each value."""
    try:
        runs = msgspec.convert(event.extra.get("strands", []), list[tuple[str, int]])
    except msgspec.ValidationError:
        runs = []
    strands: list[str] = []
    for strand, length in [*runs, ("", count)]:
        strands += [strand] * min(length, count - len(strands))
    return strands


def _queues(strands: list[str]) -> dict[str, list[int]]:
    """A shim looks under its whole strand, then under each shorter beginning of it, and then takes any value."""
    queues: dict[str, list[int]] = {}
    if len(set(strands)) > 1:
        for position, strand in enumerate(strands):
            while strand:
                queues.setdefault(strand, []).append(position)
                strand = strand.rpartition(".")[0]
    return queues


def _is_usable(source: str, value: Any) -> bool:
    """Whether a recorded value can be served. A redacted UUID cannot, if the vault is missing."""
    return bool(isinstance(value, str) and UUID.fullmatch(value)) if source == "uuid" else type(value) in (int, float)


def _time_zone(environ: Mapping[str, str]) -> str:
    """The local time zone. It is recorded because the same instant prints differently in another zone."""
    zone = environ.get("TZ", os.path.realpath("/etc/localtime")).lstrip(":").rpartition("zoneinfo/")[2]
    return zone if _ZONE.fullmatch(zone) else ""
