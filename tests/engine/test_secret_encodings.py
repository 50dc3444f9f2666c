"""A secret is found in the forms that ordinary programs give it, and ordinary text is left alone."""

import base64
from urllib.parse import quote, quote_plus

import pytest

from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Request, ToolCall
from agentrewind_cli.session.placeholders import restore
from support.agents import record, replay_report, stored_bytes

PASSWORD = "p@ss w0rd/+?>~9x"
VALUE = "Zq7Lm2Xv9Rt4Kp8Wn3Bd6Hs1"
KEY = "sk-" + VALUE


def redactor(**environ):
    return Redactor(secret_rules(environ=environ))


@pytest.mark.parametrize(
    "form",
    [
        quote(PASSWORD),
        quote(PASSWORD, safe=""),
        quote_plus(PASSWORD),
        *(
            encode(f"{user}{PASSWORD}\n".encode()).decode()
            for user in ("", "bob:", "anna:")
            for encode in (base64.b64encode, base64.urlsafe_b64encode)
        ),
    ],
)
def test_a_known_secret_is_found_when_encoded(form):
    hiding = redactor(DB_PASSWORD=PASSWORD)

    shown = hiding.text(f"Use {form} now.")

    assert shown in ("Use [redacted:1] now.", "Use [redacted:1.1] now.")
    assert restore(shown, hiding.take_entries()) == f"Use {form} now."


def test_the_rest_of_a_long_base64_text_is_kept():
    text = base64.b64encode(b"a" * 301 + PASSWORD.encode() + b"b" * 300).decode()

    before, after = redactor(DB_PASSWORD=PASSWORD).text(text).split("[redacted:1]")

    assert (before, after) == (text[:401], text[423:])


@pytest.mark.parametrize(
    "text",
    [
        f"\x1b[31m{KEY}\x1b[0m",
        f"\x1b[01;31m\x1b[K{KEY}",
        f"next=x%3D{KEY}",
        f"Authorization: Token {VALUE}",
        f'{{"headers": {{"Authorization": "Basic {VALUE}"}}}}',
        f"{{'authorization': '{VALUE}'}}",
        f"mysql --password {VALUE} shop",
        f"curl -s -u bob:{VALUE} https://example.com",
        f'Content-Disposition: form-data; name="api_key"\r\n\r\n{VALUE}\r\n--',
        f"https://hooks.slack.com/services/T01/B01/{VALUE}",
        f"AccountName=shop;AccountKey={VALUE}==",
        f'{{"passphrase": "{VALUE}"}}',
    ],
)
def test_its_place_gives_a_secret_away(text):
    assert VALUE not in redactor().text(text)


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: required for every endpoint",
        '{"authorization": "approved by the manager"}',
        "Pass --password followed by it, or --token $TOKEN1.",
        "docker run -u 100000:100000 image",
        "curl -u $USER:$PASSWORD1 https://example.com",
        "a task-1234567890abcdefghij",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redactor().text(text) == text


@pytest.mark.parametrize(
    "environ", [{"MYSQL_PWD": VALUE}, {"GPG_PASSPHRASE": VALUE}, {"DATABASE_URL": f"postgres://app:{VALUE}@db/shop"}]
)
def test_a_variable_gives_a_secret_away(environ):
    assert redactor(**environ).text(f"It is {VALUE}.") == "It is [redacted:1]."


def test_the_password_in_a_basic_header_is_known_from_then_on():
    hiding = redactor()
    header = "Basic " + base64.b64encode(f"bob:{VALUE}".encode()).decode()

    hiding.learn_credentials(Request(method="GET", route="x", path="/", headers={"authorization": header}, body=Body()))

    assert hiding.text(f"It is {VALUE}.") == "It is [redacted:1]."


def test_what_an_edit_puts_in_place_of_a_secret_is_one_too():
    call = ToolCall(name="Edit", args={"old_string": VALUE, "new_string": "Gr33n-heron"})

    assert redactor(DB_PASSWORD=VALUE).event(call).args == {"old_string": "[redacted:1]", "new_string": "[redacted:2]"}


def test_a_flag_names_the_next_word_of_a_wrapped_command():
    call = ToolCall(name="mysql", args={"argv": ["mysql", "--password", VALUE]})

    assert redactor().event(call).args == {"argv": ["mysql", "--password", "[redacted:1]"]}


@pytest.mark.slow
@pytest.mark.parametrize("other", ["other/pass+word1", None])
def test_encoded_secrets_replay_with_other_values_and_no_vault(cli, upstream, other):
    cli.env["DB_PASSWORD"] = PASSWORD
    source = """
        import base64, urllib.parse
        secret = os.environ["DB_PASSWORD"]
        for form in (urllib.parse.quote_plus(secret), secret, base64.b64encode(f"bob:{secret}".encode()).decode()):
            ask(f"Log in with {form} now.")
    """
    record(cli, source)
    assert b"w0rd" not in stored_bytes(cli.store) and b"Ym9iOn" not in stored_bytes(cli.store)
    (cli.store / "run" / "vault.enc").unlink()
    del cli.env["DB_PASSWORD"]
    cli.env |= {"DB_PASSWORD": other} if other else {}

    assert replay_report(cli).report["served"] == 3


def test_a_secret_that_only_the_tools_process_has(cli):
    source = f"""
        import agentrewind
        os.environ["CRM_TOKEN"] = {VALUE!r}
        print(agentrewind.tool(name="read")(lambda: os.environ["CRM_TOKEN"])())
    """

    assert record(cli, source).stdout == f"{VALUE}\n"
    assert VALUE.encode() not in stored_bytes(cli.store)
