import pytest


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_a_comment_shows_in_inspect_travels_in_a_bundle_and_can_be_removed(arw, refund):
    before = contents(refund.path)
    (added,) = arw.json("annotate", "refund", "--step", 3, "Wrong card", "--author", "qa", "--severity", "error")
    assert (added["step"], added["text"], added["author"], added["severity"]) == (3, "Wrong card", "qa", "error")
    assert [row["annotations"] for row in arw.json("inspect") if "annotations" in row] == [[added]]
    assert arw("annotate").stdout.splitlines()[1] == f"{added['id']}\t3\terror\tqa\t\tWrong card"
    arw("pack", "refund", "refund.rewind")
    assert arw.json("annotate", "refund", "--remove", added["id"]) == []
    assert (arw.json("annotate", "refund.rewind"), contents(refund.path)) == ([added], before)


def test_a_log_and_its_folder_are_untouched(arw, claude, home):
    claude("s1", "Go", ("ls", ""))
    before = contents(home / ".claude")
    arw("annotate", "--pick", 1, "--step", 2, "Here")
    assert [each["text"] for each in arw.json("annotate", "s1")] == ["Here"]
    assert contents(home / ".claude") == before


def test_secrets_are_redacted(arw, refund):
    key = "sk-ant-api03-" + "aB3dE5fG7h" * 4
    (added,) = arw.json("annotate", "refund", "--step", 0, f"It used {key}, shown as [redacted:2].", "--tag", key)
    assert (added["text"], added["tags"]) == ("It used [redacted], shown as [redacted:2].", ["[redacted]"])


@pytest.mark.parametrize(
    "words",
    [["--step", 9, "x"], ["--step", 1], ["x"], ["--step", 1, " "], ["--remove", "no"], ["--remove", "a", "--step", 1]],
)
def test_bad_input_adds_nothing(arw, refund, words):
    arw("annotate", "refund", *words, status=2)
    assert arw.json("annotate", "refund") == []
