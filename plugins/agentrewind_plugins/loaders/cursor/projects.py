"""Finds the folder of a Cursor chat. Each version of Cursor has kept it in a different place."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agentrewind.plugin import RewindError, as_list, as_object, as_objects, as_text
from agentrewind_plugins.loaders.database import Database, open_database
from agentrewind_plugins.loaders.records import parse, side_file
from agentrewind_plugins.values import Json, local_path


def project_of(composer: Json) -> str:
    workspace = as_object(composer, "workspaceIdentifier")
    uri = as_object(workspace, "uri")
    return as_text(uri.get("fsPath") or uri.get("path")) or local_path(uri.get("external") or workspace.get("uri"))


class Projects:
    """Finds the folder of a chat whose own row lacks it. Each source is read only if the earlier ones fail."""

    def __init__(self, path: Path, database: Database) -> None:
        self._database = database
        self._workspaces = path.absolute().parent.parent / "workspaceStorage"

    def of(self, id: str) -> str:
        return self._from_table.get(id) or self._from_headers.get(id) or self._from_workspaces.get(id, "")

    @cached_property
    def _from_table(self) -> dict[str, str]:
        if not self._database.columns("composerHeaders") >= {"composerId", "value"}:
            return {}
        rows = self._database.rows("SELECT composerId, CAST(value AS BLOB) FROM composerHeaders")
        return {id: project_of(as_object(parse(value or b""))) for id, value in rows}

    @cached_property
    def _from_headers(self) -> dict[str, str]:
        headers = as_objects(_item(self._database, "composer.composerHeaders"), "allComposers")
        return {as_text(header, "composerId"): project_of(header) for header in headers}

    @cached_property
    def _from_workspaces(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in sorted(self._workspaces.glob("*/state.vscdb")):
            if folder := local_path(as_object(side_file(path.with_name("workspace.json"))).get("folder")):
                with suppress(OSError, RewindError), open_database(path) as database:
                    index = _item(database, "composer.composerData")
                    ids = [composer.get("composerId") for composer in as_objects(index, "allComposers")]
                    found |= dict.fromkeys(map(as_text, ids + as_list(index, "selectedComposerIds")), folder)
        return found


def _item(database: Database, key: str) -> Json:
    """Reads just one value of `ItemTable`, because that table also holds the login tokens."""
    query = "SELECT CAST(value AS BLOB) FROM ItemTable WHERE key = ?"
    rows = database.rows(query, key) if "ItemTable" in database.tables else []
    return as_object(parse(rows[0][0] or b"")) if rows else {}
