import pytest

from agentrewind_cli.program.screen import Screen


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("one\ntwo\x1b[1;2Hl\x1b[Cs", "oles\ntwo"),
        ("\x1b[1;31ma\x1b]0;title\x07\x1b[>1u\x1b(B\x1bP>q\x1b\\b", "ab"),
        ("1\n2\n3\n4", "2\n3\n4"),
        ("abcdefg漢e\u0301", "abcdefg\n漢e"),
        ("one\ntwo\nthree\x1b[2A\x1b[2G\x1b[J", "o"),
        ("one\b\b\x1b[X\x1b7\n\x1b[2Ktwo\x1b8N", "oNe\ntwo"),
        ("1\n2\n3\x1b[1;2r\x1bM", "\n1\n3"),
        ("1\n2\n3\x1b[S\x1b[H\x1b[L", "\n2\n3"),
        ("old\x1b[?1049h\x1b[Hn", "n"),
    ],
)
@pytest.mark.parametrize("piece", [1, 1000])
def test_what_the_screen_shows(output, shown, piece):
    screen, data = Screen((3, 8)), output.encode()
    for at in range(0, len(data), piece):
        screen.feed(data[at : at + piece])

    assert screen.text == shown
