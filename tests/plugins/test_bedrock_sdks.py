"""boto3 and Anthropic's SDK against a Bedrock of the test's own, whose signatures botocore checks."""

import base64
import json
import subprocess
from pathlib import Path

import pytest

from agentrewind_plugins.bedrock import eventstream
from support.agents import events, replay_report, stored_bytes
from support.installs import node_packages, python_with
from support.upstream import Answer

pytestmark = pytest.mark.slow

HOST = "bedrock-runtime.eu-west-1.amazonaws.com"
KEYS = {"AWS_ACCESS_KEY_ID": "AKIA" + "TESTONLY" * 2, "AWS_SECRET_ACCESS_KEY": "test0only0secret0" * 2}
TOKEN = {"AWS_SESSION_TOKEN": "test0only0session0token"}
SECRET = "ghp_" + "a1B2c3D4e5" * 3
CHECK = """
import json, sys
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
path, headers, body, keys = json.load(sys.stdin)
names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
request = AWSRequest("POST", "https://" + headers["host"] + path, {name: headers[name] for name in names}, body)
request.context["timestamp"] = headers["x-amz-date"]
signer = SigV4Auth(Credentials(*keys), "bedrock", "eu-west-1")
signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
sys.exit("host" not in names or not headers["authorization"].endswith("Signature=" + signature))
"""
CONVERSE = """
import boto3, sys
keys = dict(zip(["aws_access_key_id", "aws_secret_access_key"], sys.argv[1:]))
client = boto3.client("bedrock-runtime", region_name="eu-west-1", **keys)
messages = [{"role": "user", "content": [{"text": "Hi"}]}]
model = "arn:aws:bedrock:eu-west-1::inference-profile/eu.amazon.nova-pro-v1:0"
for event in client.converse_stream(modelId=model, messages=messages)["stream"]:
    print(event.get("contentBlockDelta", {}).get("delta", {}).get("text", ""), end="")
print("", client.converse(modelId=model, messages=messages)["output"]["message"]["content"][0]["text"])
"""
INVOKE = """
import anthropic
client = anthropic.AnthropicBedrock(aws_region="eu-west-1")
with client.messages.stream(model="anthropic.m-v1:0", max_tokens=9, messages=[{"role": "user", "content": "Hi"}]) as it:
    print(it.get_final_text())
"""


@pytest.fixture
def python():
    return python_with("boto3", "anthropic")


@pytest.fixture
def bedrock(network, python):
    """The streamed Converse answer has a secret cut over two frames."""

    def answer(request):
        question = json.dumps([request.path, request.headers, request.body.text, list(KEYS.values())])
        if subprocess.run([python, "-c", CHECK], input=question, text=True).returncode:
            return Answer(b'{"message": "The signature does not match."}', 403)
        if not request.path.endswith("/converse-stream"):
            return (
                f"Use {SECRET}" if "/invoke" in request.path else "brief" if b"brief" in request.body.data else "plain"
            )
        deltas = [{"contentBlockIndex": 0, "delta": {"text": text}, "p": "abc"} for text in (SECRET[:9], SECRET[9:])]
        frames = [eventstream.event("contentBlockDelta", delta) for delta in deltas]
        frames.append(eventstream.event("metadata", {"usage": {"inputTokens": 3, "outputTokens": 2, "totalTokens": 5}}))
        return Answer(
            [eventstream.join([frame]) for frame in frames], headers={"content-type": eventstream.CONTENT_TYPE}
        )

    network.upstream.answer = answer
    return network.upstream


@pytest.mark.parametrize("way", ["environment", "profile", "intercept"])
def test_boto3_records_and_replays_a_stream(cli, network, bedrock, python, home, way):
    if way == "profile":
        (home / ".aws").mkdir()
        (home / ".aws" / "credentials").write_text(
            "[default]\n" + "".join(f"{k.lower()}={v}\n" for k, v in KEYS.items())
        )
    flags = ["--intercept", "bedrock"] * (way == "intercept")
    env = {} if way == "profile" else KEYS | TOKEN

    recorded = cli("record", "--id", "run", *flags, "--", python, "-c", CONVERSE, env=env)
    network.stop()
    (home / ".aws" / "credentials").unlink(missing_ok=True)
    exact = replay_report(cli)
    (cli.store / "run" / "vault.enc").unlink()
    redacted = replay_report(cli)

    assert recorded.stdout == exact.stdout == f"{SECRET} plain\n" and set(network.reached) == {f"{HOST}:443"}
    assert bedrock.requests[0].headers.get("x-amz-security-token") == env.get("AWS_SESSION_TOKEN")
    # botocore raises on a frame whose checksum is wrong.
    assert redacted.stdout.endswith(" plain\n") and SECRET not in redacted.stdout
    assert [call.request.route for call in events(cli) if call.numbered] == [HOST if flags else "bedrock"] * 2
    stored = stored_bytes(cli.store)
    assert not any(text.encode() in stored for text in (SECRET[:9], SECRET[9:], *KEYS.values(), *TOKEN.values()))


@pytest.mark.parametrize("flags", [[], ["--intercept", "bedrock"]])
@pytest.mark.parametrize("alone", [[], ["--no-run"]])
def test_a_fork_signs_the_changed_request(cli, bedrock, python, flags, alone):
    cli("record", "--id", "run", *flags, "--", python, "-c", CONVERSE, env=KEYS)

    env = KEYS | {"AWS_REGION": "eu-west-1"}
    cli("fork", "run", "--step", 1, "--system", "Be brief.", "--model", "other:0", "--id", "child", *alone, env=env)

    assert bedrock.requests[-1].path == "/model/other:0/converse"
    assert cli.json("inspect", "child")[-1]["text"] == "brief"


def test_a_key_that_only_the_program_has(cli, bedrock, python):
    command = [python, "-c", CONVERSE, *KEYS.values()]
    others = {name: value[:-1] + "2" for name, value in KEYS.items()}

    refused = cli("record", "--", *command, env=others, status=2)
    passed = cli("record", "--", *command)
    intercepted = cli("record", "--intercept", "bedrock", "--", *command, env=others)
    forged = cli("record", "--", *command[:-2], env=others, status=1)

    assert "--intercept bedrock" in refused.stderr and f"--intercept {HOST}" in passed.stderr
    assert passed.stdout == intercepted.stdout == f"{SECRET} plain\n" and "does not match" in forged.stderr


def test_anthropics_sdk_whose_frames_are_in_base64(cli, network, bedrock, python):
    recorded = cli("record", "--id", "run", "--", python, "-c", INVOKE, env=KEYS)
    network.stop()

    assert recorded.stdout == replay_report(cli).stdout == f"Use {SECRET}\n"
    lines = Path(cli.store, "run", "events.jsonl").read_bytes()
    assert b"Use " in lines and SECRET.encode() not in stored_bytes(cli.store)
    assert base64.b64encode(b'{"type":"') not in stored_bytes(cli.store)


@pytest.mark.parametrize("flags", [[], ["--intercept", "bedrock"]])
def test_the_javascript_sdk_which_speaks_http2(cli, network, bedrock, flags):
    script = """
        require("dns").lookup = (host) => { throw new Error("looked up " + host); };
        const { BedrockRuntimeClient, ConverseStreamCommand } = require("@aws-sdk/client-bedrock-runtime");
        const messages = [{ role: "user", content: [{ text: "Hi" }] }];
        const command = new ConverseStreamCommand({ modelId: "m:0", messages });
        new BedrockRuntimeClient({ region: "eu-west-1" }).send(command).then(async ({ stream }) => {
            for await (const event of stream) process.stdout.write(event.contentBlockDelta?.delta.text ?? "");
        });
    """
    cli.env["NODE_PATH"] = node_packages("@aws-sdk/client-bedrock-runtime")

    recorded = cli("record", "--id", "run", *flags, "--", "node", "-e", script, env=KEYS)
    network.stop()

    assert recorded.stdout == replay_report(cli).stdout == SECRET
