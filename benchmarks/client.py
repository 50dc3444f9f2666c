"""A near-free client: `client.py short|long|many|wide COUNT`. It fails unless every call gets its own answer."""

import http.client
import os
import sys
import threading

ADDRESS, _, BASE_PATH = os.environ["OPENAI_BASE_URL"].removeprefix("http://").partition("/")
HEADERS = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
WORDS = b"order refund parcel invoice customer shipped delayed warehouse address payment ticket review".split()


def call(connection: http.client.HTTPConnection, number: int, messages: bytes, *, stream: bool = False) -> None:
    body = b'{"model":"gpt-4o-mini",%b"messages":[%b]}' % (b'"stream":true,' * stream, messages)
    connection.request("POST", f"/{BASE_PATH}/chat/completions", body, HEADERS)
    answer = connection.getresponse().read()
    if b"Answer %d." % number not in answer:
        print(f"Call {number} got {answer[:300]!r}", file=sys.stderr)
        os._exit(1)


def question(number: int, size: int) -> bytes:
    text = b" ".join(WORDS[(number + index * index) % len(WORDS)] for index in range(size // 6))[:size]
    return b'{"role":"user","content":"%b Question %d."}' % (text, number)


def main(work: str, count: int) -> None:
    connection, history = http.client.HTTPConnection(ADDRESS), b""
    if work == "wide":

        def lane(number: int) -> None:
            call(http.client.HTTPConnection(ADDRESS), number, question(number, 100), stream=True)

        for number in range(count):
            threading.Thread(target=lane, args=(number,)).start()
        return
    for number in range(count):
        messages = history + question(number, 1960 if work == "long" else 100)
        call(connection, number, messages, stream=work == "many")
        if work != "many":
            history = messages + b',{"role":"assistant","content":"Answer %d."},' % number


main(sys.argv[1], int(sys.argv[2]))
