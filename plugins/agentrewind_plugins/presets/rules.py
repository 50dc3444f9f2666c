"""Parts of the noise that several presets use."""

COMPLAINTS = (
    # Test runners: pytest, unittest, go, jest and cargo.
    r"(?m)^[= ]*\d+ (?:failed|errors?)\b.* in [\d.]+s|^(?:FAILED \(|FAIL\b|Tests: +\d+ failed|test result: FAILED)",
    r"(?m)^(?:Traceback \(most recent call last\):|fatal: |(?i:error)(?:\[\w+\])?: |npm (?:ERR!|error) code)",
    r"(?m)^make(?:\[\d+\])?: \*\*\* ",
    r"(?m)^[A-Za-z/.][\w/.-]*: .*(?:not found|No such file|No module named|Permission denied|cannot |can't |failed)",
)
"""How a failed command shows in its output, where the exit status is not sent or is lost, as in `pytest | tail`."""


def named(name: str, *patterns: str) -> tuple[str, ...]:
    """Ends each pattern with a comment, which a run's summary shows in its place."""
    return tuple(f"{pattern}(?#{name})" for pattern in patterns)
