"""Turns a rollout into a regression case: a session of its own, which needs neither its parent nor its search."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.engine.fork_changes import ForkChange, changed_request, system_of
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.forking import FORK_KEY
from agentrewind_cli.explore.search.actions import Action, slug
from agentrewind_cli.explore.search.manifest import Node, SearchManifest, find_manifest, manifests_named, read_manifest
from agentrewind_cli.explore.search.searching import SEARCH_KEY
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event, JsonStruct, ModelCall, Request
from agentrewind_cli.session.meta import ADOPT_KEY, Adoption, iso_time
from agentrewind_cli.store.folder import Store, check_id, is_session, relative_folder
from agentrewind_cli.store.journal import read_journal, write_journal
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.replacing import drafting, put_in_place
from agentrewind_cli.store.selectors import LATEST, SessionFinder
from agentrewind_cli.store.vault import VAULT_FILE
from agentrewind_cli.store.writer import SessionWriter

_LONGEST_ID = 100


class Expected(JsonStruct, kw_only=True):
    score: float
    reason: str = ""


class HowToReplay(JsonStruct, kw_only=True):
    session: str
    inspect_command: str
    context_command: str
    verify_command: str


class Promoted(JsonStruct, kw_only=True):
    ok: bool
    schema: str
    version: int
    id: str
    fixture_path: str
    """This is the folder of the new session."""
    created_at: str
    child_session_id: str
    child_session_path: str
    parent_session_id: str
    search_id: str
    search_path: str
    at_step: int
    node_id: str
    rollout: int
    action_sequence: list[Action]
    action_sequence_keys: list[str]
    expected: Expected
    adopt: list[Adoption]
    """The program must make these changes before the case passes."""
    replay: HowToReplay


def promote(
    selector: str,
    store: Store,
    *,
    case_id: str | None = None,
    out: Path | None = None,
    tags: Sequence[str] = (),
    force: bool = False,
) -> Promoted:
    """`selector` names a rollout or a search. For a search, its best rollout is promoted."""
    if out and case_id:
        raise RewindError("--id and --out each name the case.", "Give one of them.")
    search_path, manifest, node = _chosen(selector, store)
    child = _replayable_child(node)
    usual = slug(" ".join([manifest.parent_session_id, *(action.id for action in node.action_sequence)]))
    path = Path(os.path.abspath(out or store.path / check_id(case_id or usual[:_LONGEST_ID])))
    _check_free(path, force)
    name = path.name if path.parent == store.path else str(path)
    shown = shlex.quote(name)
    changes = msgspec.convert(child.meta.extra[FORK_KEY].get("changes", []), list[ForkChange])
    events, adopt = adopted(list(child.events()), changes)
    case = Promoted(
        ok=True,
        schema="agentrewind-regression",
        version=1,
        id=path.name,
        fixture_path=str(path),
        created_at=iso_time(clock.now() * 1000),
        child_session_id=child.id,
        child_session_path=str(child.path),
        parent_session_id=manifest.parent_session_id,
        search_id=manifest.search_id,
        search_path=str(search_path),
        at_step=manifest.at_step,
        node_id=node.id,
        rollout=node.rollout,
        action_sequence=node.action_sequence,
        action_sequence_keys=node.action_sequence_keys,
        expected=Expected(score=node.score or 0, reason=node.reason),
        adopt=adopt,
        replay=HowToReplay(
            session=name,
            inspect_command=f"agentrewind inspect {shown}",
            context_command=f"agentrewind context {shown} --step {manifest.at_step}",
            verify_command=f"agentrewind verify {shown}" + ("" if child.meta.command else " -- CMD"),
        ),
    )
    _write(child, events, path, case, tags, keeps_vault=path.parent == store.path)
    return case


def _chosen(selector: str, store: Store) -> tuple[Path, SearchManifest, Node]:
    if selector == LATEST or (manifests_named(selector, store) and not is_session(Path(selector))):
        manifest = read_manifest(path := find_manifest(selector, store))
        if manifest.best is None:
            raise RewindError(f"The search {manifest.search_id} has no winner.", "Name one of its rollouts instead.")
        return path, manifest, manifest.best
    session = SessionFinder(store).one(selector)
    path = session.path.parent.with_name(f"{session.path.parent.name}.json")
    if SEARCH_KEY in session.meta.extra and path.is_file():
        manifest = read_manifest(path)
        if node := next((node for node in manifest.nodes if node.session_id == session.id), None):
            return path, manifest, node
    raise RewindError(f"{session.id} is not a rollout of a search.", "`agentrewind search report` lists those.")


def _replayable_child(node: Node) -> StoredSession:
    """Refuses a rollout that could never pass `verify`."""
    if node.error or node.session_path is None:
        raise RewindError(f"The rollout {node.id} failed: {node.error.rstrip('.')}.", "Promote another.")
    if node.diverged_at_step is not None:
        problem = f"The rollout {node.id} stopped at step {node.diverged_at_step}, at a tool that was not recorded."
        raise RewindError(problem, "Search again with --tool-miss live or --tool-miss stub.")
    child = StoredSession(Path(node.session_path))
    if not child.meta.extra.get(FORK_KEY, {}).get("ran"):
        raise RewindError(f"The rollout {node.id} ran no program.", "Search again with the command after `--`.")
    return child


def _check_free(path: Path, force: bool) -> None:
    if not os.path.lexists(path):
        return
    if not is_session(path) or StoredSession(path).meta.origin != "promoted":
        raise RewindError(f"{path} exists and is not a promoted case.", "Choose another --id or --out.")
    if not force:
        raise RewindError(f"The case {path.name} already exists.", "Choose another --id, or pass --force.")


def _write(
    child: StoredSession, events: Sequence[Event], path: Path, case: Promoted, tags: Sequence[str], *, keeps_vault: bool
) -> None:
    """Outside the store the vault is left out, because no .gitignore covers it. The case replays without it."""
    search = child.meta.extra[SEARCH_KEY] | {"expected": msgspec.to_builtins(case.expected)}
    extra = child.meta.extra | {SEARCH_KEY: search, ADOPT_KEY: msgspec.to_builtins(case.adopt)}
    folder = relative_folder(child.folder, path)
    meta = msgspec.structs.replace(child.meta, origin="promoted", tags=list(tags), cwd=folder, extra=extra)
    with drafting(path.parent) as draft:
        writer = SessionWriter(draft, meta)
        for event in events:
            writer.append(event)
        for name in filter(None, (meta.stdin, meta.stdout)):
            writer.add_blob(child.blob(name))
        write_journal(draft, read_journal(child.path))
        writer.finish()
        if keeps_vault and (child.path / VAULT_FILE).is_file():
            shutil.copy(child.path / VAULT_FILE, draft)
        put_in_place(draft, path)


def adopted(events: Sequence[Event], changes: Sequence[ForkChange]) -> tuple[list[Event], list[Adoption]]:
    """Rewrites a rollout's requests as the program will send them once it has adopted the candidates."""
    result: list[Event] = []
    found: dict[tuple[str, str], Adoption] = {}
    for event in events:
        if (
            isinstance(event, ModelCall)
            and event.request
            and (codec := installed().codec_for(event.request))
            and (request := _adopted_request(event, codec, changes))
        ):
            old, new = codec.read_request(event.request), codec.read_request(request)
            texts = {"system prompt": (system_of(old), system_of(new)), "model": (old.model, new.model)}
            for what, (before, after) in texts.items():
                if before != after:
                    found.setdefault((what, after), Adoption(step=event.step, what=what, old=before, new=after))
            event = replace(event, request=request, override=None if event.override == request else event.override)
        result.append(event)
    return result, list(found.values())


def _adopted_request(call: ModelCall, codec: Codec, changes: Sequence[ForkChange]) -> Request | None:
    if call.override and not any(change.tool_results or change.say or change.replacements for change in changes):
        return call.override
    # A deeper rollout replays the calls of its earlier candidates, and so has no override for them.
    if not (call.request and (call.override or any(call.step < change.step for change in changes))):
        return None
    # No program can adopt an edited tool result or a user's message, nor a replacement in either.
    so_far = [replace(each, tool_results={}, say=None) for each in changes if call.override or each.step <= call.step]
    request = changed_request(call, codec, so_far)
    if request and _conversation(codec, request) != _conversation(codec, call.request):
        return changed_request(call, codec, [replace(change, replacements=[]) for change in so_far])
    return request


def _conversation(codec: Codec, request: Request) -> tuple[object, ...]:
    prompt = codec.read_request(request)
    return prompt.tools, prompt.messages[bool(system_of(prompt)) :]
