"""Rules of the source's layout that the import contracts in pyproject.toml cannot express."""

import ast
from collections import defaultdict

import pytest

from support.installs import ROOT

CORE = ROOT / "agentrewind_cli"
OPENS_OR_PRINTS = {
    "open",
    "print",
    "read_text",
    "read_bytes",
    "write_text",
    "write_bytes",
    "listdir",
    "scandir",
    "iterdir",
}


def called_names(source):
    functions = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return {getattr(function, "id", None) or getattr(function, "attr", None) for function in functions}


@pytest.mark.parametrize(("package", "does_io"), [("engine", False), ("session", False), ("store", True)])
def test_the_engine_and_the_session_open_no_file(package, does_io):
    found = {path.name: called_names(path.read_bytes()) & OPENS_OR_PRINTS for path in (CORE / package).rglob("*.py")}

    assert any(found.values()) == does_io, {name: calls for name, calls in found.items() if calls}


def test_a_class_name_has_one_meaning():
    files = defaultdict(list)
    for path in CORE.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(path.name)

    assert len(files) > 300 and {name: found for name, found in files.items() if len(found) > 1} == {}


def test_each_package_has_its_tests_and_its_line_in_the_guide():
    packages = {path.parent.name for path in CORE.glob("*/__init__.py")}
    tested = {path.relative_to(ROOT / "tests").parts[0] for path in ROOT.glob("tests/*/**/test_*.py")}
    guide = (ROOT / "CONTRIBUTING.md").read_text()

    assert tested == packages | {"executors", "plugins", "release", "sdk"}
    assert [name for name in packages if f"| `{name}/`" not in guide] == []
