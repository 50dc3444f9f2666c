"""`ignore`, and what a replay does with masks."""

import tomllib

import pytest

from support.agents import record, replay_report

OLD, NEW, THIRD = (f"{digit * 8}-{digit * 4}-4{digit * 3}-8{digit * 3}-{digit * 12}" for digit in "abc")
ECHO = "print(ask(os.environ['TEXT']))"


@pytest.fixture
def echo(upstream):
    upstream.answer = lambda request: "You said " + request.body.json()["messages"][-1]["content"]


def rules(cli):
    return tomllib.loads((cli.folder / "agentrewind.toml").read_text())


@pytest.mark.slow
def test_the_suggested_mask_binds_a_value_to_its_twin_in_what_is_served(cli, echo):
    record(cli, ECHO, env={"TEXT": f"order {OLD}"})
    live = {"TEXT": f"order {NEW}"}

    assert "agentrewind ignore --mask uuid" in cli("replay", "run", env=live, status=3).stderr
    cli("ignore", "--mask", "uuid")

    assert rules(cli) == {"ignore": {"masks": ["uuid"]}}
    assert cli("replay", "run", env=live).stdout == f"You said order {NEW}\n"
    cli("replay", "run", env={"TEXT": f"refund {NEW}"}, status=3)


def test_a_mask_binds_one_to_one(cli, echo):
    cli("ignore", "--mask", "uuid")
    record(cli, ECHO, env={"TEXT": f"{OLD} is {OLD}"})

    cli("replay", "run", env={"TEXT": f"{NEW} is {NEW}"})
    cli("replay", "run", env={"TEXT": f"{NEW} is {THIRD}"}, status=3)


def test_an_exact_match_comes_first_and_an_ambiguous_one_is_drift(cli, upstream):
    cli("ignore", "--mask", "uuid")
    record(cli, "print([ask(text) for text in os.environ['TEXT'].split()])", env={"TEXT": f"{OLD} {NEW}"})

    assert cli("replay", "run", env={"TEXT": f"{NEW} {OLD}"}).stdout == "['answer 2', 'answer 1']\n"
    report = replay_report(cli, env={"TEXT": f"{THIRD} {OLD}"}, status=3).report
    assert report["drifts"][0]["kind"] == "ambiguous"


def test_time_is_only_ignored(cli, echo):
    cli("ignore", "--mask", "time")
    record(cli, ECHO, env={"TEXT": "at 2026-01-02T03:04:05Z"})

    assert cli("replay", "run", env={"TEXT": "at 2027-06-07T08:09:10Z"}).stdout == "You said at 2026-01-02T03:04:05Z\n"


def test_a_path_rule_applies_to_an_old_session(cli, upstream):
    record(cli, "ask('Hi', trace={'id': os.environ['TEXT'], 'level': os.environ.get('LEVEL')})", env={"TEXT": "one"})
    cli("ignore", "--path", "$.trace.id")

    cli("replay", "run", env={"TEXT": "two"})
    cli("replay", "run", env={"TEXT": "two", "LEVEL": "9"}, status=3)


@pytest.mark.slow
def test_a_short_random_id_is_learned_from_two_recordings(cli, echo):
    for name, ticket in (("run", "3f9a"), ("other", "c01d")):
        record(cli, ECHO, id=name, env={"TEXT": f"Created ticket T-{ticket} for you"})

    assert cli.json("ignore", "--learn", "run", "other")["masks"]

    replayed = cli("replay", "run", env={"TEXT": "Created ticket T-77e2 for you"})
    assert replayed.stdout == "You said Created ticket T-77e2 for you\n"
    cli("replay", "run", env={"TEXT": "Deleted ticket T-77e2 for you"}, status=3)


@pytest.mark.slow
def test_a_uuid_is_learned_though_a_short_request_follows(cli, upstream):
    for name in ("run", "other"):
        record(cli, "import uuid; ask(f'Ticket {uuid.uuid4()}'); ask('Thanks')", "--no-entropy", id=name)

    assert cli.json("ignore", "--learn", "run", "other")["masks"] == ["uuid"]


def test_a_real_change_is_not_learned(cli, echo):
    for name, text in (("run", "Be polite"), ("other", "Be rude")):
        record(cli, ECHO, id=name, env={"TEXT": text})

    learned = cli.json("ignore", "--learn", "run", "other")

    assert (learned["masks"], learned["paths"], learned["unexplained"]) == ([], [], ["$.messages[0].content"])


def test_ignore_keeps_the_rest_of_the_file(cli):
    config = cli.folder / "agentrewind.toml"
    config.write_text('# Ours\n[redaction]\npatterns = ["ACME-\\\\d+"]  # customers\n')

    cli("ignore", "--mask", "tmp")
    cli("ignore", "--mask", "tmp", "--path", "$.user")

    assert config.read_text().startswith('# Ours\n[redaction]\npatterns = ["ACME-\\\\d+"]  # customers\n')
    assert rules(cli)["ignore"] == {"paths": ["$.user"], "masks": ["tmp"]}


@pytest.mark.parametrize("flags", [("--mask", "("), ("--mask", ""), ("--path", "$.a[")])
def test_a_bad_rule_is_not_saved(cli, flags):
    cli("ignore", *flags, status=2)

    assert not (cli.folder / "agentrewind.toml").exists()
