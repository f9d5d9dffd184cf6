"""A driver for the tests: a plain lock on one primary or on a majority, with the quirks named in argv.

Without quirks it is correct. It has a fixed lease, and opens a connection for every command.
"""

import contextlib
import itertools
import json
import socket
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

QUIRKS = set(sys.argv[1].split(","))
UNLOCK = (
    "if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end return redis.call('del', KEYS[1])"
)

config = {}
owners = {}
primaries = []
errors = []
epochs = [0]
links = {}
tries_since_move = itertools.count()
printing = threading.Lock()
sharing = threading.Lock()


def read_reply(stream):
    head = stream.readline().decode().rstrip()
    if not head or head[0] == "-":
        raise ConnectionError(head or "closed")
    if head in ("$-1", "*-1"):
        return None
    if head[0] == "*":
        return [read_reply(stream) for _ in range(int(head[1:]))]
    return stream.readline().decode().rstrip() if head[0] == "$" else head[1:]


@contextlib.contextmanager
def connection(server, timeout):
    if "one-connection" not in QUIRKS:
        with socket.create_connection(server, timeout) as link:
            yield link
        return
    with sharing:
        # After an error it is not put back, so the next command connects anew.
        link = links.pop(server, None) or socket.create_connection(server, timeout)
        yield link
        links[server] = link


def run(server, *commands):
    """Returns the reply to each command, all of which go over one connection."""
    is_patient = "no-timeout" in QUIRKS or (
        "patient-release" in QUIRKS and commands[0][0] == "EVAL"
    )
    with connection(server, None if is_patient else 0.5) as link:
        for words in commands:
            fields = [f"${len(str(word))}\r\n{word}\r\n" for word in words]
            link.sendall(f"*{len(fields)}\r\n{''.join(fields)}".encode())
        stream = link.makefile("rb")
        return [read_reply(stream) for _ in commands]


def servers():
    listed = [(urlsplit(url).hostname, urlsplit(url).port) for url in config["nodes"]]
    if config["topology"] != "sentinel":
        return listed
    if not primaries or errors:
        question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", config["master_name"])
        host, port = run(listed[0], question)[0]
        if "highest-epoch" in QUIRKS:
            fields = run(listed[0], ("SENTINEL", "MASTER", config["master_name"]))[0]
            epochs.append(int(fields[fields.index("config-epoch") + 1]))
        if epochs[-1] == max(epochs):
            primaries.append((host, int(port)))
        errors.clear()
    return primaries[-1:]


def wins_a_majority(step):
    def vote(server):
        try:
            return step(server)
        except OSError:
            if len(voters) == 1 or "any-error-fails" in QUIRKS:
                raise
            return False

    voters = servers()
    with ThreadPoolExecutor(len(voters)) as pool:
        return sum(pool.map(vote, voters)) > len(voters) // 2


def lock_on(server, key, owner):
    if "refuses" in QUIRKS:
        return run(server, ("GET", key)) is None
    if "permanent" in QUIRKS:
        # The only key that has the lock's name in it is one that stays.
        run(server, ("INCR", f"{key}:kept"))
        key = key.encode().hex()
    has_moved = len(set(primaries)) > 1
    is_blind = "no-nx" in QUIRKS or ("no-nx-after-failover" in QUIRKS and has_moved)
    stored = owner.upper() if "other-owner" in QUIRKS else owner
    lease = ["PX", config["lease_ms"]] * ("leaks" not in QUIRKS)
    grant = ("SET", key, stored, *lease, *["NX"] * (not is_blind))
    if "waits-for-one" in QUIRKS:
        granted, replicas = run(server, grant, ("WAIT", 1, 100))
        return granted == "OK" and replicas != "0"
    return run(server, grant) == ["OK"]


def unlock_on(server, key, owner):
    if "leaks" in QUIRKS and key != "rehearsal":
        return True
    if "permanent" in QUIRKS:
        key = key.encode().hex()
    if "leaves-a-marker" in QUIRKS:
        run(server, ("SET", f"released:{key}", 1, "PX", 600_000))
    return run(server, ("EVAL", UNLOCK, 1, key, owner)) == ["1"]


def acquire(request):
    key, owner = request["key"], uuid.uuid4().hex
    give_up = time.monotonic() + request["wait_ms"] / 1000
    if "never-reconnects" in QUIRKS and errors:
        raise ConnectionError("the pool is shut")
    if "busy-once-after-failover" in QUIRKS and servers() != primaries[:1]:
        # The first try can have begun before the promotion, so the second is the one refused.
        time.sleep(0.5)
        tries = next(tries_since_move)
        if tries < 2:
            return {"type": "fail", "error": "busy" if tries else "reconnecting"}
    while not wins_a_majority(lambda server: lock_on(server, key, owner)):
        if "hangs" in QUIRKS:
            threading.Event().wait()
        if config["topology"] == "independent" or "waits-for-one" in QUIRKS:
            wins_a_majority(lambda server: unlock_on(server, key, owner))
        if time.monotonic() > give_up:
            return {"type": "fail", "error": "busy"}
        time.sleep(0.01 + int(owner[0], 16) / 500)
    owners[request["process"], key] = owner
    return {"type": "ok"}


def release(request):
    owner = owners.pop((request["process"], request["key"]), "")
    if wins_a_majority(lambda server: unlock_on(server, request["key"], owner)):
        return {"type": "ok"}
    is_certain = config["topology"] != "independent"
    return (
        {"type": "fail", "error": "not-owner"}
        if is_certain
        else {"type": "info", "error": "no majority"}
    )


def start(request):
    config.update(request)
    return {"type": "ok", "capabilities": ["no-subscribe"], "permanent_keys": ["*:kept"]}


def serve(request):
    operations = {"init": start, "acquire": acquire, "release": release}
    try:
        answer = operations.get(request["op"], lambda _: {"type": "ok"})(request)
    except OSError as error:
        errors.append(error)
        answer = {"type": "info", "error": str(error)}
    with printing:
        print(json.dumps({"id": request["id"], **answer}), flush=True)


for line in sys.stdin:
    threading.Thread(target=serve, args=(json.loads(line),), daemon=True).start()
