"""One heat of redis-py's Lock. Arguments: URL, threads, keys, seconds to hold, seconds to run."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis

threads, keys, hold, length = (float(word) for word in sys.argv[2:])
client = redis.Redis.from_url(sys.argv[1])
client.ping()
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
json.dump({"seconds": time.monotonic() - began, "waits": all_waits}, sys.stdout)
