import pytest

from support.logs import write


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def log(tmp_path):
    """Steps: 0 user, 1 model, 2 ls, 3 model, 4 rm, 5 user, 6 model, 7 pytest (fails), 8 model, 9 Edit, 10 model."""
    records = []

    def add(role, content, **message):
        number = len(records)
        place = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None, "sessionId": "tidy"}
        message |= {"role": role, "content": content}
        records.append({"type": role, "message": message, "cwd": "/app", "timestamp": "2026-01-02T03:04:05Z", **place})

    def say(*blocks):
        add("assistant", list(blocks), id=f"m{len(records)}", model="claude-sonnet-4-5")

    def use(name, args, result, failed=False):
        id = f"t{len(records)}"
        say({"type": "tool_use", "id": id, "name": name, "input": args})
        add("user", [{"type": "tool_result", "tool_use_id": id, "content": result, "is_error": failed}])

    add("user", "Tidy the project.")
    use("Bash", {"command": "ls"}, "filler\n" * 60 + "a Needle here")
    use("Bash", {"command": "rm -rf build"}, "")
    add("user", "Now run the tests.")
    use("Bash", {"command": "pytest"}, "1 failed: needle", failed=True)
    use("Edit", {"file_path": "/app/a.py", "old_string": "x = 1", "new_string": "x = 2"}, "Updated.")
    say({"type": "text", "text": "All done."})
    return write(tmp_path / "logs" / "tidy.jsonl", records)
