"""A worker with no port and no load. It numbers lines of a file under a lock, or checks them."""

import os
import signal
import socket
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"
FILE = Path(os.environ["LOCKSTORM_DIR"]) / "numbers"


def check():
    FILE.touch()
    repeated = [line for line, times in Counter(FILE.read_text().split()).items() if times > 1]
    for line in repeated:
        print(f"<b>{line}</b> was given out twice")
    sys.exit(bool(repeated))


def finish(*_):
    time.sleep(0.2)
    print("finished in peace", flush=True)
    os._exit(0)


def work():
    signal.signal(signal.SIGTERM, finish)
    print("starting with", os.environ.get("GREETING"), flush=True)
    host, port = os.environ["COUNTER_REDIS"].split(":")
    stream = socket.create_connection((host, int(port))).makefile("rw", newline="")

    def send(*words):
        stream.write(f"*{len(words)}\r\n" + "".join(f"${len(it)}\r\n{it}\r\n" for it in words))
        stream.flush()
        return stream.readline().strip()

    send("SELECT", "3")
    send("SET", "greeting", os.environ["GREETING"])
    send("SAVE")
    # This key matches `keys`, and is no lock.
    send("SET", "counter:started", "1")
    while True:
        owner = uuid.uuid4().hex
        if send("SET", "counter:lock", owner, "NX", "PX", "1000") == "+OK":
            number = len(FILE.read_text().split())
            time.sleep(0.05)
            with FILE.open("a") as file:
                print(number, file=file)
            send("EVAL", RELEASE, "1", "counter:lock", owner)
        time.sleep(0.02)


{"check": check, "work": work}[sys.argv[1]]()
