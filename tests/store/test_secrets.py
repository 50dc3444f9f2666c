"""A session is safe to commit, and still replays."""

import json
import random
import re
import shutil

import pytest
import zstandard

from support.agents import agent, record, replay_report, stored_bytes
from support.log_formats import claude_call, claude_result
from support.upstream import RESET, Answer, stream

# Joined here, so that no secret scanner takes this file for a leak.
API_KEY = "sk-" + "proj-Zq7Lm2Xv9Rt4Kp8Wn3Bd6Hs1"
GITHUB_TOKEN = "ghp" + "_Jd83kLm0PqRs7TuVw2XyZa4BcDe6FgHi9JkL"
STREAMED_KEY = "sk-" + "ant-api03-Yh5Tg8Rf2Ed7Ws4Qa1Zx6Cv9"
PASSWORD = "correct-horse-91-battery"
LEAKY = f"""
    tool_result = {{"role": "tool", "tool_call_id": "call_Vb4Nc8Mx2Lz6Kj0Hg5Fd", "content": "Got {GITHUB_TOKEN}"}}
    password = os.environ["DB_PASSWORD"]
    print(ask([{{"role": "user", "content": f"Connect with {{password}} now."}}, tool_result]))
    frames = chat("Show the key.", stream=True).read().decode().split("\\n\\n")
    print("".join(json.loads(frame[6:])["choices"][0]["delta"]["content"] for frame in frames if "{{" in frame))
"""


def delta(text):
    return b"data: %b\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}).encode()


def in_fragments(text, size=5):
    return [delta(text[start : start + size]) for start in range(0, len(text), size)]


def assert_absent(data, *secrets):
    for secret in secrets:
        for start in range(len(secret) - 9):
            assert secret[start : start + 10].encode() not in data, secret


@pytest.fixture
def leaky(cli, upstream):
    def answer(request):
        if request.body.json().get("stream"):
            return stream([*in_fragments(f"It is {STREAMED_KEY}, truly."), b"data: [DONE]\n\n"])
        return "You said: " + request.body.json()["messages"][0]["content"]

    upstream.answer = answer
    cli.env |= {"OPENAI_API_KEY": API_KEY, "DB_PASSWORD": PASSWORD}
    return record(cli, LEAKY).stdout


def test_no_secret_is_in_the_store_or_the_bundle(cli, upstream, leaky):
    cli("pack", "run", "run.tar.zst")
    bundle = zstandard.ZstdDecompressor().decompressobj().decompress((cli.folder / "run.tar.zst").read_bytes())

    assert upstream.requests[0].headers["authorization"] == f"Bearer {API_KEY}"
    assert PASSWORD in leaky and STREAMED_KEY in leaky
    for data in (stored_bytes(cli.store), bundle):
        assert_absent(data, API_KEY, GITHUB_TOKEN, STREAMED_KEY, PASSWORD)
        assert b"call_Vb4Nc8Mx2Lz6Kj0Hg5Fd" in data
    assert cli.json("inspect", "run")[-1]["text"].startswith("It is [redacted:")
    assert b"vault.enc" not in bundle.replace(b"vault.enc\n", b"")
    assert "vault.enc" in (cli.store / ".gitignore").read_text()


def test_with_the_vault_a_replay_is_exact(cli, leaky):
    result = replay_report(cli)

    assert result.stdout == leaky
    assert result.report["stdoutMatches"]


@pytest.mark.parametrize("password", ["another-horse-17-staple", None])
@pytest.mark.slow
def test_an_unpacked_session_replays_on_a_machine_with_other_keys(cli, leaky, tmp_path_factory, password):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    cli("pack", "run", elsewhere / "run.tar.zst")
    for name in ("agent.py", "client.py"):
        shutil.copy(name, elsewhere)
    cli.env = {"HOME": tmp_path_factory.mktemp("stranger"), "OPENAI_API_KEY": "sk-other", "DB_PASSWORD": password}

    cli("unpack", "run.tar.zst", "copy", cwd=elsewhere)

    assert "--trust" in cli("replay", "copy", cwd=elsewhere, status=2).stderr
    output = cli("replay", "copy", "--trust", cwd=elsewhere).stdout
    assert output.startswith(f"You said: Connect with {password or 'agentrewind-dummy-db-password'} now.\n")


def test_a_lost_vault_key_is_said_and_the_session_still_replays(cli, leaky, home):
    next(home.rglob("vault.key")).unlink()

    result = cli("replay", "run")

    assert "vault" in result.stderr and "It is [redacted:" in result.stdout


def test_the_vault_key_can_come_from_the_environment(cli, upstream, tmp_path_factory):
    upstream.answer = lambda request: STREAMED_KEY
    cli.env["AGENTREWIND_VAULT_KEY"] = "a phrase that the team shares"
    record(cli, "print(ask('Hi'))")

    assert cli("replay", "run", env={"HOME": tmp_path_factory.mktemp("ci")}).stdout == STREAMED_KEY + "\n"
    assert b"the team shares" not in stored_bytes(cli.store)


@pytest.mark.parametrize("ending", ["between frames", "inside a frame"])
@pytest.mark.slow
def test_a_stream_cut_in_mid_key_leaves_none_of_it(cli, upstream, ending):
    cut = in_fragments(API_KEY[:-6]) if ending == "between frames" else [delta(API_KEY)[:-15]]
    upstream.answer = lambda request: stream([*cut, RESET])
    source = """
        try:
            chat("Hi", stream=True).read()
        except Exception as error:
            print(len(error.partial), sum(error.partial))
    """

    recorded = record(cli, source, env={"OPENAI_API_KEY": API_KEY}).stdout

    assert_absent(stored_bytes(cli.store), API_KEY)
    assert "proj" not in cli.json("inspect", "run")[0]["text"]
    assert cli("replay", "run").stdout == recorded


def test_query_keys_cookies_and_the_command_line_are_redacted(cli, upstream):
    upstream.answer = lambda request: Answer(b"{}", headers={"set-cookie": "session=c00k1e-0f-the-upstream"})
    source = "send(os.environ['GOOGLE_GEMINI_BASE_URL'] + '/v1beta/models?key=' + sys.argv[2]); print(sys.argv[2])"

    cli("record", "--id", "run", "--", *agent(source), "--api-key", PASSWORD)

    assert upstream.requests[0].path == f"/v1beta/models?key={PASSWORD}"
    assert_absent(stored_bytes(cli.store), PASSWORD, "c00k1e-0f-the-upstream")
    assert cli("replay", "run").stdout == PASSWORD + "\n"


def test_the_users_patterns_apply_across_stream_frames(cli, upstream):
    (cli.folder / "agentrewind.toml").write_text("[redaction]\npatterns = ['ACME-\\d{9}']\n")
    upstream.answer = lambda request: stream(in_fragments("Mail jo@example.com on ACME-123456789."))

    recorded = record(cli, "print(chat('Hi', stream=True).read())", "--redact", r"\w+@example\.com", "--no-stdout")

    assert cli.json("inspect", "run")[0]["text"] == "Mail [redacted:1] on [redacted:2]."
    assert cli("replay", "run").stdout == recorded.stdout


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.slow
def test_a_credential_seen_late_is_removed_from_earlier_steps(cli, upstream, padding):
    granted = {"grant": PASSWORD, "key": API_KEY, "padding": list(range(padding))}
    upstream.answer = lambda request: granted if request.path.endswith("login") else "welcome"
    source = """
        login = json.load(send(os.environ["OPENAI_BASE_URL"] + "/login", {}))
        print(ask("Hi", headers={"authorization": "Bearer " + login["grant"]}), login["grant"], login["key"])
    """

    recorded = record(cli, source).stdout

    assert_absent(stored_bytes(cli.store), PASSWORD, API_KEY)
    assert cli("replay", "run").stdout == recorded
    assert cli.json("doctor", "run")["problems"] == []


def test_a_drift_report_holds_no_secret(cli, leaky):
    changed = agent(LEAKY.replace("Connect with", "Log in with"), "changed.py")

    result = replay_report(cli, "--", *changed, status=3)

    assert "{+Log in+}" in result.stderr
    assert_absent(result.stderr.encode() + json.dumps(result.report).encode(), PASSWORD, GITHUB_TOKEN, API_KEY)


def test_text_that_looks_like_a_placeholder_replays_as_it_was(cli, upstream):
    upstream.answer = lambda request: f"[redacted:1] and {API_KEY} and [redacted:0]"

    recorded = record(cli, "print(ask('What is [redacted:1]?'))").stdout

    assert cli("replay", "run").stdout == recorded == f"[redacted:1] and {API_KEY} and [redacted:0]\n"


def test_a_replayed_program_never_sees_a_real_provider_key(cli, upstream):
    record(cli, "ask('Hi'); print(os.environ['OPENAI_API_KEY'][:17], file=sys.stderr)")

    assert "agentrewind-dummy" in cli("replay", "run").stderr


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.slow
def test_a_login_token_is_gone_from_earlier_steps_before_it_is_sent(cli, upstream, is_streamed):
    token, on_disk = "7be04c91d3a2f658", []

    def answer(request):
        if len(upstream.requests) == 1:
            return stream(in_fragments(token)) if is_streamed else token
        on_disk.append(cli("inspect", "run", "--json").stdout.encode() + stored_bytes(cli.store))
        return "welcome"

    upstream.answer = answer
    source = f"""
        chat("Log in").read()
        ask("Hi", headers={{"authorization": "Bearer " + {token[:8]!r} + {token[8:]!r}}})
        ask("Bye")
    """

    record(cli, source)

    assert token.encode() not in on_disk[0] and b"[redacted:1" in on_disk[0]
    assert cli.json("doctor", "run")["problems"] == [] and replay_report(cli).report["served"] == 3


def test_a_replay_says_when_the_program_got_a_placeholder(cli, leaky):
    assert replay_report(cli).report["placeholders"] == 0
    (cli.store / "run" / "vault.enc").unlink()

    result = replay_report(cli)

    assert result.report["placeholders"] == 1 and "got a placeholder for 1 secret" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("filler", [bytes(700_000), random.Random(0).randbytes(700_000)], ids=["zeros", "noise"])
def test_a_secret_inside_a_binary_download(cli, upstream, filler):
    download = filler + f"\nTOKEN={GITHUB_TOKEN}\n".encode() + filler
    upstream.answer = lambda request: Answer(download, headers={"content-type": "application/x-tar"})
    source = "import hashlib; print(hashlib.md5(send(os.environ['OPENAI_BASE_URL'] + '/file').read()).hexdigest())"

    recorded = record(cli, source).stdout

    assert_absent(stored := stored_bytes(cli.store), GITHUB_TOKEN)
    assert len(stored) < len(download) * 1.1 and cli("replay", "run").stdout == recorded


@pytest.mark.slow
def test_thousands_of_secrets_in_one_body_each_get_their_own_number(cli, upstream):
    tokens = [random.Random(number).randbytes(16).hex() for number in range(3000)]
    upstream.answer = lambda request: {"devices": [{"token": token} for token in tokens], "again": tokens[::-1]}

    recorded = record(cli, "print(send(os.environ['OPENAI_BASE_URL'] + '/devices').read())")

    assert "3000 secrets" in recorded.stderr.replace(",", "")
    assert set(re.findall(r"[0-9a-f]{32}", stored_bytes(cli.store).decode())).isdisjoint(tokens)
    assert cli("replay", "run").stdout == recorded.stdout


@pytest.mark.slow
def test_two_secrets_of_several_words_side_by_side_replay_without_the_vault(cli, upstream):
    cli.env |= {"A_PASSWORD": "amber heron kettle", "B_PASSWORD": "seven grey lanterns"}
    record(cli, "ask(os.environ['A_PASSWORD'] + ' ' + os.environ['B_PASSWORD'])")
    (cli.store / "run" / "vault.enc").unlink()

    assert replay_report(cli).report["served"] == 1
    assert replay_report(cli, env={"A_PASSWORD": None, "B_PASSWORD": None}).report["served"] == 1


def test_a_saved_undo_is_private_and_redacted(cli, tmp_path_factory):
    lines = [claude_call("a", "Bash", {"command": "cat settings"}), claude_result("a", f"DB_PASSWORD={PASSWORD}")]
    lines += [claude_call("b", "Bash", {"command": f"echo {PASSWORD} {GITHUB_TOKEN} > notes"}), claude_result("b", "")]
    log = tmp_path_factory.mktemp("logs") / "s1.jsonl"
    log.write_text("\n".join(map(json.dumps, lines)))

    cli(log, "--show-rollback")

    (saved,) = cli.folder.glob("rollback_*.md")
    assert "echo [redacted:" in saved.read_text() and saved.stat().st_mode & 0o777 == 0o600
    assert_absent(saved.read_bytes(), PASSWORD, GITHUB_TOKEN)
