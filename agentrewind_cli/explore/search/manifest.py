"""The manifest of a search. It is stored as `STORE/searches/ID.json`, beside the folder of the rollouts."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.search.actions import Action
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.store.files import read_small, replace_file
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.selectors import LATEST

SEARCHES = "searches"
SCHEMA = "agentrewind-search"
VERSION = 1

Metric = Literal["mean", "lower-confidence-bound", "pass-rate"]
StoppedReason = Literal[
    "running", "maxRollouts", "maxDepth", "maxTokens", "stopScore", "noActions", "interrupted", "errors", "drift"
]


class Node(JsonStruct, kw_only=True):
    """One rollout. Its parent is the rollout that it was forked from, or null at the first decision."""

    id: str
    parent_id: str | None
    depth: int
    rollout: int
    at_step: int
    action: Action
    action_key: str
    action_sequence: list[Action]
    action_sequence_keys: list[str]
    session_id: str | None
    session_path: str | None
    score: float | None
    """This is None if the rollout failed."""
    reached_goal: bool
    reason: str = ""
    score_metadata: Any = None
    tokens_spent: Spend
    judge_usage: Spend | None = None
    attempts: int
    child_exit: int | None = None
    diverged_at_step: int | None = None
    error: str = ""
    prior: float
    selection_reason: str
    selection_score: float | None = None
    visits: int
    """This and the next two fields cover this sequence of candidates and all longer ones that start with it."""
    value_sum: float
    mean_score: float


class BranchStatistics(JsonStruct, kw_only=True):
    """Statistics of the scored rollouts that tried exactly this sequence of candidates."""

    key: str
    action_sequence: list[Action]
    action_keys: list[str]
    depth: int
    visits: int
    value_sum: float
    mean_score: float
    min_score: float
    max_score: float
    variance: float
    lower_confidence_bound: float
    pass_count: int
    pass_rate: float


class Diagnostics(JsonStruct, kw_only=True):
    strategy: str
    rollouts: int
    branches: list[BranchStatistics]
    """The best branch comes first."""


class Limits(JsonStruct, kw_only=True):
    max_rollouts: int
    max_depth: int
    max_tokens: int | None = None
    stop_score: float | None = None


class SearchManifest(JsonStruct, kw_only=True):
    schema: str
    version: int
    search_id: str
    created_at: str
    parent_session_id: str
    parent_session_path: str
    at_step: int
    strategy: str
    seed: int
    scoring: str
    candidates: list[Action]
    budget: Limits
    rollouts: int
    tokens_spent: Spend
    judge_usage: Spend
    stopped_reason: StoppedReason
    """This stays `running` if the search was killed."""
    best_branch_by: Metric
    best_branch: BranchStatistics | None = None
    best_node_id: str | None = None
    best_session_id: str | None = None
    best_session_path: str | None = None
    diagnostics: Diagnostics
    nodes: list[Node]

    @property
    def best(self) -> Node | None:
        return next((node for node in self.nodes if node.id == self.best_node_id), None)


class Found(SearchManifest, kw_only=True):
    """The JSON output of `search report`."""

    ok: bool
    path: str


def write_manifest(path: Path, manifest: SearchManifest) -> None:
    """Paths are stored relative to the folder that holds the store, so that the file may be committed."""

    def relative(name: str) -> str:
        try:
            return Path(os.path.relpath(name, _project(path))).as_posix()
        except ValueError:  # The path is on another drive.
            return name

    stored = _with_paths(manifest, relative(manifest.parent_session_path), Path(relative(str(path.with_suffix("")))))
    replace_file(path, jsonio.pretty(msgspec.to_builtins(stored)))


def read_manifest(path: Path) -> SearchManifest:
    """Makes the stored paths absolute, from where the store is now."""
    path = path.absolute()
    try:
        document = jsonio.loads(read_small(path))
        if not isinstance(document, dict) or document.get("schema") != SCHEMA:
            raise ValueError(f'its "schema" is not "{SCHEMA}"')
        if document.get("version") != VERSION:
            raise RewindError(f"{path} is newer than this release.", "Please upgrade agentrewind.")
        manifest = msgspec.convert(document, SearchManifest)
    except (ValueError, msgspec.ValidationError) as error:
        problem = f"{path} is not the manifest of a search: {error}."
        raise RewindError(problem, "`agentrewind search` writes one.") from None
    return _with_paths(manifest, os.path.abspath(_project(path) / manifest.parent_session_path), path.with_suffix(""))


def manifests_named(selector: str, store: Store) -> list[Path]:
    """The selector is a path, an id, the start of an id, or `latest`."""
    for path in (Path(selector), Path(f"{selector.rstrip('/')}.json")):
        if os.path.isfile(path) and (path.suffix == ".json" or path == Path(selector)):
            return [path]
    known = sorted((store.path / SEARCHES).glob("*.json"))
    if selector == LATEST:
        return sorted(known, key=lambda path: (path.stem[:15], path.stat().st_mtime))[-1:]
    return [path for path in known if selector and path.stem.startswith(selector)]


def find_manifest(selector: str, store: Store) -> Path:
    found = manifests_named(selector, store)
    if len(found) == 1:
        return found[0].absolute()
    names = [path.stem for path in found or manifests_named("2", store)]
    fix = f"Choose from {', '.join(names[-10:])}." if names else "Run `agentrewind search` first."
    raise RewindError(f"{selector!r} names {'several searches' if found else f'no search in {store.path}'}.", fix)


def _project(manifest: Path) -> Path:
    return manifest.parent.parent.parent


def _with_paths(manifest: SearchManifest, parent: str, rollouts: Path) -> SearchManifest:
    def path_of(session_id: str | None) -> str | None:
        return session_id and (rollouts / session_id).as_posix()

    nodes = [replace(node, session_path=path_of(node.session_id)) for node in manifest.nodes]
    return replace(
        manifest, parent_session_path=parent, best_session_path=path_of(manifest.best_session_id), nodes=nodes
    )
