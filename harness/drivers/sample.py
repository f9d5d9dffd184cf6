"""A whole driver, with nothing but Python's standard library. Swap `Lock` for your own.

lockstorm check-driver "python3 sample.py"
lockstorm --driver "python3 sample.py" --nemesis partition
"""

from __future__ import annotations

import json
import socket
import sys
import threading
import time
import uuid
from typing import Any
from urllib.parse import urlsplit

RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"


class Lock:
    """The lock under test: SET NX PX, and a release that checks the owner."""

    def __init__(self, url: str, name: str, lease_ms: int) -> None:
        self.server, self.name, self.lease_ms = urlsplit(url), name, lease_ms
        self.owner = uuid.uuid4().hex

    def acquire(self, wait: float) -> bool:
        deadline = time.monotonic() + wait
        while self.send("SET", self.name, self.owner, "NX", "PX", str(self.lease_ms)) != "+OK":
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        return True

    def release(self) -> bool:
        return self.send("EVAL", RELEASE, "1", self.name, self.owner) == ":1"

    def send(self, *words: str) -> str:
        command = "".join(f"${len(word.encode())}\r\n{word}\r\n" for word in words)
        with socket.create_connection((self.server.hostname, self.server.port or 6379), 1) as link:
            link.sendall(f"*{len(words)}\r\n{command}".encode())
            reply = link.makefile().readline().strip()
        if not reply or reply.startswith("-"):
            raise ConnectionError(reply or "Redis hung up")
        return reply


init: dict[str, Any] = {}
held: dict[tuple[int, str], Lock] = {}
output = threading.Lock()


def handle(request: dict[str, Any]) -> dict[str, Any]:
    if request["op"] == "init":
        setup = (request["version"], request["lock"], request["topology"])
        if setup == (1, "reentrant", "standalone"):
            init.update(request)
            return {"type": "ok", "capabilities": ["no-subscribe"], "library_version": "sample 1"}
    elif request["op"] == "acquire":
        lock = Lock(init["nodes"][0], request["key"], init["lease_ms"])
        if not lock.acquire(request["wait_ms"] / 1000):
            return {"type": "fail", "error": "busy"}
        held[request["process"], request["key"]] = lock
        return {"type": "ok"}
    elif request["op"] == "release":
        mine = held.pop((request["process"], request["key"]), None)
        if not mine or not mine.release():
            return {"type": "fail", "error": "not-owner"}
        return {"type": "ok"}
    elif request["op"] == "retire":
        # This lock renews nothing, so what the process held simply expires.
        return {"type": "ok"}
    return {"type": "fail", "error": "unsupported"}


def answer(request: dict[str, Any]) -> None:
    try:
        reply = handle(request)
    except OSError as error:
        # The command may have run all the same, so this is no `fail`.
        reply = {"type": "info", "error": str(error)}
    with output:
        print(json.dumps({"id": request["id"], **reply}), flush=True)


# One client's wait must not hold up the others.
for line in sys.stdin:
    threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
