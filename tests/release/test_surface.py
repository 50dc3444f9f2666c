from support import surface


def test_the_public_surface_only_grows():
    released, now = map(surface.promises, (surface.SNAPSHOT.read_text().splitlines(), surface.current()))

    assert sorted(released - now) == [], "A released name is gone. Keep it working."
    assert sorted(now - released) == [], "These will be kept for good. If that is meant, run tests/support/surface.py."
