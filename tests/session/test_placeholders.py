import pytest

from agentrewind_cli.session.placeholders import (
    numbers_in,
    placeholder,
    restore,
    restore_bytes,
    restore_value,
    without_numbers,
)

VAULT = {"1": "secret", "1.1": "sec", "1.2": "ret", "2": "[redacted:1]", "3.1": 'a\\"b'}


@pytest.mark.parametrize(
    ("stored", "with_vault", "without_vault"),
    [
        ("plain", "plain", "plain"),
        (f"a {placeholder(1)} b", "a secret b", "a [redacted:1] b"),
        (f"{placeholder('1.1')}|{placeholder('1.2', continues=True)}", "sec|ret", "[redacted:1]|"),
        ("[redacted:9.4]", "[redacted:9]", "[redacted:9]"),
        ("[redacted:0]1]", "[redacted:1]", "[redacted:1]"),  # The program itself wrote this text.
        ("[redacted:2]", "[redacted:1]", "[redacted:2]"),  # A secret that looks like a placeholder is restored once.
        ("[redacted:x] [redacted]", "[redacted:x] [redacted]", "[redacted:x] [redacted]"),
    ],
)
def test_restoring(stored, with_vault, without_vault):
    assert (restore(stored, VAULT), restore(stored, {})) == (with_vault, without_vault)


def test_bytes_that_are_not_text_are_kept():
    assert restore_bytes(b"\xff[redacted:1]\x00", VAULT) == b"\xffsecret\x00"


def test_keys_and_values_are_restored_with_their_escapes():
    assert restore_value({"[redacted:1]": ["[redacted:3.1]", 7]}, VAULT) == {"secret": ['a"b', 7]}


def test_the_numbers_in_a_text_leave_out_the_escape():
    assert numbers_in("[redacted:1.2+] [redacted:12] [redacted:0]3]") == {"1", "12"}


def test_runs_that_number_their_secrets_differently_are_equal_without_the_numbers():
    assert without_numbers(["[redacted:1.1][redacted:1.2+]"]) == without_numbers(["[redacted:7]"]) == ["[redacted]"]
