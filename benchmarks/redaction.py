"""What finding secrets costs: its speed, its growth with the number of secrets, its memory, and start-up."""

import argparse
import hashlib
import json
import os
import random
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import Redactor
from measure import Measure, measure, print_row

CHECKOUT = Path(__file__).resolve().parents[1]
BINARY_MB = 200
CLIENT = """import hashlib, http.client, os, sys, urllib.parse
base = urllib.parse.urlsplit(os.environ["AGENTREWIND_URL"])
connection = http.client.HTTPConnection(base.hostname, base.port)
for number in range(int(sys.argv[2])):
    unique = hashlib.sha256(b"%d" % number).hexdigest()
    headers = {"authorization": sys.argv[3] + unique} if sys.argv[3] else {}
    connection.request("GET", base.path + "/api/" + sys.argv[1], headers=headers)
    response = connection.getresponse()
    while response.read(1 << 20):
        pass
"""
SIGNED = "AWS4-HMAC-SHA256 Credential=made-up/20260101/us-east-1/bedrock/aws4_request, SignedHeaders=host, Signature="


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        kind, _, amount = self.path[1:].partition("-")
        if kind == "binary":
            parts = [random.Random(0).randbytes(10**6)] * int(amount)
        else:
            tokens = (hashlib.sha256(b"token %d" % number).hexdigest() for number in range(int(amount)))
            parts = [json.dumps([{"name": "device", "token": token} for token in tokens]).encode()]
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % sum(map(len, parts)))
        self.wfile.writelines(parts)

    def log_message(self, format: str, *args: object) -> None:
        pass


def texts_in(folder: Path, pattern: str) -> Iterator[str]:
    for path in sorted(filter(Path.is_file, folder.glob(pattern))):
        text = path.read_text(errors="replace")
        yield from text.split("\n") if path.suffix == ".jsonl" else [text]


def megabytes_a_second(texts: list[str], runs: int) -> float:
    variables = {f"SERVICE_{number}_API_KEY": hashlib.sha256(b"%d" % number).hexdigest() for number in range(10)}
    documents, taken = [text.encode() for text in texts], []
    for _ in range(runs):
        redactor, began = Redactor(secret_rules(environ=variables)), time.process_time()
        for document in documents:
            redactor.data(document)
        taken.append(time.process_time() - began)
    return sum(map(len, documents)) / 1e6 / median(taken)


def speed(logs: Path | None, runs: int) -> None:
    code = list(texts_in(Path(sysconfig.get_path("stdlib")), "*.py"))
    works = {"Python source": code}
    works["Python source inside JSON"] = [json.dumps({"role": "tool", "content": text}) for text in code]
    if logs:
        works["coding agents' logs"] = list(texts_in(logs, "**/*"))
    for name, texts in works.items():
        print_row(f"Finding secrets in {name}", f"{megabytes_a_second(texts, runs):.0f} MB/s")


def growth(record: Callable[..., Measure], runs: int) -> None:
    works: dict[str, Callable[[int], Measure]] = {
        "each in a signed call": lambda count: record("tokens-0", count, SIGNED),
        "each the token of a call": lambda count: record("tokens-0", count, "Bearer "),
        "all in one body": lambda count: record(f"tokens-{count}", 1, "Bearer "),
    }
    counts = (1, 1000, 3000, 9000)
    for name, work in works.items():
        seconds = " / ".join(f"{median(work(count).seconds for _ in range(runs)):.2f}" for count in counts)
        print_row(f"{' / '.join(f'{count:,}' for count in counts)} secrets, {name}", f"{seconds} s")
    peak = record(f"binary-{BINARY_MB}", 1, "Bearer ")
    print_row(f"A random binary response, {BINARY_MB} MB", f"{peak.seconds:.0f} s", memory=peak.megabytes)


def start_up(record: Callable[..., Measure], other: Path, runs: int) -> None:
    """In pairs, since the difference is smaller than the machine's own changes of speed."""
    for name, scheme in (("no secret", ""), ("a token for the vault", "Bearer ")):
        rounds = [[record("tokens-0", 1, scheme, code).seconds for code in (CHECKOUT, other)] for _ in range(runs * 30)]
        columns = [*zip(*rounds, strict=True), [ours - theirs for ours, theirs in rounds]]
        here, there, added = (f"{median(column) * 1000:.0f} ms" for column in columns)
        print_row(f"Recording one call with {name}", f"this checkout {here}, the other {there}, added {added}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="rounds, of which the median counts (default: 3)")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="also measure the speed on these")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="compare start-up with this one's")
    options = parser.parse_args()
    logs, other = (path and path.resolve() for path in (options.logs, options.against))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as name:
        os.chdir(folder := Path(name))
        (folder / "client.py").write_text(CLIENT)

        def record(path: str, calls: int, authorization: str, code: Path = CHECKOUT) -> Measure:
            flags = ["--upstream", f"api=http://127.0.0.1:{server.server_port}"]
            client = [sys.executable, "client.py", path, calls, authorization]
            command = [sys.executable, "-m", "agentrewind_cli", "record", *flags, "--", *client]
            return measure(command, folder, PYTHONPATH=f"{code}{os.pathsep}{code / 'plugins'}")

        if other:
            start_up(record, other, options.runs)
        growth(record, options.runs)
        speed(logs, options.runs)


if __name__ == "__main__":
    main()
