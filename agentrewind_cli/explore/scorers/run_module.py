"""A script that calls one function of a Python file with the JSON on stdin, and prints the result."""

import asyncio
import inspect
import json
import os
import runpy
import sys


def main(path: str, name: str) -> None:
    rollout = json.load(sys.stdin.buffer)
    sys.path[0] = os.path.dirname(path)
    answer = runpy.run_path(path)[name](rollout)
    print("\n" + json.dumps(asyncio.run(answer) if inspect.iscoroutine(answer) else answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
