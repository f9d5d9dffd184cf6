"""Connects my_lock.py to Lockstorm: one line of JSON in, one line of JSON out."""

import json
import sys
from typing import Any

from my_lock import Lock
from redis import Redis, RedisError

held: dict[str, Lock] = {}
for line in sys.stdin:
    request = json.loads(line)
    op, key = request["op"], request.get("key")
    answer: dict[str, Any] = {"type": "fail", "error": "unsupported"}
    try:
        if op == "init":
            setup = (request["version"], request["lock"], request["topology"])
            if setup == (1, "reentrant", "standalone"):
                redis, lease_ms = Redis.from_url(request["nodes"][0]), request["lease_ms"]
                capabilities = ["one-client-at-a-time", "waits-without-limit"]
                answer = {"type": "ok", "capabilities": capabilities}
        elif op == "acquire":
            lock = Lock(redis, key, lease_ms)
            answer = {"type": "fail", "error": "busy"}
            if lock.try_acquire():
                held[key], answer = lock, {"type": "ok"}
        elif op == "release":
            released = key in held and held.pop(key).release()
            answer = {"type": "ok"} if released else {"type": "fail", "error": "not-owner"}
        elif op == "retire":
            held, answer = {}, {"type": "ok"}
    except RedisError as error:
        # The command may have run all the same, so this is not a `fail`.
        answer = {"type": "info", "error": str(error)}
    print(json.dumps({"id": request["id"], **answer}), flush=True)
