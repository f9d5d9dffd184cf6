"""Runs heats of redis-py's Lock on the server at the URL that it is given.

Each line of input asks for one: threads, keys, seconds to hold, seconds to run.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis

client = redis.Redis.from_url(sys.argv[1])


def heat(threads: float, keys: float, hold: float, length: float) -> dict[str, object]:
    began = time.monotonic()

    def take_turns(thread: int) -> list[float]:
        lock = client.lock(f"lock:{thread % int(keys)}", timeout=30)
        waits: list[float] = []
        while not waits or time.monotonic() - began < length:
            asked = time.monotonic()
            with lock:
                waits.append(time.monotonic() - asked)
                if hold:
                    time.sleep(hold)
        return waits

    with ThreadPoolExecutor(int(threads)) as pool:
        all_waits = list(pool.map(take_turns, range(int(threads))))
    return {"seconds": time.monotonic() - began, "waits": all_waits}


for line in sys.stdin:
    print(json.dumps(heat(*map(float, line.split()))), flush=True)
